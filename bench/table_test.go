package main

import (
	"errors"
	"strings"
	"testing"
)

func TestAVerdictFollowsFromTheMedians(t *testing.T) {
	figures := func(samples ...float64) cell { return cell{samples: samples} }
	twice := target{factor: 2, peer: pasta}
	for name, c := range map[string]struct {
		row        row
		ours, peer cell
		want       string
	}{
		"an outlier":      {row{target: twice}, figures(20, 1, 21), figures(9, 11), "2.00x met"},
		"a near miss":     {row{target: twice}, figures(19.999), figures(10), "1.99x missed"},
		"lower is better": {row{target: twice, lowerIsBetter: true}, figures(2), figures(10), "5.00x met"},
		"over the cap":    {row{target: target{factor: 2, peer: pasta, atMost: 1}, lowerIsBetter: true}, figures(2), figures(10), "5.00x missed"},
		"no peer":         {row{target: twice}, figures(20), cell{failures: []error{errMissing}}, " unknown"},
		"a little slow":   {row{target: target{slowdown: 1.1, peer: pasta}, lowerIsBetter: true}, figures(11.01), figures(10), "1.11x missed"},
		"one stall":       {row{target: twice}, cell{samples: []float64{99}, failures: []error{errStalled}}, figures(1), " missed"},
	} {
		c.ours.column, c.peer.column = sandboxd, pasta
		c.row.cells = []cell{c.ours, c.peer}
		if ratio, verdict := c.row.judge(); ratio+" "+verdict != c.want {
			t.Errorf("%s: got %q %q, want %q", name, ratio, verdict, c.want)
		}
	}
}

func TestContendersTakeTurnsAndTheirTroubleIsShown(t *testing.T) {
	var order string
	contenders := []contender{{name: "a"}, {name: "b"}, {name: "c"}, {name: "d"}, {name: "e", missing: "e"}}
	cells := alternate("test", 3, contenders, func(c contender) (float64, error) {
		order += c.name
		switch {
		case c.name == "c", order == "ab":
			return 0, errStalled
		case c.name == "d":
			return 0, errors.New("the cause")
		}
		return 7, nil
	})
	if want := "abcd" + "bcda" + "ab"; order != want {
		t.Errorf("the order was %s, want %s", order, want)
	}
	var out strings.Builder
	table{"title", []row{{label: "row", cells: cells}}}.print(&out)
	for _, want := range []string{"| 7 (1 of 3 stalled) | stalled | failed | missing |", "row: d failed: the cause"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in%s", want, &out)
		}
	}
}

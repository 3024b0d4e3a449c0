package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// A table's rows all have the same columns.
type table struct {
	title string
	rows  []row
}

type row struct {
	label         string
	decimals      int
	lowerIsBetter bool
	target        target
	cells         []cell
}

// A target is what the sandboxd column must reach. Either half may be absent.
type target struct {
	factor float64 // at least this many times as good as
	peer   string  // this column
	atMost float64
	// slowdown, in place of factor, is how many times the peer's time it may take.
	slowdown float64
}

func (t target) String() string {
	var parts []string
	if t.factor > 0 {
		parts = append(parts, fmt.Sprintf("%gx %s", t.factor, t.peer))
	}
	if t.slowdown > 0 {
		parts = append(parts, fmt.Sprintf("at most %gx %s", t.slowdown, t.peer))
	}
	if t.atMost > 0 {
		parts = append(parts, fmt.Sprintf("at most %g", t.atMost))
	}
	return strings.Join(parts, ", ")
}

func (r row) cell(column string) *cell {
	return &r.cells[slices.IndexFunc(r.cells, func(c cell) bool { return c.column == column })]
}

// judge gives no verdict without the peer's figure, and "missed" if sandboxd failed even once.
func (r row) judge() (ratio, verdict string) {
	if r.target == (target{}) || !slices.ContainsFunc(r.cells, func(c cell) bool { return c.column == sandboxd }) {
		return "", ""
	}
	ours := r.cell(sandboxd)
	if len(ours.failures) > 0 {
		return "", "missed"
	}
	scale := math.Pow10(r.decimals)
	met := r.target.atMost == 0 || math.Round(ours.median()*scale)/scale <= r.target.atMost
	if r.target.peer != "" {
		peer := r.cell(r.target.peer)
		if len(peer.samples) == 0 {
			return "", "unknown"
		}
		times := ours.median() / peer.median()
		if r.lowerIsBetter {
			times = peer.median() / ours.median()
		}
		// Rounded down, so that a miss never reads as the target.
		ratio, met = fmt.Sprintf("%.2fx", math.Floor(times*100)/100), met && times >= r.target.factor
		if r.target.slowdown > 0 {
			ratio, met = fmt.Sprintf("%.2fx", math.Ceil(100/times)/100), met && 1/times <= r.target.slowdown
		}
	}
	if met {
		return ratio, "met"
	}
	return ratio, "missed"
}

func (r row) text(c cell) string {
	if len(c.samples) == 0 {
		return trouble(c.failures[0])
	}
	text := fmt.Sprintf("%.*f", r.decimals, c.median())
	if n := len(c.failures); n > 0 {
		text += fmt.Sprintf(" (%d of %d %s)", n, n+len(c.samples), trouble(c.failures[0]))
	}
	return text
}

func trouble(err error) string {
	for _, known := range []error{errMissing, errStalled} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	return "failed"
}

// print writes Markdown that also reads well as it is, then each failure's cause.
func (t table) print(out io.Writer) {
	fmt.Fprintln(out)
	w := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	line := func(fields []string) { fmt.Fprintf(w, "| %s\t|\n", strings.Join(fields, "\t| ")) }
	header := []string{t.title}
	for _, c := range t.rows[0].cells {
		header = append(header, c.column)
	}
	header = append(header, "Ratio", "Target", "Verdict")
	line(header)
	line(slices.Repeat([]string{"---"}, len(header)))
	var causes string
	for _, r := range t.rows {
		fields := []string{r.label}
		for _, c := range r.cells {
			fields = append(fields, r.text(c))
			if err := cmp.Or(c.failures...); err != nil && trouble(err) == "failed" {
				causes += fmt.Sprintf("\n%s: %s failed: %v\n", r.label, c.column, err)
			}
		}
		ratio, verdict := r.judge()
		line(append(fields, ratio, r.target.String(), verdict))
	}
	w.Flush()
	fmt.Fprint(out, causes)
}

func (t table) sandboxdFailed() bool {
	return slices.ContainsFunc(t.rows, func(r row) bool {
		return slices.ContainsFunc(r.cells, func(c cell) bool {
			return strings.HasPrefix(c.column, sandboxd) && len(c.failures) > 0
		})
	})
}

// merge joins neighbours that have the same title.
func merge(tables []table) (merged []table) {
	for _, t := range tables {
		if last := len(merged) - 1; last >= 0 && merged[last].title == t.title {
			merged[last].rows = append(merged[last].rows, t.rows...)
		} else {
			merged = append(merged, t)
		}
	}
	return merged
}

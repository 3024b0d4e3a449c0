package console

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"sandboxd/internal/audit"
	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
)

func TestOnlyALineThatNeedsAShellGetsOne(t *testing.T) {
	for line, want := range map[string][]string{
		"claude  --continue":   {"claude", "--continue"},
		"make test | tail":     {"sh", "-c", "make test | tail"},
		`claude "fix the bug"`: {"sh", "-c", `claude "fix the bug"`},
		"A=1 make":             {"sh", "-c", "A=1 make"},
	} {
		if got := commandOf(line); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", line, got)
		}
	}
}

func TestAHostCanBePastedInAnyForm(t *testing.T) {
	for text, want := range map[string]string{
		" example.com ":                "example.com", //nolint:gocritic // pasted with its spaces
		"https://example.com:8443/a?b": "example.com", "example.com:443": "example.com",
		"*.example.com": ".example.com", "10.0.0.1:22": "10.0.0.1", "[2001:db8::1]:443": "2001:db8::1", "2001:db8::1": "2001:db8::1", "": "",
	} {
		if got := hostOf(text); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestAnIDCannotAimAButtonElsewhere(t *testing.T) {
	for id, want := range map[string]bool{"0123456789ab": true, "": false, "..": false, "a/../../../people/p/remove?a": false, "a%2fb": false} {
		if linkable(id) != want {
			t.Errorf("%q: got %v", id, !want)
		}
	}
}

func TestMachinesAnswersAreSummedAndInterleaved(t *testing.T) {
	sum := traffic{hosts: map[string]audit.Counts{}}
	for m := range int64(2) {
		counts := audit.Counts{Allowed: 10, Denied: m}
		page := audit.Page{Counts: counts, Buckets: []audit.Counts{counts}, Top: []audit.TopHost{{Host: fmt.Sprint(m), Counts: counts}, {Host: "both", Counts: counts}}}
		for i := range int64(connectionRows) {
			page.Records = append(page.Records, audit.Record{Time: time.Unix(1000-2*i-m, 0)})
		}
		sum.add(hubapi.Machine{}, page)
	}
	want := audit.Counts{Allowed: 20, Denied: 1}
	if sum.Counts != want || sum.buckets[0] != want || sum.Top()[0] != (audit.TopHost{Host: "both", Counts: want}) || !sum.older || len(sum.Rows) != connectionRows {
		t.Errorf("got %+v", sum)
	}
	for i, row := range sum.Rows {
		if row.Time.Unix() != int64(1000-i) {
			t.Fatalf("row %d is of %d", i, row.Time.Unix())
		}
	}
}

func TestOneDenialShowsInAChartOfAnySize(t *testing.T) {
	most := plus(audit.Counts{}, audit.Counts{Allowed: math.MaxInt64, Denied: 1})
	bars := chartOf([]audit.Counts{{}, most, plus(audit.Counts{}, audit.Counts{Denied: -1})}, time.Time{}, time.Minute).Bars
	if len(bars) != 1 || bars[0].DeniedHeight < 2 || bars[0].AllowedTop < 0 || bars[0].AllowedHeight < 90 {
		t.Errorf("got %+v", bars)
	}
}

func TestABuildWithoutXtermSaysWhatIsMissing(t *testing.T) {
	w := httptest.NewRecorder()
	r := &request{Request: httptest.NewRequest(http.MethodGet, "/", nil), w: w, console: newSite(t).Console, status: http.StatusOK}
	a := agentRow{hubapi.Agent{ID: "abc", Kind: "agent", Status: "<x-bad>", Command: "<x-bad>"}, hubapi.Machine{Name: "gpu"}}
	check(t, r.show("agent", "<x-bad>", agentView{Agent: a}))
	answer{t: t, body: w.Body.String()}.want(0, "built without xterm.js", "sandboxd agent attach abc@gpu")
	if page := w.Body.String(); strings.Contains(page, "/static/xterm") || strings.Contains(page, "<x-bad") {
		t.Error(page)
	}
}

func TestAFormForAnOfflineMachineKeepsWhatWasTyped(t *testing.T) {
	member := newSite(t).owner().invite("member", store.Member)
	member.machine("default", "gpu")
	member.post("/w/default/agents", "machine", "gpu", "command", " ").want(http.StatusUnprocessableEntity)
	member.post("/w/default/agents", "machine", "gpu", "command", "make test").want(http.StatusServiceUnavailable, "is offline", `value="make test"`)
}

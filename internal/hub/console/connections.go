package console

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"sandboxd/internal/audit"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/serving"
)

const (
	connectionRows = 50
	chartBars      = 60
	topHosts       = 8
	// How long the page waits for one machine among others, and for one alone, which may be indexing its log.
	crowdPatience, solePatience = 2 * time.Second, 12 * time.Second
)

type period struct {
	Name   string
	length time.Duration
}

func periods() []period {
	const day = 24 * time.Hour
	return []period{{"15 minutes", 15 * time.Minute}, {"hour", time.Hour}, {"day", day}, {"week", 7 * day}, {"30 days", 30 * day}}
}

type connectionRow struct {
	audit.Record
	On hubapi.Machine
}

// Request reports whether it is a request of a machine, and not a connection to a port.
func (c connectionRow) Request() bool {
	return slices.Contains(append(serving.Kinds(), serving.Log, serving.Questions), serving.Kind(c.Route))
}

// A traffic is the sum of several machines' answers to one query.
type traffic struct {
	audit.Counts
	Rows     []connectionRow // the newest first
	Answered int
	Refusals refusals

	older   bool
	buckets [chartBars]audit.Counts
	hosts   map[string]audit.Counts
}

func plus(a, b audit.Counts) audit.Counts {
	const most = 1 << 40 // a machine can claim anything, and sums must not overflow
	return audit.Counts{Allowed: a.Allowed + min(max(b.Allowed, 0), most), Denied: a.Denied + min(max(b.Denied, 0), most)}
}

func (t *traffic) add(m hubapi.Machine, page audit.Page) {
	t.Answered++
	t.Counts = plus(t.Counts, page.Counts)
	for i, counts := range page.Buckets {
		t.buckets[i] = plus(t.buckets[i], counts)
	}
	for _, top := range page.Top {
		host := quoted(top.Host)
		t.hosts[host] = plus(t.hosts[host], top.Counts)
	}
	for _, record := range page.Records {
		t.Rows = append(t.Rows, connectionRow{record, m})
	}
	slices.SortStableFunc(t.Rows, func(a, b connectionRow) int { return b.Time.Compare(a.Time) })
	t.older = t.older || page.More || len(t.Rows) > connectionRows
	t.Rows = t.Rows[:min(len(t.Rows), connectionRows)]
}

// Top returns the busiest destinations.
func (t *traffic) Top() (top []audit.TopHost) {
	for host, counts := range t.hosts {
		top = append(top, audit.TopHost{Host: host, Counts: counts})
	}
	slices.SortFunc(top, func(a, b audit.TopHost) int {
		return cmp.Or(cmp.Compare(b.Allowed+b.Denied, a.Allowed+a.Denied), cmp.Compare(a.Host, b.Host))
	})
	return top[:min(len(top), topHosts)]
}

// gather asks each machine that has opened its log.
func gather(r *request, machines []reporter, q audit.Query) *traffic {
	t, patience := &traffic{hosts: map[string]audit.Counts{}}, crowdPatience
	if len(machines) == 1 {
		patience = solePatience
	}
	var mu sync.Mutex
	failures := make([]error, len(machines))
	askAll(r.Context(), len(machines), patience, func(ctx context.Context, i int) {
		if m := machines[i]; m.Withheld.Log == nil {
			page, err := r.reach(m.ID).Connections(ctx, q)
			mu.Lock()
			defer mu.Unlock()
			if failures[i] = err; err == nil {
				t.add(m.Machine, page)
			}
		}
	})
	for i, err := range failures { // these first: they are the surprises
		if err != nil {
			t.Refusals.add(machines[i].Machine, err)
		}
	}
	for _, m := range machines {
		if m.Withheld.Log != nil {
			t.Refusals.add(m.Machine, m.Withheld.Log)
		}
	}
	return t
}

// hostOf takes the host from a pasted URL or HOST:PORT, and leaves other text alone.
func hostOf(text string) string {
	text = strings.TrimPrefix(strings.TrimSpace(text), "*")
	for _, prefix := range []string{"", "//"} {
		if u, err := url.Parse(prefix + text); err == nil && u.Hostname() != "" && (strings.Count(u.Host, ":") < 2 || u.Host[0] == '[') {
			return u.Hostname()
		}
	}
	return text
}

type connectionsView struct {
	*traffic
	Query           audit.Query
	Machine, Period string
	Machines        []reporter
	Periods         []period
	Chart           chart
	Live            bool
	Older           string // the end of the next page's period
	form            url.Values
}

// With returns the page's address with one filter changed.
func (v connectionsView) With(name, value string) string {
	form := maps.Clone(v.form)
	form.Set(name, value)
	return "?" + form.Encode()
}

func (c *Console) connectionsPage(r *request) (err error) {
	v := connectionsView{Machine: r.FormValue("machine"), Periods: periods(), Live: r.FormValue("until") == "", form: r.Form}
	if v.Machines, err = c.reporters(r); err != nil {
		return err
	}
	asked := v.Machines
	if v.Machine != "" {
		i := slices.IndexFunc(asked, func(m reporter) bool { return m.ID == v.Machine || m.Name == v.Machine })
		if i < 0 {
			return hubapi.Errorf(hubapi.CodeUnavailable, "its log can be read only while it is", "that machine is not online")
		}
		asked, v.Machine = asked[i:i+1], asked[i].ID
	}
	span := v.Periods[1]
	if i := slices.IndexFunc(v.Periods, func(p period) bool { return p.Name == r.FormValue("period") }); i >= 0 {
		span = v.Periods[i]
	}
	step := span.length / chartBars
	until := c.Now().Truncate(step).Add(step)
	if !v.Live {
		if until, err = time.Parse(time.RFC3339Nano, r.FormValue("until")); err != nil {
			return errNotFound()
		}
	}
	v.Period, v.Query = span.Name, audit.Query{
		Agent: strings.TrimSpace(r.FormValue("agent")), Host: hostOf(r.FormValue("host")), Verdict: audit.Verdict(r.FormValue("verdict")),
		Since: until.Add(-span.length).UTC(), Until: until.UTC(), Records: connectionRows, Buckets: chartBars, Top: audit.MaxTop,
	}
	if err := v.Query.Check(); err != nil {
		return hubapi.Errorf(hubapi.CodeInvalid, "", "%v", err)
	}
	v.traffic = gather(r, asked, v.Query)
	v.Chart = chartOf(v.buckets[:], v.Query.Since, step)
	if v.older && len(v.Rows) > 0 {
		v.Older = v.Rows[len(v.Rows)-1].Time.UTC().Format(time.RFC3339Nano)
	}
	return r.show("connections", "Network", v)
}

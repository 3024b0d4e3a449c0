package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// Grouping says what a report has a row for.
type Grouping string

// The groupings.
const (
	ByAgent Grouping = "agent"
	ByHost  Grouping = "host"
	ByDay   Grouping = "day" // in the local time zone
)

// ParseGrouping reads one that a person typed.
func ParseGrouping(text string) (Grouping, error) {
	g := Grouping(strings.ToLower(strings.TrimSpace(text)))
	if g != ByAgent && g != ByHost && g != ByDay {
		return "", errors.New("want agent, host or day")
	}
	return g, nil
}

// ParseUntil reads the end of a period as ParseSince reads its start. A date means the end of that day.
func ParseUntil(text string, now time.Time) (time.Time, error) {
	if day, err := time.ParseInLocation(time.DateOnly, strings.TrimSpace(text), now.Location()); err == nil {
		return day.AddDate(0, 0, 1), nil
	}
	return ParseSince(text, now)
}

// Row is one agent, host or day of a report.
type Row struct {
	Key           string `json:"key"`
	Runs          int64  `json:"runs"`
	RunTimeMS     int64  `json:"run_time_ms"`
	Connections   int64  `json:"connections"` // allowed attempts
	Denials       int64  `json:"denials"`
	BytesSent     int64  `json:"bytes_sent"`
	BytesReceived int64  `json:"bytes_received"`
}

// Report sums up the period from Filter.Since until To, which it leaves out. A zero To means no end.
type Report struct {
	Filter Filter
	To     time.Time
	By     Grouping
}

type rows map[string]*Row

func (rs rows) of(key string) *Row {
	if rs[key] == nil {
		key = strings.Clone(key) // or it would keep its whole line alive
		rs[key] = &Row{Key: key}
	}
	return rs[key]
}

// Rows sums up the runs, and the records that source selects by the same Filter, in order of key.
func (p Report) Rows(ctx context.Context, source Source, runs map[string]Run) ([]Row, error) {
	all := rows{}
	type visit struct {
		row *Row
		id  string
	}
	visited := map[visit]bool{}
	err := source.Read(ctx, func(e *Entry) error {
		if !p.To.IsZero() && !e.Time.Before(p.To) {
			return nil
		}
		var row *Row
		switch run, known := runs[e.AgentID]; p.By {
		case ByDay:
			row = all.of(e.Time.Local().Format(time.DateOnly))
		case ByHost:
			if row = all.of(e.Host); known && !visited[visit{row, run.AgentID}] {
				visited[visit{row, run.AgentID}] = true
				start, end := p.clip(run)
				row.Runs, row.RunTimeMS = row.Runs+1, row.RunTimeMS+max(0, end.Sub(start).Milliseconds())
			}
		default:
			row = all.of(cmp.Or(run.Agent, e.Agent, e.AgentID))
		}
		switch {
		case e.Kind == End:
			row.BytesSent, row.BytesReceived = row.BytesSent+e.BytesSent, row.BytesReceived+e.BytesReceived
		case e.Verdict == Allow:
			row.Connections += e.Count
		default:
			row.Denials += e.Count
		}
		return nil
	})
	for _, run := range runs {
		if agent := p.Filter.Agent; p.By != ByHost && (agent == "" || agent == run.Agent || agent == run.AgentID || p.Filter.ID == run.AgentID) {
			p.addRun(all, run)
		}
	}
	sorted := []Row{}
	for _, row := range all {
		sorted = append(sorted, *row)
	}
	slices.SortFunc(sorted, func(a, b Row) int { return cmp.Compare(a.Key, b.Key) })
	return sorted, err
}

// clip returns the part of a run that is in the period. If none is, it ends before it starts.
func (p Report) clip(r Run) (start, end time.Time) {
	start, end = r.Started, r.Ended
	if end.Before(start) { // no one saw its end, or the clock was set back
		end = start
	}
	if start.Before(p.Filter.Since) {
		start = p.Filter.Since
	}
	if !p.To.IsZero() && end.After(p.To) {
		end = p.To
	}
	return start, end
}

// addRun counts a run once, and shares its time out between its days.
func (p Report) addRun(all rows, r Run) {
	start, end := p.clip(r)
	if end.Before(start) || start.Equal(p.To) {
		return
	}
	if p.By != ByDay {
		row := all.of(r.Agent)
		row.Runs, row.RunTimeMS = row.Runs+1, row.RunTimeMS+end.Sub(start).Milliseconds()
		return
	}
	all.of(start.Local().Format(time.DateOnly)).Runs++
	for start = start.Local(); start.Before(end); {
		next := time.Date(start.Year(), start.Month(), start.Day()+1, 0, 0, 0, 0, time.Local)
		if next.Day() == start.Day() { // the clocks skip that midnight
			next = next.Add(time.Hour)
		}
		all.of(start.Format(time.DateOnly)).RunTimeMS += min(next.Sub(start), end.Sub(start)).Milliseconds()
		start = next
	}
}

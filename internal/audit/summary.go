package audit

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// HostTotal sums up the records of one host. Bytes are those of connections
// that have ended.
type HostTotal struct {
	Host          string `json:"host"`
	Allowed       int64  `json:"allowed"`
	Failed        int64  `json:"failed"` // of those allowed, how many did not connect
	Denied        int64  `json:"denied"`
	BytesSent     int64  `json:"bytes_sent"`
	BytesReceived int64  `json:"bytes_received"`
}

// Source is a Reader, or something that stands in for one.
type Source interface {
	Read(ctx context.Context, emit func(*Entry) error) error
	Follow(ctx context.Context, emit func(*Entry) error, caughtUp func() error) error
}

// Summary reads the records and sums them up by host, the busiest first.
func Summary(ctx context.Context, r Source) ([]HostTotal, error) {
	totals := []HostTotal{}
	index := map[string]int{}
	err := r.Read(ctx, func(e *Entry) error {
		i, seen := index[e.Host]
		if !seen {
			host := strings.Clone(e.Host) // or it would keep its whole line alive
			i, totals = len(totals), append(totals, HostTotal{Host: host})
			index[host] = i
		}
		switch total := &totals[i]; {
		case e.Kind == End:
			total.BytesSent += e.BytesSent
			total.BytesReceived += e.BytesReceived
		case e.Verdict != Allow:
			total.Denied += e.Count
		default:
			total.Allowed += e.Count
			if e.Error != "" {
				total.Failed += e.Count
			}
		}
		return nil
	})
	slices.SortFunc(totals, func(a, b HostTotal) int {
		return cmp.Or(cmp.Compare(b.Allowed+b.Denied, a.Allowed+a.Denied), cmp.Compare(a.Host, b.Host))
	})
	return totals, err
}

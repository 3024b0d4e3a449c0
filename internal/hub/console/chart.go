package console

import (
	"time"

	"sandboxd/internal/audit"
)

// A chart is drawn in a box that is 100 high, and 10 wide for each bar.
type chart struct {
	Width int
	Peak  int64
	Bars  []bar // those that are not empty
}

// A bar has the denied on the baseline, where they are easiest to compare, and the allowed above them.
type bar struct {
	audit.Counts
	Start                     time.Time
	X                         int
	DeniedTop, DeniedHeight   int64
	AllowedTop, AllowedHeight int64
}

func chartOf(buckets []audit.Counts, start time.Time, step time.Duration) chart {
	const height, least = 100, 2 // so one denial shows beside a million of the others
	c := chart{Width: 10 * len(buckets)}
	for _, b := range buckets {
		c.Peak = max(c.Peak, b.Allowed+b.Denied)
	}
	scale := func(n int64) int64 {
		if n == 0 {
			return 0
		}
		return max(least, n*(height-least)/c.Peak)
	}
	for i, counts := range buckets {
		if counts != (audit.Counts{}) {
			b := bar{Counts: counts, Start: start.Add(time.Duration(i) * step), X: 10*i + 1}
			b.DeniedHeight, b.AllowedHeight = scale(counts.Denied), scale(counts.Allowed)
			b.DeniedTop = height - b.DeniedHeight
			b.AllowedTop = b.DeniedTop - b.AllowedHeight
			c.Bars = append(c.Bars, b)
		}
	}
	return c
}

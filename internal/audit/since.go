package audit

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// ParseSince reads the start of a period: a duration before now, such as 90s
// or 7d, or a date or time, which is in now's zone unless it gives its own.
func ParseSince(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	lower := strings.ToLower(text)
	if ago, err := time.ParseDuration(lower); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	if number, ok := strings.CutSuffix(lower, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.Add(-time.Duration(days) * 24 * time.Hour), nil
		}
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.ToUpper(text), now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("want a duration with its unit, such as 90s, 2h or 7d, or a date such as 2026-01-31")
}

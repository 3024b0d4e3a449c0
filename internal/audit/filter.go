package audit

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Filter selects records. The zero Filter selects all.
type Filter struct {
	Denied bool
	Agent  string // a name or an id
	ID     string // of the agent that has that name now, whose records from before a renaming match too
	Since  time.Time
}

func (f Filter) matches(r *Record) bool {
	return (f.Agent == "" || f.Agent == r.Agent || f.Agent == r.AgentID || f.ID != "" && f.ID == r.AgentID) && !r.Time.Before(f.Since)
}

// sieve drops most lines that a Filter would, without decoding them.
type sieve struct {
	agent []byte // a matching line contains this,
	id    []byte // or this,
	since []byte // and sorts after this, if it starts as Log's lines do
}

const lineStart = `{"v":1,"time":"`

func newSieve(f Filter) sieve {
	s := sieve{since: []byte(lineStart + f.Since.UTC().Format("2006-01-02T15:04:05"))}
	if !strings.ContainsAny(f.Agent, `"\`) { // JSON spells those differently
		s.agent = []byte(f.Agent)
	}
	s.id = []byte(f.ID)
	return s
}

func (s sieve) drops(line []byte) bool {
	named := bytes.Contains(line, s.agent) || len(s.id) > 0 && bytes.Contains(line, s.id)
	return !named || bytes.HasPrefix(line, []byte(lineStart)) && bytes.Compare(line, s.since) < 0
}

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

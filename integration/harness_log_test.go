package integration

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// record is one line of `sandboxd log --json`.
type record struct {
	Time                 time.Time
	Agent                string
	Host                 string
	Port                 int
	Verdict              string
	Reason               string
	Rule                 string
	Address              string
	Route                string
	BytesSent            int64  `json:"bytes_sent"`
	BytesReceived        int64  `json:"bytes_received"`
	DurationMS           *int64 `json:"duration_ms"`
	Error                string
	Method, Path, Secret string
	Status               int
	Count                int
}

// log returns what `sandboxd log --json FLAGS...` prints.
func (h *host) log(flags ...string) []record {
	h.t.Helper()
	var records []record
	for line := range strings.Lines(h.sandboxd(append([]string{"log", "--json"}, flags...)...).ok().stdout) {
		var r record
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			h.t.Fatalf("log line %q: %v", line, err)
		}
		records = append(records, r)
	}
	return records
}

// awaitRecord waits for a record that matches.
func (h *host) awaitRecord(what string, match func(record) bool) record {
	h.t.Helper()
	var records []record
	if !becomes(func() bool {
		records = h.log()
		return slices.ContainsFunc(records, match)
	}) {
		h.t.Fatalf("the log has no record of %s:\n%.4000s", what, h.sandboxd("log", "--json").stdout)
	}
	return records[slices.IndexFunc(records, match)]
}

// logged waits for a decision, "allow" or "deny".
func (h *host) logged(verdict, name string, port int) record {
	h.t.Helper()
	return h.awaitRecord(verdict+" "+name, func(r record) bool {
		return r.Verdict == verdict && r.Host == name && r.Port == port
	})
}

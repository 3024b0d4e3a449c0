// Package audit is the log of connections: what each sandbox asked for, what
// was decided, and how much it carried.
//
// One folder holds every sandbox's records, as NDJSON. A file has one writer
// and is never renamed, so sandboxes share no lock and readers need none.
package audit

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"sandboxd/internal/printable"
)

// Version is the format of a record. Adding a field does not change it.
const Version = 1

// Kind says what a record stands for.
type Kind string

// The kinds of record.
const (
	Decision Kind = "decision" // one attempt to connect
	Repeat   Kind = "repeat"   // Count further attempts like an earlier denial
	Request  Kind = "request"  // an allowed request on an inspected connection; no new attempt
	End      Kind = "end"      // the end of an allowed connection; no new attempt
)

// Verdict is what was decided. Anything but Allow is written as Deny.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
)

// Record is one line of the log. Log.Write fills in Version, Time, Kind,
// AgentID and Count, and Agent unless it is set.
type Record struct {
	Version int       `json:"v"`
	Time    time.Time `json:"time"`
	Kind    Kind      `json:"kind"`
	Agent   string    `json:"agent"`
	AgentID string    `json:"agent_id"`
	Conn    uint64    `json:"conn,omitempty"` // with AgentID, links an end to its decision
	Host    string    `json:"host"`
	Port    uint16    `json:"port"`
	Verdict Verdict   `json:"verdict"`
	Reason  string    `json:"reason"`
	Count   int64     `json:"count,omitempty"` // attempts that this record stands for
	Rule    string    `json:"rule,omitempty"`
	Address string    `json:"address,omitempty"`
	Route   string    `json:"route,omitempty"`
	Via     string    `json:"via,omitempty"`    // the upstream proxy
	Method  string    `json:"method,omitempty"` // this and the next three are of a request on an inspected connection
	Path    string    `json:"path,omitempty"`   // without its query
	Status  int       `json:"status,omitempty"`
	Secret  string    `json:"secret,omitempty"`  // the names of those that it carried
	Detail  string    `json:"detail,omitempty"`  // the reason, for people
	Fix     string    `json:"fix,omitempty"`     // the flag that would allow a denial
	Command string    `json:"command,omitempty"` // what the owner can run to the same end, without a restart
	Error   string    `json:"error,omitempty"`
	*Usage            // set in End records only
}

// Usage is what a connection carried, as the sandbox sees it.
type Usage struct {
	BytesSent     int64 `json:"bytes_sent"`
	BytesReceived int64 `json:"bytes_received"`
	DurationMS    int64 `json:"duration_ms"`
}

// maxField is above the longest host name, and any sentence that holds two.
const maxField = 1024

// Text returns s as the log stores it: bounded, and harmless on a terminal.
func Text(s string) string {
	if len(s) > maxField {
		s = s[:maxField+1]
	}
	if s = printable.Line(s); len(s) > maxField {
		const cut = "..."
		s = strings.ToValidUTF8(s[:maxField-len(cut)], "") + cut
	}
	return s
}

func (r *Record) clean() {
	for _, field := range []*string{
		&r.Method, &r.Path, &r.Secret,
		&r.Agent, &r.Host, &r.Reason, &r.Rule, &r.Address, &r.Route, &r.Via, &r.Detail, &r.Fix, &r.Command, &r.Error,
	} {
		*field = Text(*field)
	}
}

// decode reads one line, several times faster than encoding/json would. It
// reports false for a line that is damaged or of a later format.
func decode(line string) (r Record, ok bool) {
	if !gjson.Valid(line) {
		return r, false
	}
	var usage Usage
	gjson.Parse(line).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "v":
			r.Version = int(value.Int())
		case "time":
			r.Time = value.Time()
		case "kind":
			r.Kind = Kind(value.Str)
		case "agent":
			r.Agent = value.Str
		case "agent_id":
			r.AgentID = value.Str
		case "conn":
			r.Conn = value.Uint()
		case "host":
			r.Host = value.Str
		case "port":
			r.Port = uint16(value.Uint())
		case "verdict":
			r.Verdict = Verdict(value.Str)
		case "reason":
			r.Reason = value.Str
		case "count":
			r.Count = value.Int()
		case "rule":
			r.Rule = value.Str
		case "address":
			r.Address = value.Str
		case "route":
			r.Route = value.Str
		case "via":
			r.Via = value.Str
		case "method":
			r.Method = value.Str
		case "path":
			r.Path = value.Str
		case "status":
			r.Status = int(value.Int())
		case "secret":
			r.Secret = value.Str
		case "detail":
			r.Detail = value.Str
		case "fix":
			r.Fix = value.Str
		case "command":
			r.Command = value.Str
		case "error":
			r.Error = value.Str
		case "bytes_sent":
			usage.BytesSent = value.Int()
		case "bytes_received":
			usage.BytesReceived = value.Int()
		case "duration_ms":
			usage.DurationMS = value.Int()
		}
		return true
	})
	if r.Kind == End {
		r.Usage = new(usage)
	}
	return r, r.Version == Version && !r.Time.IsZero()
}

package top

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"sandboxd/internal/audit"
)

const maxDenials = 50

// traffic is what the log holds of one agent. Bytes are those of connections that have ended.
type traffic struct{ allowed, denied, sent, received int64 }

// denial stands for an agent's attempts at one target.
type denial struct {
	last                           time.Time
	agentID, agent, target, reason string
	count                          int64
}

// tally sums up the log.
type tally struct {
	traffic map[string]traffic // by agent id
	denials []denial           // the newest first
}

func (t *tally) add(r *audit.Record) {
	if t.traffic == nil {
		t.traffic = map[string]traffic{}
	}
	sum := t.traffic[r.AgentID]
	switch {
	case r.Kind == audit.End:
		sum.sent += r.BytesSent
		sum.received += r.BytesReceived
	case r.Verdict == audit.Allow:
		sum.allowed += r.Count
	default:
		sum.denied += r.Count
		t.deny(r)
	}
	t.traffic[strings.Clone(r.AgentID)] = sum // or it would keep its whole line alive
}

func (t *tally) deny(r *audit.Record) {
	d := denial{r.Time, r.AgentID, r.Agent, net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port))), r.Reason, r.Count}
	if i := slices.IndexFunc(t.denials, func(o denial) bool { return o.agentID == d.agentID && o.target == d.target }); i >= 0 {
		d.count += t.denials[i].count
		t.denials = slices.Delete(t.denials, i, i+1)
	}
	t.denials = slices.Insert(t.denials[:min(len(t.denials), maxDenials-1)], 0, d)
}

package gate

import (
	"fmt"

	"sandboxd/internal/audit"
	"sandboxd/policy"
)

// checkInner judges what the sniffer found in a connection. It logs a denial
// and returns it.
func (g *Gate) checkInner(c *conn, finding policy.Finding) error {
	outer := c.record
	if finding.Outcome == policy.SniffMalformed {
		return g.deny(audit.Record{Conn: outer.Conn, Host: outer.Host, Port: outer.Port, Reason: string(ReasonInnerName),
			Detail: fmt.Sprintf("cannot tell which host the connection to %s asks for: %s", target(outer), finding.Problem)})
	}
	if err := g.checkInspected(c, finding.Targets); err != nil || c.grounds.decision.Target.Name() == "" {
		return err // a connection by address is watched for inspected hosts alone
	}
	var names []policy.Target
	for _, inner := range finding.Targets {
		// A client that resolved the name by itself may send the address that
		// it got, which picks no site outside the sandbox.
		virtual := g.pool.Contains(inner.Addr()) && inner.Port() == outer.Port
		if !virtual && inner != c.grounds.decision.Target {
			names = append(names, inner)
		}
	}
	c.inner.Store(&names)
	if denial, ok := g.innerAllowed(c, names); !ok {
		return g.deny(denial)
	}
	for _, inner := range names {
		g.learn(g.decide(g.policy.Load(), inner, false))
	}
	return nil
}

// innerAllowed never asks the owner: a server is already waiting.
func (g *Gate) innerAllowed(c *conn, names []policy.Target) (denial audit.Record, ok bool) {
	for _, inner := range names {
		r := record(g.decide(g.policy.Load(), inner, false))
		if r.Verdict == audit.Allow {
			if r.Route == c.record.Route {
				continue
			}
			r.Detail = fmt.Sprintf("it is allowed on the %s route only", r.Route)
		}
		r.Detail = fmt.Sprintf("the connection to %s asks for %s inside, and %s", target(c.record), inner.Host(), r.Detail)
		r.Conn, r.Reason = c.record.Conn, string(ReasonInnerName)
		return r, false
	}
	return denial, true
}

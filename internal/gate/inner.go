package gate

import (
	"fmt"

	"sandboxd/internal/audit"
	"sandboxd/policy"
)

// checkInner judges what the sniffer found in the connection that outer
// allowed. It logs a denial and returns it.
func (g *Gate) checkInner(outer audit.Record, finding policy.Finding) error {
	if finding.Outcome == policy.SniffMalformed {
		return g.deny(audit.Record{Conn: outer.Conn, Host: outer.Host, Port: outer.Port, Reason: string(ReasonInnerName),
			Detail: fmt.Sprintf("cannot tell which host the connection to %s asks for: %s", target(outer), finding.Problem)})
	}
	for _, inner := range finding.Targets {
		// A client that resolved the name by itself may send the address that
		// it got, which picks no site outside the sandbox.
		if g.pool.Contains(inner.Addr()) && inner.Port() == outer.Port {
			continue
		}
		r := record(g.policy.Load().Decide(inner))
		if r.Verdict == audit.Allow {
			if r.Route == outer.Route {
				continue
			}
			r.Detail = fmt.Sprintf("it is allowed on the %s route only", r.Route)
		}
		r.Detail = fmt.Sprintf("the connection to %s asks for %s inside, and %s", target(outer), inner.Host(), r.Detail)
		r.Conn, r.Reason = outer.Conn, string(ReasonInnerName)
		return g.deny(r)
	}
	return nil
}

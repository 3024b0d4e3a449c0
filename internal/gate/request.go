package gate

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"sandboxd/internal/audit"
	"sandboxd/policy"
)

// ReasonInspected denies a way to an inspected host that would not be inspected.
const ReasonInspected policy.Reason = "inspected-host"

// The methods in this file take a connection just as Dial returned it.

// Ready is called before a request is sent on an inspected connection. It
// denies the request if it could not be logged, or the policy has changed.
func (g *Gate) Ready(server net.Conn) error {
	c := server.(*conn)
	if err := g.log.Ready(); err != nil {
		return g.denyUnlogged(c.grounds.decision.Target, err)
	}
	return c.Admit()
}

// Request logs what became of a request on an inspected connection. Unless r
// allows it and was written, it returns a denial.
func (g *Gate) Request(server net.Conn, r audit.Record) error {
	c := server.(*conn)
	r.Conn, r.Host, r.Port = c.record.Conn, c.record.Host, c.record.Port
	if r.Verdict != audit.Allow {
		return g.deny(r)
	}
	if err := g.log.Write(r); err != nil {
		return g.denyUnlogged(c.grounds.decision.Target, err)
	}
	return nil
}

// InspectedHosts lists those that have a secret or HTTP rules.
func (g *Gate) InspectedHosts() []policy.Hosts { return g.inspected.Hosts() }

// OnRevoke has f called when the policy ceases to allow a connection. f must not block.
func (g *Gate) OnRevoke(server net.Conn, f func()) {
	c := server.(*conn)
	if c.onRevoke.Store(&f); c.revoked.Load() {
		f()
	}
}

// checkAddress denies a connection by address to where an inspected name
// leads, if the name may be used on that port. It need not name a host inside.
func (g *Gate) checkAddress(ctx context.Context, f *flight) error {
	at := f.decision.Target
	if at.Name() != "" {
		return nil
	}
	for _, hosts := range g.inspected.Hosts() {
		named, err := policy.NewTarget(hosts.Name, at.Port())
		if err != nil || hosts.Wildcard || f.rules.Decide(named).Route != policy.Direct {
			continue
		}
		addrs, _ := g.resolver.resolve(ctx, hosts.Name) // if it leads nowhere, it does not lead here
		if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return addr.Unmap() == at.Addr() }) {
			return g.Refuse(at.Host(), at.Port(), ReasonInspected,
				fmt.Sprintf("%s is an address of %s, which has a secret or HTTP rules; connect by name", at.Host(), hosts.Name))
		}
	}
	return nil
}

// checkInspected denies a connection that names, inside, an inspected host other than its own.
func (g *Gate) checkInspected(c *conn, names []policy.Target) error {
	for _, inner := range names {
		if inner != c.grounds.decision.Target && g.inspected.Covers(inner.Name()) {
			return g.deny(audit.Record{Conn: c.record.Conn, Host: inner.Host(), Port: inner.Port(), Reason: string(ReasonInspected),
				Detail: fmt.Sprintf("the connection to %s asks for %s inside, which has a secret or HTTP rules; connect to it by its own name",
					target(c.record), inner.Host())})
		}
	}
	return nil
}

package gate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"sandboxd/internal/audit"
	"sandboxd/internal/upstream"
	"sandboxd/policy"
)

// These are in Denials only: the log shows an allowed connection that failed.
const (
	ReasonProxyFailed policy.Reason = "proxy-failed"
	ReasonNeedsProxy  policy.Reason = "needs-proxy"
)

// Failed reports whether the connection was allowed, and could not be made.
func (d Denial) Failed() bool {
	return d.Reason == ReasonProxyFailed || d.Reason == ReasonNeedsProxy || d.Reason == ReasonVirtualFailed
}

// Upstream says whether allowed connections go through a proxy. The zero value
// sends them all directly.
type Upstream struct {
	Proxy *upstream.Proxy
	// Resolve says when the proxy is sent a name, which it looks up again,
	// in place of an address that the guard has passed.
	Resolve policy.Resolver
	// Flag is suggested when a connection fails for want of the proxy that the
	// user's Variable names.
	Flag, Variable string
}

// proxies reports whether a target that has these addresses goes through the proxy.
func (u Upstream) proxies(target policy.Target, addrs []netip.Addr) bool {
	return u.Proxy != nil && !u.Proxy.Bypasses(target) && !slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
		at, _ := policy.NewTarget(addr.String(), target.Port()) // an address with a zone is link-local
		// A name that is loopback here may mean a real host to the proxy.
		return addr.Zone() != "" || u.Proxy.Bypasses(at) && (u.Resolve != policy.ResolveAtProxy || !addr.IsLoopback())
	})
}

// resolvesFor reports whether the proxy is asked for a name that this machine
// cannot resolve. A single label can only be a private host.
func (u Upstream) resolvesFor(d policy.Decision) bool {
	private := d.Rule != nil && d.Rule.Kind == policy.AllowPrivate
	return u.proxies(d.Target, nil) && u.Resolve != policy.ResolveLocally && (strings.Contains(d.Target.Name(), ".") || private)
}

// reached is a connection that has been made, and why it could be.
type reached struct {
	conn    net.Conn
	grounds grounds
}

// reach resolves a target once, filters its addresses and connects. It logs a
// failure, and otherwise returns the record for the caller to log.
func (g *Gate) reach(ctx context.Context, f *flight) (reached, audit.Record, error) {
	rules, d, began := f.rules, f.decision, time.Now()
	addrs, err := g.addresses(ctx, d)
	if err != nil {
		return reached{}, audit.Record{}, g.failToReach(ctx, d.Target, record(d), began, err)
	}
	own, err := g.own.list()
	if err != nil {
		return reached{}, audit.Record{}, g.fail(record(d), fmt.Errorf("cannot list this machine's addresses: %w", err))
	}
	guard := func(addr netip.Addr) policy.Decision { return rules.Guard(d, addr, isOwn(own, addr)) }
	refused := func(addr netip.Addr) bool { return !guard(addr).Allowed }
	passed := slices.DeleteFunc(slices.Clone(addrs), refused)
	proxied := g.upstream.proxies(d.Target, passed)
	// A proxy that is given the name may pick any of its addresses.
	byName := proxied && d.Target.Name() != "" && (len(addrs) == 0 || g.upstream.Resolve == policy.ResolveAtProxy)
	if i := slices.IndexFunc(addrs, refused); i >= 0 && (byName || len(passed) == 0) {
		return reached{}, audit.Record{}, g.deny(record(guard(addrs[i])))
	}

	if err := g.aim(ctx, f, passed); err != nil {
		return reached{}, audit.Record{}, err
	}
	var result attempt
	switch {
	case byName:
		result.conn, result.err = g.upstream.Proxy.Dial(ctx, d.Target)
	case proxied:
		result = g.race(ctx, g.upstream.dialAddress, passed, d.Target.Port())
	default:
		result = g.race(ctx, g.dial, passed, d.Target.Port())
	}
	if byName && len(passed) > 0 {
		result.addr = passed[0]
	}
	why := grounds{decision: d}
	if result.addr.IsValid() {
		why = grounds{guard(result.addr), []netip.Addr{result.addr}}
	}
	if byName {
		why.addrs = passed
	}
	r := record(why.decision)
	if proxied {
		r.Via = g.upstream.Proxy.String()
	}
	if !byName && d.Target.Name() != "" && errors.Is(result.err, upstream.ErrDeclined) {
		result.err = fmt.Errorf("%w for the address %s; if it takes only names, add --via-resolve proxy", result.err, result.addr)
	}
	if result.err != nil {
		return reached{}, r, g.failToReach(ctx, d.Target, r, began, result.err)
	}
	if len(passed) > 1 && result.addr != passed[0] {
		g.resolver.prefer(d.Target.Name(), result.addr)
	}
	return reached{result.conn, why}, r, nil
}

// addresses returns none, and no error, for a name that is left to the proxy.
func (g *Gate) addresses(ctx context.Context, d policy.Decision) ([]netip.Addr, error) {
	name := d.Target.Name()
	if name == "" {
		return []netip.Addr{d.Target.Addr()}, nil
	}
	if !g.upstream.resolvesFor(d) {
		return g.resolver.resolve(ctx, name)
	}
	if g.resolver.failedLately(name) {
		return nil, nil
	}
	addrs, _ := g.resolver.resolve(ctx, name)
	return addrs, ctx.Err()
}

func (u Upstream) dialAddress(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	target, err := policy.NewTarget(addr.Addr().String(), addr.Port())
	if err != nil {
		return nil, err
	}
	return u.Proxy.Dial(ctx, target)
}

// failToReach is fail, and puts in the run's summary what a proxy has to do with it.
func (g *Gate) failToReach(ctx context.Context, target policy.Target, r audit.Record, began time.Time, err error) error {
	if changed := overtaken(ctx); changed != nil {
		return changed
	}
	// Where packets are dropped, the client's patience ends before ours.
	const gaveUpEarly = time.Second
	failure := Denial{Target: target.String(), Detail: audit.Text(err.Error())}
	switch {
	case errors.Is(err, context.Canceled) && time.Since(began) < gaveUpEarly:
	case r.Via != "" && !errors.Is(err, syscall.ECONNREFUSED):
		failure.Reason = ReasonProxyFailed
		g.denials.add(failure)
	case g.upstream.Flag != "" && !upstream.Local(target):
		r.Fix = g.upstream.Flag
		failure.Reason, failure.Fix = ReasonNeedsProxy, r.Fix
		failure.Detail += "; " + g.upstream.Variable + " is set, and sandboxd uses no proxy unless told to"
		g.denials.add(failure)
	}
	return g.fail(r, err)
}

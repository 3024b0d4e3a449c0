package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"sandboxd/dnspool"
	"sandboxd/internal/duplex"
	"sandboxd/internal/gate"
	"sandboxd/internal/hint"
	"sandboxd/internal/inspect"
	"sandboxd/policy"
	"sandboxd/tun"
)

func newPool(setting policy.Setting[netip.Prefix]) (*dnspool.Pool, error) {
	for _, taken := range append(tun.Reserved(), netip.MustParsePrefix(resolver+"/32")) {
		if taken.Overlaps(setting.Value) {
			return nil, hint.Wrap(fmt.Errorf("%s: the pool %s overlaps %s, which the sandbox uses itself", setting.Origin, setting.Value, taken),
				"choose another range")
		}
	}
	pool, err := dnspool.New(dnspool.Config{Prefix: setting.Value, Canonical: policy.CanonicalName})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting.Origin, err)
	}
	return pool, nil
}

// exit turns virtual addresses back into names on the way to the gate.
type exit struct {
	gate      *gate.Gate
	inspector *inspect.Inspector // nil if nothing is inspected
	pool      *dnspool.Pool
	virtual   netip.Prefix
}

// dialHost serves the proxies, whose clients may have resolved the name themselves.
func (e exit) dialHost(ctx context.Context, host string, port uint16) (net.Conn, error) {
	if addr, err := netip.ParseAddr(host); err == nil && e.virtual.Contains(addr.Unmap()) {
		return e.dialAddress(ctx, addr.Unmap(), port)
	}
	if target, ok := e.inspected(host, port); ok {
		return e.inspector.Dial(ctx, target, func() {})
	}
	return e.gate.Dial(ctx, host, port)
}

func (e exit) inspected(host string, port uint16) (policy.Target, bool) {
	if e.inspector == nil {
		return policy.Target{}, false
	}
	target, err := policy.NewTarget(host, port) // the gate refuses what this does
	return target, err == nil && e.inspector.Rules.Covers(target.Name())
}

func (e exit) dialAddress(ctx context.Context, addr netip.Addr, port uint16) (net.Conn, error) {
	if !e.virtual.Contains(addr) {
		return e.gate.Dial(ctx, addr.String(), port)
	}
	name, release, ok := e.pool.Acquire(addr)
	if !ok {
		return nil, e.gate.Refuse(addr.String(), port, gate.ReasonUnassigned,
			addr.String()+" is a virtual address that this sandbox never looked up; connect by name")
	}
	if target, ok := e.inspected(name, port); ok {
		return e.inspector.Dial(ctx, target, release)
	}
	conn, err := e.gate.Dial(ctx, name, port)
	if err != nil {
		release()
		return nil, err
	}
	return &holding{conn.(duplex.Wrapper), release}, nil
}

// holding keeps a virtual address from being recycled while it is in use.
type holding struct {
	duplex.Wrapper
	release func()
}

func (h *holding) Close() error {
	defer h.release()
	return h.Wrapper.Close()
}

func (h *holding) Abort() error {
	defer h.release()
	return h.Wrapper.Abort()
}

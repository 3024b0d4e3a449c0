package sandbox

import (
	"context"
	"fmt"

	"sandboxd/internal/gate"
	"sandboxd/internal/upstream"
	"sandboxd/policy"
)

// findUpstream checks that the policy's proxy, if it has one, can be reached.
func findUpstream(ctx context.Context, c Config) (u gate.Upstream, err error) {
	n := c.Policy.Network
	if n.Via.Value == (policy.Proxy{}) {
		if n.Via.Origin == (policy.Origin{}) { // and not turned off on purpose
			u.Flag, u.Variable = upstream.Suggest(c.Environ.Get)
		}
		return u, nil
	}
	u.Resolve = n.ViaResolve.Value
	if u.Proxy, err = upstream.New(n.Via.Value, n.ViaBypass, c.Environ.Lookup); err == nil {
		err = u.Proxy.Check(ctx)
	}
	if err != nil {
		return u, fmt.Errorf("%s: %w", n.Via.Origin, err)
	}
	return u, nil
}

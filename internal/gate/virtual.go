package gate

import (
	"context"
	"errors"
	"io/fs"
	"net"

	"sandboxd/internal/audit"
	"sandboxd/internal/hint"
	"sandboxd/policy"
)

// The reasons that concern virtual hosts.
const (
	ReasonServiceDenied policy.Reason = "service-denied" // by the machine that has the service
	ReasonVirtualFailed policy.Reason = "virtual-failed" // in Denials only: the log shows an allowed connection that failed
)

// A VirtualFunc connects to a virtual host. Its error matches fs.ErrPermission
// for a denial, and ErrNoWorkspace where there are no virtual hosts.
type VirtualFunc func(context.Context, policy.Target) (net.Conn, error)

// ErrNoWorkspace says that the machine has nowhere to look for a virtual host.
var ErrNoWorkspace = errors.New("it is allowed as a virtual host, and this machine is in no workspace")

func noWorkspace(context.Context, policy.Target) (net.Conn, error) { return nil, ErrNoWorkspace }

// reachVirtual is reach for a virtual host, which has no address and is never resolved.
func (g *Gate) reachVirtual(ctx context.Context, f *flight) (reached, audit.Record, error) {
	d := f.decision
	r := record(d)
	conn, err := g.virtual(ctx, d.Target)
	if err == nil {
		return reached{conn, grounds{decision: d}}, r, nil
	}
	if changed := overtaken(ctx); changed != nil {
		return reached{}, r, changed
	}
	detail := err.Error()
	if advice := hint.Of(err); advice != "" {
		detail += "; " + advice
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		r.Reason, r.Detail = string(ReasonServiceDenied), detail
		return reached{}, r, g.deny(r)
	case errors.Is(err, ErrNoWorkspace): // companies use .internal too
		r.Fix = d.Target.Rule(policy.AllowPrivate).Flag()
		err = hint.Wrap(err, "if it is a name in your own DNS, use %s instead", r.Fix)
	}
	if !errors.Is(err, context.Canceled) {
		g.denials.add(Denial{Target: d.Target.String(), Reason: ReasonVirtualFailed, Detail: audit.Text(detail), Fix: r.Fix})
	}
	return reached{}, r, g.fail(r, err)
}

// AllowsVirtual reports whether a connection would now go to a virtual host, with no question asked.
func (g *Gate) AllowsVirtual(target policy.Target) bool {
	g.catchUp()
	d := g.decide(g.policy.Load(), target, false)
	return d.Allowed && d.Route == policy.Virtual
}

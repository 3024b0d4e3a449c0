// Package ports joins ports on a sandbox's localhost to ports of the host, in
// either direction. Each connection passes the sandbox's gate.
package ports

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"

	"sandboxd/internal/duplex"
	"sandboxd/internal/gate"
	"sandboxd/internal/hint"
	"sandboxd/netns"
	"sandboxd/policy"
)

const (
	// MaxGrants is the most ports that one sandbox may have.
	MaxGrants = 128
	// maxConnecting bounds, for each listener, the clients whose server has yet to answer.
	maxConnecting = 128
)

// Table holds one sandbox's granted ports. It is safe for concurrent use.
type Table struct {
	inside side
	gate   *gate.Gate

	mu     sync.Mutex
	open   []*forward
	closed bool
}

// forward is a grant that is being served.
type forward struct {
	policy.PortGrant
	stop    context.CancelFunc
	serving sync.WaitGroup
}

// New returns a table with no ports.
func New(box *netns.Sandbox, g *gate.Gate) *Table {
	return &Table{inside: side{box.Listen, box.Dial}, gate: g}
}

// Add opens all of the ports or none. One that is open already stays as it is.
func (t *Table) Add(ctx context.Context, grants ...policy.PortGrant) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return netns.ErrEnded
	}
	before := len(t.open)
	for _, grant := range grants {
		if t.find(grant) >= 0 {
			continue
		}
		if err := t.add(ctx, grant); err != nil {
			for len(t.open) > before {
				t.remove(before)
			}
			if grant.Origin.Line > 0 {
				return fmt.Errorf("%s: %w", grant.Origin, err)
			}
			return fmt.Errorf("%s: %w", grant.Flag(), err)
		}
	}
	return nil
}

func (t *Table) find(grant policy.PortGrant) int {
	return slices.IndexFunc(t.open, func(f *forward) bool { return f.Flag() == grant.Flag() })
}

func (t *Table) add(ctx context.Context, grant policy.PortGrant) error {
	if len(t.open) >= MaxGrants {
		return hint.Wrap(fmt.Errorf("the sandbox has %d ports, which is its limit", MaxGrants), "delete one first")
	}
	for _, f := range t.open {
		if f.Publish != grant.Publish && f.Port == grant.Port { // which could send a connection round for ever
			return hint.Wrap(fmt.Errorf("port %d inside is taken by %s", grant.Port, f.Flag()),
				"use --publish for a server inside, or --host-port for one on the host")
		}
	}
	listeners, err := t.listen(ctx, grant)
	if err != nil {
		return err
	}
	f := &forward{PortGrant: grant}
	ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, listener := range listeners {
		f.serving.Go(func() {
			// It fails only if the socket stops listening, and nobody else holds that.
			_ = duplex.Serve(ctx, listener, maxConnecting, func(ctx context.Context, client net.Conn, release func()) {
				t.carry(ctx, grant, client, release)
			})
		})
	}
	t.open = append(t.open, f)
	return nil
}

// carry owns client, which it resets if there is no server for it.
func (t *Table) carry(ctx context.Context, grant policy.PortGrant, client net.Conn, connected func()) {
	server := host()
	if grant.Publish {
		server = t.inside
	}
	inner, outer, err := t.gate.Forward(ctx, grant, client, func(ctx context.Context) (net.Conn, error) {
		return server.dialLocalhost(ctx, client, grant)
	})
	if err != nil {
		_ = duplex.Abort(client) // nobody else has it, so this cannot fail
		return
	}
	connected()
	defer context.AfterFunc(ctx, func() { _ = duplex.Abort(outer) })() // fails only if it has ended
	duplex.Join(inner, outer)
}

// Delete closes all of the ports or none, and resets their connections.
func (t *Table) Delete(grants ...policy.PortGrant) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, grant := range grants {
		if t.find(grant) < 0 {
			return hint.Wrap(fmt.Errorf("the sandbox has no %s", grant.Flag()), "give it as 'sandboxd port list' does")
		}
	}
	for _, grant := range grants {
		if i := t.find(grant); i >= 0 {
			t.remove(i)
		}
	}
	return nil
}

func (t *Table) remove(i int) {
	t.open[i].stop()
	t.open[i].serving.Wait()
	t.open = slices.Delete(t.open, i, i+1)
}

// List returns the ports in the order that they were added.
func (t *Table) List() []policy.PortGrant {
	t.mu.Lock()
	defer t.mu.Unlock()
	grants := make([]policy.PortGrant, len(t.open))
	for i, f := range t.open {
		grants[i] = f.PortGrant
	}
	return grants
}

// Close deletes every port. Drain the gate first, or data may be lost.
func (t *Table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	for len(t.open) > 0 {
		t.remove(0)
	}
}

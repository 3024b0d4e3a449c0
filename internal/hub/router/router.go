// Package router joins a stream from one machine to another of its workspace.
// It reads a stream's header and nothing more.
package router

import (
	"context"
	"sync"

	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
	"sandboxd/relay"
)

// Router holds the newest uplink of each machine.
type Router struct {
	mu      sync.RWMutex
	uplinks map[string]*Uplink
}

// New returns a router with no uplinks.
func New() *Router { return &Router{uplinks: map[string]*Uplink{}} }

// Uplink is a machine's place in the router.
type Uplink struct {
	presence store.Presence
	cut      context.Context // ends when the hub cuts the machine off, and not when its link fails
	cancel   context.CancelCauseFunc
	ready    chan struct{} // closed once link is set
	link     *relay.Link
}

// Attach routes a machine's streams to a new uplink until Detach. Of two
// uplinks, the one of the earlier epoch is cut. Streams wait for Start, so a
// machine that is shown online is never refused for a handshake still under way.
func (r *Router) Attach(p store.Presence) *Uplink {
	u := &Uplink{presence: p, ready: make(chan struct{})}
	u.cut, u.cancel = context.WithCancelCause(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	newer, older := u, r.uplinks[p.Machine]
	if older != nil {
		if older.presence.Epoch > p.Epoch {
			newer, older = older, newer
		}
		older.Cut(hubapi.Errorf(hubapi.CodeReplaced,
			"if this goes on, two daemons share one identity, as after cloning a disk: enrol each on its own",
			"a newer uplink of this machine took over"))
	}
	r.uplinks[p.Machine] = newer
	return u
}

// Detach forgets an uplink, and leaves a later one of the same machine alone.
func (r *Router) Detach(u *Uplink) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.uplinks[u.presence.Machine] == u {
		delete(r.uplinks, u.presence.Machine)
	}
}

// Start gives the uplink its link. Start or Cut must follow Attach.
func (u *Uplink) Start(link *relay.Link) {
	u.link = link
	close(u.ready)
}

// Cut aborts every stream to and from the uplink, and refuses more. It does not block.
func (u *Uplink) Cut(cause error) { u.cancel(cause) }

// Context ends with the cause of the first Cut.
func (u *Uplink) Context() context.Context { return u.cut }

// Route joins s to the machine that its header names, and returns when it has ended.
func (r *Router) Route(from *Uplink, s *relay.Stream) {
	to := r.find(from, string(s.Header()))
	if to == nil {
		_ = s.Refuse(relay.Unreachable, "the machine is offline") // an error means that the caller has gone
		return
	}
	onward, err := to.link.Open([]byte(from.presence.Machine))
	if err != nil {
		_ = s.Refuse(relay.Unreachable, "the machine's uplink is down or full")
		return
	}
	abort := func() { _, _ = s.Abort(), onward.Abort() }
	defer context.AfterFunc(from.cut, abort)()
	defer context.AfterFunc(to.cut, abort)()
	relay.Join(s, onward)
}

// find treats a machine of another workspace exactly like one that is offline.
func (r *Router) find(from *Uplink, machine string) *Uplink {
	r.mu.RLock()
	to := r.uplinks[machine]
	r.mu.RUnlock()
	if to == nil || to.presence.Workspace != from.presence.Workspace {
		return nil
	}
	select {
	case <-to.ready:
	case <-to.cut.Done():
	}
	if to.cut.Err() != nil || from.cut.Err() != nil {
		return nil
	}
	return to
}

// Stats returns the counts of a machine's uplink, which are zero if it has none here.
func (r *Router) Stats(machine string) relay.Stats {
	r.mu.RLock()
	u := r.uplinks[machine]
	r.mu.RUnlock()
	if u == nil {
		return relay.Stats{}
	}
	select {
	case <-u.ready:
		return u.link.Stats()
	default:
		return relay.Stats{}
	}
}

package directory

import (
	"context"
	"io"
	"math"
	"sync/atomic"
	"time"

	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
)

// deleted is the revision of a workspace that is gone: later than any, with no machines.
const deleted = math.MaxInt64

// Member is one uplink's place in the directory.
type Member struct {
	presence store.Presence
	revoke   func(error)
	latest   atomic.Pointer[[]byte]
	fresh    signal
}

// Join follows a workspace for an uplink, until Leave. It calls revoke, which
// must not block, once the machine has been deleted.
func (d *Directory) Join(p store.Presence, revoke func(error)) *Member {
	m := &Member{presence: p, revoke: revoke, fresh: make(signal, 1)}
	d.mu.Lock()
	defer d.mu.Unlock()
	w := d.workspaces[p.Workspace]
	if w == nil {
		w = &workspace{members: map[*Member]struct{}{}}
		d.workspaces[p.Workspace] = w
	}
	w.members[m] = struct{}{}
	m.offer(w.view)
	d.Changed()
	return m
}

// Leave ends a membership, and has the machine shown offline unless it has a later uplink.
func (d *Directory) Leave(m *Member) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w := d.workspaces[m.presence.Workspace]
	delete(w.members, m)
	if len(w.members) == 0 {
		delete(d.workspaces, m.presence.Workspace)
	}
	d.offline = append(d.offline, m.presence)
	d.ended.raise()
}

func (m *Member) offer(v view) {
	switch {
	case v.revision < m.presence.Revision: // read before the machine connected
	case !v.machines[m.presence.Machine]:
		m.revoke(hubapi.Revoked())
	default:
		m.latest.Store(&v.push)
		m.fresh.raise()
	}
}

// Feed writes the latest snapshot to w when it changes and when it has gone
// unsent for resend, until ctx ends or a write fails. A slow reader misses
// revisions, and holds up nobody.
func (m *Member) Feed(ctx context.Context, w io.Writer, resend time.Duration) error {
	timer := time.NewTimer(resend)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-m.fresh:
		case <-timer.C:
		}
		if push := m.latest.Load(); push != nil {
			if _, err := w.Write(*push); err != nil {
				return err
			}
		}
		timer.Reset(resend)
	}
}

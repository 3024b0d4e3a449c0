// Package fleet is the console's way to the machines. It keeps what each has
// reported of its agents and questions, and makes requests of one for a person.
//
// The machine has the last word on each request. All that comes back is a
// machine's own text, and a failure is a *localapi.Error with a hint.
package fleet

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"sandboxd/internal/hub/router"
	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/news"
	"sandboxd/relay"
)

// reportRate is how many reports are read from a machine each second.
const reportRate = 10

// Fleet is safe for concurrent use.
type Fleet struct {
	router *router.Router

	mu         sync.Mutex
	workspaces map[string]*workspace // by id
}

type workspace struct {
	reports map[string]*hubapi.Report // by machine id
	epochs  map[string]int64          // of the uplinks that they came on
	changed news.Bell
}

// New returns a fleet that reaches machines through r.
func New(r *router.Router) *Fleet { return &Fleet{router: r, workspaces: map[string]*workspace{}} }

// workspace is called under mu.
func (f *Fleet) workspace(id string) *workspace {
	if f.workspaces[id] == nil {
		f.workspaces[id] = &workspace{reports: map[string]*hubapi.Report{}, epochs: map[string]int64{}}
	}
	return f.workspaces[id]
}

// Reports returns the last report of each online machine of a workspace, by its
// id, and a channel that is closed at the next change. It asks no machine. The
// reports are shared, and must not be changed.
func (f *Fleet) Reports(workspace string) (reports map[string]*hubapi.Report, changed <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	w := f.workspace(workspace)
	return maps.Clone(w.reports), w.changed.Next()
}

// Take keeps each report that comes on s, until it or ctx ends or one is past the limits.
func (f *Fleet) Take(ctx context.Context, from store.Presence, s *relay.Stream) {
	defer f.keep(from, nil)
	defer context.AfterFunc(ctx, func() { s.Close() })()
	_ = s.SetReadDeadline(time.Time{}) // if it fails, so does the read
	for pace := rate.NewLimiter(reportRate, reportRate); pace.Wait(ctx) == nil; {
		r, err := hubapi.Read[hubapi.Report](s, hubapi.MaxReport)
		if err != nil {
			return
		}
		f.keep(from, &r)
	}
}

// keep forgets the machine for a nil report. It leaves that of a later uplink alone.
func (f *Fleet) keep(from store.Presence, r *hubapi.Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	w := f.workspace(from.Workspace)
	if w.epochs[from.Machine] > from.Epoch {
		return
	}
	if w.reports[from.Machine], w.epochs[from.Machine] = r, from.Epoch; r == nil {
		delete(w.reports, from.Machine)
		delete(w.epochs, from.Machine)
	}
	w.changed.Ring()
}

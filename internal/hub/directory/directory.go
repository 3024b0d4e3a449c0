// Package directory keeps each connected machine up to date with its workspace.
//
// The database is the only source: the directory reads it when told of a change
// and on a timer, so a change by another process is handled like its own.
package directory

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
)

const (
	pollInterval = 200 * time.Millisecond
	maxPause     = 500 * time.Millisecond
)

// Directory follows the workspaces that have a machine connected.
type Directory struct {
	store          *store.Store
	log            *slog.Logger
	changed, ended signal

	mu         sync.Mutex
	workspaces map[string]*workspace
	offline    []store.Presence // ended, and not yet stored as such
}

type workspace struct {
	view    view
	members map[*Member]struct{}
}

// A view is one revision, encoded once for all who receive it.
type view struct {
	revision int64
	push     []byte
	machines map[string]bool
}

// A signal wakes one goroutine and never blocks.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// New returns a directory, which does nothing until Run.
func New(s *store.Store, log *slog.Logger) *Directory {
	return &Directory{store: s, log: log, changed: make(signal, 1), ended: make(signal, 1), workspaces: map[string]*workspace{}}
}

// Changed says that a workspace has a new revision, to spare the wait for the timer.
func (d *Directory) Changed() { d.changed.raise() }

// Run follows the database until ctx ends. It outlasts any failure of the database.
func (d *Directory) Run(ctx context.Context) {
	var wg sync.WaitGroup
	// Apart, so that a write which waits for a lock never delays a revocation.
	wg.Go(func() { d.repeat(ctx, d.ended, "cannot record offline machines", d.recordOffline) })
	d.repeat(ctx, d.changed, "cannot read workspaces", d.refresh)
	wg.Wait()
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := d.recordOffline(last); err != nil {
		d.log.Error("cannot record offline machines", "error", err)
	}
}

func (d *Directory) repeat(ctx context.Context, wake signal, complaint string, do func(context.Context) error) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-wake:
		}
		err := do(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			d.log.Error(complaint, "error", err)
		}
		failing = err != nil
	}
}

func (d *Directory) recordOffline(ctx context.Context) error {
	d.mu.Lock()
	batch := d.offline
	d.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	if err := d.store.Disconnect(ctx, batch); err != nil {
		return err
	}
	d.mu.Lock()
	d.offline = d.offline[len(batch):]
	d.mu.Unlock()
	d.Changed()
	return nil
}

func (d *Directory) refresh(ctx context.Context) error {
	// Listed first, so one that the database then lacks is deleted, and not merely new.
	d.mu.Lock()
	watched := maps.Clone(d.workspaces)
	d.mu.Unlock()
	if len(watched) == 0 {
		return nil
	}
	revisions, err := d.store.Revisions(ctx)
	if err != nil {
		return err
	}
	sent := 0
	for id, w := range watched {
		revision, exists := revisions[id]
		if !exists {
			d.publish(w, view{revision: deleted})
		} else if revision != w.view.revision { // only this goroutine writes it
			v, failure := d.load(ctx, id)
			if failure != nil {
				err = failure
				continue
			}
			sent += d.publish(w, v)
		}
	}
	// A nanosecond a byte: when many machines come and go at once, their changes share a snapshot.
	select {
	case <-time.After(min(time.Duration(sent), maxPause)):
	case <-ctx.Done():
	}
	return err
}

func (d *Directory) load(ctx context.Context, id string) (view, error) {
	snapshot, err := d.store.Snapshot(ctx, id)
	if err != nil {
		return view{}, err
	}
	v := view{revision: snapshot.Revision, machines: make(map[string]bool, len(snapshot.Machines))}
	for _, m := range snapshot.Machines {
		v.machines[m.ID] = true
	}
	v.push, err = hubapi.Encode(hubapi.Push{Snapshot: snapshot})
	return v, err
}

// publish returns how many bytes it asked to be sent.
func (d *Directory) publish(w *workspace, v view) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	w.view = v
	for m := range w.members {
		m.offer(v)
	}
	return len(v.push) * len(w.members)
}

package remote

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"sync"
	"time"

	"sandboxd/internal/agent"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
	"sandboxd/internal/serving"
	"sandboxd/internal/uplink"
)

const (
	leashPause  = 2 * time.Second // between attempts to reach the other machine
	orphanGrace = localapi.Duration(2 * time.Second)
)

// leashes stop what an agent has started on other machines when it ends, as its
// children here are, or when its rules are tightened.
type leashes struct {
	life context.Context // ends, under mu, when close begins
	stop context.CancelFunc
	work sync.WaitGroup

	mu   sync.Mutex
	held map[[2]string]bool // by the agent's id and the machine's
}

func newLeashes() *leashes {
	l := &leashes{held: map[[2]string]bool{}}
	l.life, l.stop = context.WithCancel(context.Background())
	return l
}

func (l *leashes) close() {
	l.mu.Lock()
	l.stop()
	l.mu.Unlock()
	l.work.Wait()
}

// hold does nothing if that agent is already followed for that machine.
func (l *leashes) hold(self agent.Entry, w *uplink.Workspace, by uplink.Agent, to uplink.Peer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := [2]string{self.ID, to.ID}
	if l.held[key] || l.life.Err() != nil {
		return
	}
	l.held[key] = true
	l.work.Go(func() {
		for done := false; !done && l.life.Err() == nil; {
			done = l.follow(self, w, by, to)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.held, key)
	})
}

// follow lasts as long as the agent's present rules, and reports whether nothing is left to do.
func (l *leashes) follow(self agent.Entry, w *uplink.Workspace, by uplink.Agent, to uplink.Peer) (done bool) {
	bounds, kept, stop, err := watchBounds(self)
	ended := errors.Is(err, agent.ErrEnded)
	if err == nil {
		defer stop()
	}
	if err == nil || ended {
		err = stopAbove(l.life, ended, localapi.Client{Dial: func(ctx context.Context) (net.Conn, error) {
			return dial(ctx, w, by, to, serving.Agents, request{Purpose: "stop what has more than its creator", Bounds: bounds})
		}})
	}
	switch {
	case err == nil && ended, errors.Is(err, fs.ErrPermission), hubapi.CodeOf(err) == hubapi.CodeNotFound:
		return true
	case err != nil:
		var cancel context.CancelFunc
		kept, cancel = context.WithTimeout(l.life, leashPause)
		defer cancel()
	}
	select {
	case <-kept.Done():
	case <-l.life.Done():
	}
	return false
}

// stopAbove stops the caller's agents that have more than it has, or all of them.
func stopAbove(ctx context.Context, all bool, there localapi.Client) error {
	list, err := localapi.ListAgents.Do(ctx, there, localapi.Nothing{})
	for _, a := range list {
		if a.Ended.IsZero() && (all || a.Access == hubapi.MayEnd) {
			_, failed := localapi.StopAgent.Do(ctx, there, localapi.Stop{Target: a.ID, Grace: new(orphanGrace)})
			if localapi.CodeOf(failed) != localapi.NotFound {
				err = errors.Join(err, failed)
			}
		}
	}
	return err
}

package daemon

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"sandboxd/internal/agent"
	"sandboxd/internal/news"
)

// firstWordPatience is how long a list waits for supervisors that have yet to say anything.
const firstWordPatience = time.Second

// statuses follows every live agent, so that a list asks none of them.
type statuses struct {
	log      *slog.Logger
	ended    func(agent.Record)
	life     context.Context // ends, under mu, when close begins
	stop     context.CancelFunc
	watchers sync.WaitGroup
	changed  news.Bell // rung when a list may have

	mu      sync.Mutex
	watched map[string]*watched // by id
}

type watched struct {
	status agent.Status  // guarded by statuses.mu
	heard  chan struct{} // closed once status is set, or will not be
}

func (s *statuses) begin(log *slog.Logger, ended func(agent.Record)) {
	s.log, s.ended, s.watched = log, ended, map[string]*watched{}
	s.life, s.stop = context.WithCancel(context.Background())
}

func (s *statuses) close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.watchers.Wait()
}

// watch returns nil for an entry whose record says all.
func (s *statuses) watch(e agent.Entry) *watched {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.End != nil || e.Kind != agent.Background || s.life.Err() != nil {
		return nil
	}
	if w := s.watched[e.ID]; w != nil {
		return w
	}
	w := &watched{status: e.Stored().Status, heard: make(chan struct{})}
	s.watched[e.ID] = w
	s.watchers.Go(func() {
		heard := sync.OnceFunc(func() { close(w.heard) })
		defer heard()
		_ = e.Watch(s.life, func(info agent.Info) error { // after a failure, the next list tries again
			if info.End != nil {
				s.log.Info("ended", "agent", info.Name, "id", info.ID, "status", info.Status, "failure", info.End.Failure)
				s.ended(info.Record)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			w.status = info.Status
			heard()
			s.changed.Ring()
			return nil
		})
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watched, e.ID)
	})
	return w
}

// of gives each entry its status.
func (s *statuses) of(ctx context.Context, entries []agent.Entry) []agent.Info {
	ctx, cancel := context.WithTimeout(ctx, firstWordPatience)
	defer cancel()
	watches := make([]*watched, len(entries))
	for i, e := range entries {
		watches[i] = s.watch(e)
	}
	infos := make([]agent.Info, len(entries))
	for i, w := range watches {
		if infos[i] = entries[i].Stored(); w == nil {
			continue
		}
		select {
		case <-w.heard:
		case <-ctx.Done():
		}
		s.mu.Lock()
		infos[i].Status = w.status
		s.mu.Unlock()
	}
	return infos
}

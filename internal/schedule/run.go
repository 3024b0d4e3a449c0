package schedule

import (
	"context"
	"errors"
	"sync"
	"time"

	"sandboxd/internal/hint"
	"sandboxd/internal/localapi"
	"sandboxd/internal/sandbox"
)

const (
	keptRuns = 10
	// longestWait bounds how late a run is after the machine has slept, which timers do not count.
	longestWait = time.Minute
	// A clock that is set back by more than this was wrong, and its times come again.
	longestSetback = 3 * time.Hour
	startTimeout   = 15 * time.Minute
)

// The statuses of a run.
const (
	running = "running"
	exited  = "exited"
	failed  = "failed"
	deleted = "deleted"
)

// Serve starts the runs as they fall due, until ctx ends.
func (s *Scheduler) Serve(ctx context.Context) {
	var starts sync.WaitGroup
	defer starts.Wait()
	for ctx.Err() == nil {
		changed := s.changed.Next()
		var wake <-chan time.Time
		if next := s.startDue(ctx, &starts); !next.IsZero() {
			wake = time.After(min(next.Sub(s.now()), longestWait))
		}
		select {
		case <-wake:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// startDue returns when the next run is due, or zero if none is.
func (s *Scheduler) startDue(ctx context.Context, starts *sync.WaitGroup) (soonest time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		now := s.now()
		if e.Since.Sub(now) > longestSetback {
			e.Since = now
		}
		if next := e.next(); !next.IsZero() && !next.After(now) {
			if e.Since = now; s.busy(e) != nil {
				e.Skipped = now
				s.log.Info("skipped a run, as the last one goes on", "schedule", e.Job.Name)
				s.keep(e)
			} else if s.begin(e, sandbox.NewID()) == nil {
				starts.Go(func() { _ = s.start(ctx, e) }) // the list shows a failure
			}
		}
		if next := e.next(); !next.IsZero() && (soonest.IsZero() || next.Before(soonest)) {
			soonest = next
		}
	}
	return soonest
}

// Run starts a schedule now, even a paused one, unless it has had the run with this id.
func (s *Scheduler) Run(ctx context.Context, name, id string) (none localapi.Schedule, err error) {
	e, fresh, err := s.beginNow(name, id)
	if err == nil && fresh {
		err = s.start(ctx, e)
	}
	if err != nil {
		return none, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	public := s.describe(e)
	if last := public.Last; last.ID == id && last.Status == failed && last.Agent == "" {
		return none, hint.Wrap(errors.New(last.Failure), "%s", last.Hint)
	}
	return public, nil
}

func (s *Scheduler) beginNow(name, id string) (e *entry, fresh bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e, err = s.usable(name); err != nil {
		return nil, false, err
	}
	for _, r := range e.Runs {
		if r.ID == id {
			return e, false, nil
		}
	}
	if err := s.busy(e); err != nil {
		return nil, false, err
	}
	return e, true, s.begin(e, id)
}

func (s *Scheduler) busy(e *entry) error {
	if last := s.last(e); last != nil && last.Status == running {
		return localapi.Errorf(localapi.Conflict, "the last run of %s is still going on", e.Job.Name).
			WithHint("wait for it, or end it with 'sandboxd agent stop %s'", last.Agent)
	}
	return nil
}

// begin stores a run. If it succeeds, start must follow.
func (s *Scheduler) begin(e *entry, id string) error {
	for ; len(e.Runs) >= keptRuns; e.Runs = e.Runs[1:] {
		if err := s.agents.Remove(e.Runs[0].ID, e.agentName(e.Runs[0])); err != nil {
			s.log.Warn("cannot delete an old run", "schedule", e.Job.Name, "error", err)
		}
	}
	e.Runs, e.Skipped = append(e.Runs, run{ID: id, Time: s.now()}), time.Time{}
	err := s.save(e.record)
	if e.starting = err == nil; err != nil {
		s.settle(e, err)
	}
	return err
}

// start does not hold the lock while it waits, and sees the start through even if ctx ends.
func (s *Scheduler) start(ctx context.Context, e *entry) error {
	s.mu.Lock()
	job, r := e.Job, e.Runs[len(e.Runs)-1]
	name := e.agentName(r)
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
	defer cancel()
	err := s.agents.Start(ctx, job, r.ID, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle(e, err)
	s.keep(e)
	return err
}

func (s *Scheduler) settle(e *entry, err error) {
	r := &e.Runs[len(e.Runs)-1]
	if e.starting, r.Started = false, err == nil; err != nil {
		r.Failure, r.Hint = err.Error(), hint.Of(err)
		s.log.Error("cannot start a run", "schedule", e.Job.Name, "error", err)
	}
}

// keep saves what may be lost without harm, unless the schedule has been deleted.
func (s *Scheduler) keep(e *entry) {
	if s.entries[e.Job.Name] != e {
		return
	}
	if err := s.save(e.record); err != nil {
		s.log.Warn("cannot save", "schedule", e.Job.Name, "error", err)
	}
}

// last describes the latest run, if there has been one.
func (s *Scheduler) last(e *entry) *localapi.ScheduledRun {
	if len(e.Runs) == 0 {
		return nil
	}
	r := e.Runs[len(e.Runs)-1]
	last := &localapi.ScheduledRun{Time: r.Time, ID: r.ID, Agent: e.agentName(r), Status: running}
	// An earlier daemon may have left a start under way. Asking in this order misses no moment of it.
	if e.starting || !r.Started && r.Failure == "" && s.agents.Starting(r.ID) {
		return last
	}
	switch a, alive, found := s.agents.Find(r.ID); {
	case found:
		last.Agent, last.ExitCode, last.Failure = a.Name, a.ExitCode, a.Failure
		if a.Failure != "" {
			last.Status = failed
		} else if !alive {
			last.Status = exited
		}
	case r.Started:
		last.Status = deleted
	case r.Failure != "":
		last.Status, last.Agent, last.Failure, last.Hint = failed, "", r.Failure, r.Hint
	default:
		last.Status, last.Agent, last.Failure = failed, "", "the daemon died while it started this run"
		last.Hint = "start another with 'sandboxd schedule run " + e.Job.Name + "'"
	}
	return last
}

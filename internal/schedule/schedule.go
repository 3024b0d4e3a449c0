// Package schedule starts agents at the times that cron expressions name.
//
// A run is stored before its agent is started, and is never started again. So
// whenever the process dies, the run has happened once or not at all.
package schedule

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"sandboxd/internal/dirs"
	"sandboxd/internal/localapi"
	"sandboxd/internal/news"
	"sandboxd/internal/sandbox"
)

const (
	maxSchedules = 1000
	maxName      = 57 // an agent's name has room for seven more
)

// Agents is where runs happen.
type Agents interface {
	// Start returns once the job's command runs.
	Start(ctx context.Context, job localapi.Job, id, name string) error
	// Find describes an agent, if it exists, and says whether it runs.
	Find(id string) (a localapi.Agent, running, found bool)
	// Starting reports whether an agent that Find may not know yet is on its way.
	Starting(id string) bool
	// Remove deletes an agent that has ended, unless it no longer has this name.
	Remove(id, name string) error
}

// Scheduler keeps the schedules of one folder.
type Scheduler struct {
	folder  string
	agents  Agents
	log     *slog.Logger
	now     func() time.Time // the wall clock
	changed news.Bell

	mu      sync.Mutex
	entries map[string]*entry // by name
}

// Open reads the schedules. None is due until Serve is called. After an error
// the Scheduler has those that could be found.
func Open(folder string, agents Agents, log *slog.Logger) (*Scheduler, error) {
	s := &Scheduler{folder: folder, agents: agents, log: log, entries: map[string]*entry{}}
	s.now = func() time.Time { return time.Now().UTC().Round(0) }
	return s, s.load()
}

// Create adds a schedule, unless the one with this id exists.
func (s *Scheduler) Create(id string, job localapi.Job) (none localapi.Schedule, err error) {
	if err := sandbox.CheckName(job.Name); err != nil {
		return none, localapi.Coded(localapi.Invalid, err)
	} else if job.Name == "" || len(job.Name) > maxName {
		return none, localapi.Errorf(localapi.Invalid, "a schedule's name has 1 to %d characters", maxName).WithHint("choose another name")
	}
	e := &entry{record: record{Version: formatVersion, ID: id, Job: job, Since: s.now()}}
	if e.times, err = parseTimes(job.Cron, job.Timezone); err != nil {
		return none, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch old := s.entries[job.Name]; {
	case old != nil && old.ID == id:
		return s.describe(old), nil
	case old != nil:
		return none, localapi.Errorf(localapi.Conflict, "a schedule called %s already exists", job.Name).
			WithHint("choose another name, or free this one with 'sandboxd schedule delete %s'", job.Name)
	case len(s.entries) >= maxSchedules:
		return none, localapi.Errorf(localapi.OverLimit, "there are %d schedules, which is the limit", maxSchedules).WithHint("delete one first")
	}
	if err := s.save(e.record); err != nil {
		return none, err
	}
	s.entries[job.Name] = e
	s.changed.Ring()
	s.log.Info("created", "schedule", job.Name)
	return s.describe(e), nil
}

// List describes the schedules, by name.
func (s *Scheduler) List() []localapi.Schedule {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := []localapi.Schedule{}
	for _, name := range slices.Sorted(maps.Keys(s.entries)) {
		list = append(list, s.describe(s.entries[name]))
	}
	return list
}

// Pause pauses or resumes a schedule. The times that pass meanwhile are owed no run.
func (s *Scheduler) Pause(name string, paused bool) (none localapi.Schedule, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.usable(name)
	if err != nil {
		return none, err
	}
	if r := e.record; r.Paused != paused {
		r.Paused, r.Since = paused, s.now()
		if err := s.save(r); err != nil {
			return none, err
		}
		e.record = r
		s.changed.Ring()
		s.log.Info("changed", "schedule", name, "paused", paused)
	}
	return s.describe(e), nil
}

// ID tells a schedule from any later one of its name.
func (s *Scheduler) ID(name string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[name]; e != nil {
		return e.ID, nil
	}
	return "", unknown(name)
}

// Delete removes the schedule with this name and id, if it still exists. Its agents stay.
func (s *Scheduler) Delete(name, id string) (localapi.Schedule, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[name]
	if e == nil || e.ID != id {
		return localapi.Schedule{Job: localapi.Job{Name: name}}, nil
	}
	if err := os.Remove(s.path(name)); err != nil && !os.IsNotExist(err) {
		return localapi.Schedule{}, dirs.StateError(err)
	}
	delete(s.entries, name)
	s.changed.Ring()
	s.log.Info("deleted", "schedule", name)
	gone := s.describe(e)
	gone.Next = time.Time{}
	return gone, nil
}

func unknown(name string) error {
	return localapi.Errorf(localapi.NotFound, "no schedule is called %.80q", name).WithHint("see 'sandboxd schedule list'")
}

func (s *Scheduler) usable(name string) (*entry, error) {
	e := s.entries[name]
	if e == nil {
		return nil, unknown(name)
	} else if e.problem != nil {
		return nil, localapi.Errorf(localapi.Conflict, "%v", e.problem).WithHint("delete the schedule, and create it again")
	}
	return e, nil
}

func (s *Scheduler) describe(e *entry) localapi.Schedule {
	public := localapi.Schedule{Job: e.Job, Paused: e.Paused, Next: e.next(), Skipped: e.Skipped, Last: s.last(e)}
	if e.problem != nil {
		public.Problem = e.problem.Error()
	}
	return public
}

// next returns zero if no run will come by itself.
func (e *entry) next() time.Time {
	if e.Paused || e.problem != nil {
		return time.Time{}
	}
	return e.times.next(e.Since)
}

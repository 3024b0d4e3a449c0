package top

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"sandboxd/internal/agent"
	"sandboxd/internal/audit"
	"sandboxd/internal/daemon"
	"sandboxd/internal/dirs"
	"sandboxd/internal/localapi"
	"sandboxd/internal/news"
	"sandboxd/internal/remote"
)

const (
	listPause    = 2 * time.Second
	surveyPause  = 10 * time.Second // longer, since both machines log each request
	refusedPause = 5 * time.Minute  // each refusal is a denial in both logs
	askPatience  = 20 * time.Second
)

// row is an agent of any machine.
type row struct {
	localapi.Agent
	workspace string // if it is on another machine
	traffic   traffic
}

func (r row) title() string {
	if r.Machine == "" {
		return r.Name
	}
	return r.Name + "@" + r.Machine
}

func (r row) ended() bool {
	return r.Status == string(agent.StatusExited) || r.Status == string(agent.StatusFailed)
}

// snapshot is all that there is to show.
type snapshot struct {
	listed    bool             // this machine's agents are known
	rows      []row            // those that have ended come last
	questions []agent.Question // the most urgent first
	denials   []denial         // the newest first
	notes     []string         // what is missing, and why
}

// feed follows each source on its own, so that one that is away delays no other.
type feed struct {
	dirs    dirs.Dirs
	session daemon.Session
	cancel  context.CancelFunc
	work    sync.WaitGroup
	changed news.Bell
	stale   news.Bell // has the agents listed again at once

	// Owned by the goroutine of survey.
	refused  []remote.Surveyed
	askedAll time.Time

	mu                         sync.Mutex
	local                      []localapi.Agent
	others                     []remote.Surveyed
	questions                  map[string]agent.Question // by id
	followed                   map[string]bool           // the agents whose questions are followed, by id
	tally                      tally
	listErr, surveyErr, logErr error
}

func startFeed(ctx context.Context, d dirs.Dirs, s daemon.Session) *feed {
	f := &feed{dirs: d, session: s, questions: map[string]agent.Question{}, followed: map[string]bool{}}
	ctx, f.cancel = context.WithCancel(ctx)
	f.work.Go(func() { f.repeat(ctx, listPause, f.list) })
	f.work.Go(func() { f.repeat(ctx, surveyPause, f.survey) })
	log := audit.NewReader(d.Log(), audit.Filter{})
	f.work.Go(func() { f.repeat(ctx, surveyPause, func(ctx context.Context) { f.followLog(ctx, log) }) })
	return f
}

func (f *feed) close() {
	f.cancel()
	f.work.Wait()
}

func (f *feed) repeat(ctx context.Context, pause time.Duration, do func(context.Context)) {
	for ctx.Err() == nil {
		stale := f.stale.Next()
		do(ctx)
		select {
		case <-stale:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

func (f *feed) change(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
	f.changed.Ring()
}

func (f *feed) list(ctx context.Context) {
	asking, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	list, err := localapi.ListAgents.Do(asking, f.session.Client, localapi.Nothing{})
	f.change(func() {
		if f.listErr = err; err != nil {
			return
		}
		before := f.followed
		f.local, f.followed = list, map[string]bool{}
		for _, a := range list {
			if f.followed[a.ID] = true; !before[a.ID] && a.Ended.IsZero() {
				f.work.Go(func() { f.followQuestions(ctx, a.ID) })
			}
		}
	})
}

// followQuestions follows one listed agent, so that nothing but the list is polled.
func (f *feed) followQuestions(ctx context.Context, id string) {
	e, err := agent.Get(f.dirs, id)
	if err == nil {
		err = e.FollowQuestions(ctx, func(q agent.Question, waiting bool) {
			f.change(func() {
				if f.questions[q.ID] = q; !waiting {
					delete(f.questions, q.ID)
				}
			})
		})
	}
	if err != nil {
		f.change(func() { delete(f.followed, id) }) // the next list tries again
	}
}

func (f *feed) survey(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	if time.Since(f.askedAll) > refusedPause {
		f.askedAll, f.refused = time.Now(), nil
	}
	others, err := remote.Survey.Do(ctx, f.session.Client, localapi.In[remote.Skipping]{Args: remote.Skipping{Refused: f.refused}})
	f.refused = slices.DeleteFunc(slices.Clone(others), func(m remote.Surveyed) bool { return m.State != remote.NotServed })
	f.change(func() { f.others, f.surveyErr = others, err })
}

func (f *feed) followLog(ctx context.Context, log *audit.Reader) {
	err := log.Follow(ctx, func(e *audit.Entry) error {
		f.change(func() { f.tally.add(&e.Record) })
		return nil
	}, func() error {
		f.change(func() { f.logErr = nil })
		return nil
	})
	f.change(func() { f.logErr = err })
}

func (f *feed) snapshot() snapshot {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := snapshot{listed: f.local != nil, denials: slices.Clone(f.tally.denials)}
	note := func(what string, err error) {
		if err != nil {
			s.notes = append(s.notes, what+": "+err.Error())
		}
	}
	note("this list may be out of date", f.listErr)
	note("cannot ask other machines", f.surveyErr)
	note("cannot follow the log", f.logErr)
	var ended []row
	s.rows = make([]row, 0, len(f.local))
	add := func(r row) {
		if r.ended() {
			ended = append(ended, r)
		} else {
			s.rows = append(s.rows, r)
		}
	}
	for _, a := range f.local {
		add(row{Agent: a, traffic: f.tally.traffic[a.ID]})
	}
	for _, m := range f.others {
		for _, a := range m.Agents {
			add(row{Agent: a, workspace: m.Workspace})
		}
		switch m.State {
		case remote.Offline:
			s.notes = append(s.notes, m.Machine+" is offline")
		case remote.NotServed:
			s.notes = append(s.notes, m.Machine+" serves you no agents")
		case remote.Silent:
			s.notes = append(s.notes, m.Machine+" is left out: "+m.Error)
		case remote.Answered:
		}
	}
	s.rows = append(s.rows, ended...)
	s.questions = slices.SortedFunc(maps.Values(f.questions), func(a, b agent.Question) int {
		return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.ID, b.ID))
	})
	return s
}

package daemon

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"sandboxd/internal/agent"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
	"sandboxd/internal/news"
	"sandboxd/internal/serving"
	"sandboxd/internal/uplink"
)

const (
	reportPause = 200 * time.Millisecond // between reports, after a few
	// rescanPause is how soon a report tells of a foreground run, which starts without the daemon.
	rescanPause = 2 * time.Second
)

// report is an uplink.Reporter. It sends nothing that the owner has not opened to the console.
func (c *console) report(ctx context.Context, w *uplink.Workspace, send func(hubapi.Report) error) error {
	var waiting questions
	defer waiting.follow(ctx, c.daemon, false)
	var last *hubapi.Report
	for pace := rate.NewLimiter(rate.Every(reportPause), 4); pace.Wait(ctx) == nil; {
		reloaded, asked, changed := c.machine.Reloaded(), waiting.changed.Next(), c.agents.statuses.changed.Next()
		withheld := func(kind serving.Kind) *hubapi.Error { return uplink.ForConsole(c.host.Withholds(w, kind)) }
		r := hubapi.Report{Withheld: hubapi.Withheld{Agents: withheld(serving.Agents), Log: withheld(serving.Log), Questions: withheld(serving.Questions)}}
		v := c.host.Visitor(w, uplink.Console(hubapi.Person{}))
		waiting.follow(ctx, c.daemon, r.Withheld.Questions == nil)
		r.Questions = waiting.knownTo(v)
		var rescan <-chan time.Time
		if r.Withheld.Agents == nil {
			list, err := c.agents.List(ctx, localapi.Caller{Visitor: v}, localapi.Nothing{})
			r.Agents, r.Withheld.Agents, rescan = brief(list), uplink.ForConsole(err), time.After(rescanPause)
		} else {
			changed = nil
		}
		if ctx.Err() == nil && !reflect.DeepEqual(last, &r) {
			if err := send(r); err != nil {
				return err
			}
			last = &r
		}
		select {
		case <-reloaded:
		case <-asked:
		case <-changed:
		case <-rescan:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func brief(list []localapi.Agent) (agents []hubapi.Agent) {
	for _, a := range list {
		agents = append(agents, a.Brief())
	}
	return agents
}

// questions are those that wait, while they are followed.
type questions struct {
	changed news.Bell
	stop    func() // ends the following and waits for it; nil while there is none

	mu      sync.Mutex
	waiting map[string]agent.Question // by id
}

// follow starts or stops following.
func (q *questions) follow(ctx context.Context, d *daemon, wanted bool) {
	if wanted == (q.stop != nil) {
		return
	}
	if !wanted {
		q.stop()
		q.stop, q.waiting = nil, nil
		return
	}
	var following sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	q.waiting = map[string]agent.Question{}
	q.stop = func() {
		cancel()
		following.Wait()
	}
	following.Go(func() {
		err := agent.FollowQuestions(ctx, d.Dirs, func(one agent.Question, waiting bool) {
			q.mu.Lock()
			defer q.mu.Unlock()
			if q.waiting[one.ID] = one; !waiting {
				delete(q.waiting, one.ID)
			}
			q.changed.Ring()
		})
		if ctx.Err() == nil {
			d.log.Error("cannot follow the questions for the console", "error", err)
		}
	})
}

// knownTo returns the most urgent first.
func (q *questions) knownTo(v *localapi.Visitor) (list []hubapi.Question) {
	q.mu.Lock()
	defer q.mu.Unlock()
	urgent := func(a, b agent.Question) int { return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.ID, b.ID)) }
	for _, one := range slices.SortedFunc(maps.Values(q.waiting), urgent) {
		if one.KnownTo(v) {
			list = append(list, hubapi.Question{ID: one.ID, Agent: one.Agent, AgentID: one.AgentID, Rule: one.Rule, Targets: one.Targets, Expires: one.Expires})
		}
	}
	return list
}

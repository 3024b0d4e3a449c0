package daemon

import (
	"context"
	"slices"
	"strings"
	"time"

	"sandboxd/internal/agent"
	"sandboxd/internal/audit"
	"sandboxd/internal/localapi"
	"sandboxd/internal/remote"
	"sandboxd/internal/serving"
	"sandboxd/internal/uplink"
)

// indexPause is how far the log's index may lag before a query brings it up to date.
const indexPause = 10 * time.Second

// console serves what the owner has opened to the hub's console, besides agents.
type console struct {
	*daemon
	host  *remote.Host
	index *audit.Index
}

func (d *daemon) consolePart() (part, error) {
	c := &console{daemon: d, host: d.host, index: audit.NewIndex(d.Dirs.Log())}
	d.host.HandleAPI(serving.Log, []localapi.Route{localapi.QueryLog.Route(c.query)}, nil)
	d.host.HandleAPI(serving.Questions, []localapi.Route{localapi.AnswerQuestion.Route(c.answer)}, d.visitorsJournal)
	d.machine.ReportWith(c.report)
	return part{name: "console", run: c.keepIndex}, nil
}

// keepIndex spends nothing unless the log is open to a console.
func (c *console) keepIndex(ctx context.Context) error {
	for ctx.Err() == nil {
		reloaded := c.machine.Reloaded()
		var again <-chan time.Time
		if slices.ContainsFunc(c.machine.Workspaces(), func(w *uplink.Workspace) bool { return c.host.Withholds(w, serving.Log) == nil }) {
			_ = c.index.Update(ctx) // the next query meets the same failure, and reports it
			again = time.After(indexPause)
		} else {
			c.index.Forget()
		}
		select {
		case <-reloaded:
		case <-again:
		case <-ctx.Done():
		}
	}
	return nil
}

func (c *console) query(ctx context.Context, _ localapi.Caller, q audit.Query) (audit.Page, error) {
	if err := q.Check(); err != nil {
		return audit.Page{}, localapi.Coded(localapi.Invalid, err)
	}
	return c.index.Query(ctx, q)
}

func (c *console) answer(ctx context.Context, caller localapi.Caller, a localapi.Answer) (none localapi.Nothing, err error) {
	v := caller.Visitor
	if v.ReadOnly {
		return none, localapi.Errorf(localapi.Denied, "a viewer may not answer questions").WithHint("ask an admin for another role")
	}
	all, _, err := agent.Questions(ctx, c.Dirs)
	if err != nil {
		return none, err
	}
	i := slices.IndexFunc(all, func(q agent.Question) bool { return strings.EqualFold(q.ID, a.ID) && q.KnownTo(v) })
	if i < 0 {
		return none, localapi.Errorf(localapi.NotFound, "no question %.80q is waiting", a.ID).WithHint("it has been answered, or has timed out")
	}
	span, verb := agent.Once, "rejected"
	if a.ForRun {
		span = agent.ThisRun
	}
	if a.Approve {
		verb = "approved"
	}
	v.About(verb + " " + all[i].Rule + " for " + all[i].Agent + " (" + string(span) + ")")
	_, err = agent.Answer(ctx, c.Dirs, all[i].ID, a.Approve, span)
	return none, err
}

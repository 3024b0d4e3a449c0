package top

import (
	"context"
	"fmt"
	"io"

	"sandboxd/internal/agent"
	"sandboxd/internal/daemon"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
	"sandboxd/internal/remote"
	"sandboxd/internal/term"
)

type verb string

const (
	quit    verb = "quit"
	attach  verb = "attach"
	stop    verb = "stop"
	approve verb = "approve"
	reject  verb = "reject"
)

// order is something to do. It holds its own copy of what it is about, and names that by id.
type order struct {
	verb     verb
	row      row            // to attach or stop
	question agent.Question // to approve or reject
	span     agent.Span
}

func (d Dashboard) sessionOf(r row, purpose verb) daemon.Session {
	if r.Machine == "" {
		return d.Session
	}
	call := remote.Call{Machine: r.Machine, Workspace: r.workspace, Purpose: string(purpose) + " " + r.Name}
	return daemon.Session{Client: remote.AgentsClient(d.Session.Client, call), Machine: r.Machine}
}

func (d Dashboard) carryOut(ctx context.Context, o order) outcome {
	if o.verb == stop {
		_, err := localapi.StopAgent.Do(ctx, d.sessionOf(o.row, stop).Client, localapi.Stop{Target: o.row.ID})
		return outcome{"stopped " + o.row.title(), err}
	}
	a, err := agent.Answer(ctx, d.Dirs, o.question.ID, o.verb == approve, o.span)
	done := "rejected"
	if a.Approved {
		done = "approved"
	}
	text := fmt.Sprintf("%s %s for %s", done, a.Rule, a.Agent)
	for _, reach := range a.Reached {
		if reach.State != agent.Applied {
			text = fmt.Sprintf("%s: %s", reach.State, text)
		}
	}
	return outcome{text, err}
}

func (d Dashboard) attach(ctx context.Context, r row) outcome {
	s, readOnly := d.sessionOf(r, attach), r.Access == hubapi.MayWatch
	end, err := term.Attachment{
		Dial: func(ctx context.Context) (io.ReadWriteCloser, error) { return s.Attach(ctx, r.ID, readOnly) },
		In:   d.In, Out: d.Out, ReadOnly: readOnly,
	}.Run(ctx)
	text := "detached from " + r.title()
	if end.Exited {
		text = fmt.Sprintf("%s has exited with status %d", r.title(), end.Status)
	}
	if end.Dropped {
		text += "; it did not take all that was typed"
	}
	return outcome{text, err}
}

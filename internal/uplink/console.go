package uplink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"sandboxd/internal/hint"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/printable"
	"sandboxd/relay"
)

// ProbeKind is the kind that the console asks for with a [ProbeRequest], and that is answered with a [Probe].
const ProbeKind = string(kindProbe)

// ProbeRequest names a service.
type ProbeRequest = serviceRequest

// Console returns the hub as a caller for a person. It has no key, so no list of machines admits it.
func Console(p hubapi.Person) Caller {
	p.Name = fmt.Sprintf("%.120s", printable.Line(p.Name))
	return Caller{Machine: Peer{ID: "console", Name: "(console)"}, Person: &p}
}

// OpenToConsole lets the hub itself make requests of the kind, whose handler
// must then look at Caller.Person. It must come before m runs.
func (k Kind[T]) OpenToConsole(m *Machine) { m.forConsole = append(m.forConsole, string(k)) }

// A Reporter sends what the console may know of a workspace, and again at each change, until ctx ends.
type Reporter func(ctx context.Context, w *Workspace, send func(hubapi.Report) error) error

// ReportWith must come before m runs.
func (m *Machine) ReportWith(r Reporter) { m.reporter = r }

func (w *Workspace) report(ctx context.Context, up *hubapi.Uplink) {
	if w.machine.reporter == nil {
		return
	}
	s, err := up.OpenReports()
	if err != nil {
		return // the uplink has ended
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { s.Close() })()
	err = w.machine.reporter(ctx, w, func(r hubapi.Report) error {
		for r.Questions = r.Questions[:min(len(r.Questions), hubapi.MaxReported)]; ; {
			data, err := hubapi.Encode(r)
			if err != nil {
				return err
			}
			if len(data) <= hubapi.MaxReport && len(r.Agents) <= hubapi.MaxReported {
				_, err = s.Write(data)
				return err
			}
			oldest := max((len(r.Agents)+9)/10, len(r.Agents)-hubapi.MaxReported)
			r.Agents, r.Omitted = r.Agents[oldest:], r.Omitted+oldest
			if len(data) > hubapi.MaxReport {
				r.Questions = r.Questions[:len(r.Questions)*9/10]
			}
		}
	})
	if ctx.Err() == nil && !errors.Is(err, relay.ErrLinkDown) {
		w.log.Warn("the console is no longer told of agents", "error", err)
	}
}

// answerConsole takes a stream from the hub itself.
func (w *Workspace) answerConsole(ctx context.Context, s *relay.Stream) {
	defer s.Close()
	_ = s.SetReadDeadline(time.Now().Add(hubPatience)) // these fail only if the reads do
	visit, err := hubapi.Read[hubapi.Visit](s, hubapi.MaxRequest)
	_ = s.SetReadDeadline(time.Time{})
	accepted := false
	if err == nil {
		err = w.dispatch(ctx, &Call{Caller: Console(visit.Person), Workspace: w, accept: func() (net.Conn, error) {
			accepted = true
			return s, hubapi.Write(s, hubapi.Reply{})
		}}, request{Kind: visit.Kind, Body: visit.Body})
	}
	if err != nil && !accepted {
		_ = hubapi.Write(s, hubapi.Reply{Error: ForConsole(err)}) // an error means that the hub has gone
	}
}

// ForConsole returns an error as the hub is told of it, or nil.
func ForConsole(err error) *hubapi.Error {
	if err == nil {
		return nil
	}
	code := hubapi.CodeInvalid
	if errors.Is(err, fs.ErrPermission) {
		code = hubapi.CodeDenied
	}
	return hubapi.Errorf(code, hint.Of(err), "%.1000s", err.Error())
}

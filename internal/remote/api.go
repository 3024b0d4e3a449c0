package remote

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"reflect"
	"sync"

	"sandboxd/internal/audit"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
	"sandboxd/internal/localsock"
	"sandboxd/internal/project"
	"sandboxd/internal/serving"
	"sandboxd/internal/uplink"
)

// HandleAPI serves a kind whose connections each carry one request of the local
// API, from a machine or the console.
func (h *Host) HandleAPI(kind serving.Kind, routes []localapi.Route, journal *localapi.Journal) {
	for i := range routes {
		routes[i] = routes[i].ForAgents()
	}
	requestOf(kind).OpenToConsole(h.machine)
	h.Handle(kind, func(v *Visit, conn net.Conn) error {
		var watching sync.WaitGroup
		defer watching.Wait()
		ctx, cancel := context.WithCancel(v.ctx)
		defer cancel()
		reloaded := h.machine.Reloaded()
		visitor := h.Visitor(v.workspace, v.Caller)
		if visitor.Root != v.Root && v.Root != "" {
			return ErrWithdrawn
		}
		watching.Go(func() { // a caller that is cut off tries again, and is judged afresh
			for reflect.DeepEqual(visitor, h.Visitor(v.workspace, v.Caller)) {
				select {
				case <-reloaded:
					reloaded = h.machine.Reloaded()
				case <-ctx.Done():
					return
				}
			}
			v.cancel(ErrWithdrawn)
		})

		answered, done := context.WithCancel(context.Background())
		defer done()
		subject, caller := "", *visitor
		caller.Subject, caller.Bounds = &subject, localapi.Bounds(v.request.Bounds)
		caller.Place = func(id string, r localapi.Create) (project.Source, string, error) {
			context.AfterFunc(answered, h.created.Ring)
			return v.placeAgent(id, r, visitor.Offer)
		}
		server := localapi.Server{Routes: routes, Journal: journal, Served: func(name string, err error) { v.served(name+subject, err) }}
		serveOne(ctx, conn, server.Handler(func(*http.Request) localapi.Caller { return localapi.Caller{Visitor: &caller} }))
		return context.Cause(v.ctx)
	})
}

// Visitor returns a caller's terms as they stand, but not whether it is served.
func (h *Host) Visitor(w *uplink.Workspace, c uplink.Caller) *localapi.Visitor {
	m, all := w.Membership(), h.machine.Workspaces()
	v := &localapi.Visitor{
		Identity:  localapi.Identity{Workspace: w.Name, Machine: c.Machine.ID, Agent: agentID(c.Agent), Title: c.String()},
		InDefault: len(all) > 0 && all[0] == w, Root: m.Root,
		Offer: m.Serving.Widest, Widest: m.Serving.Widest.Marks(), Shared: m.Serving.Shared,
	}
	if p := c.Person; p != nil {
		v.Person, v.ReadOnly = p.ID, p.Viewer
	}
	return v
}

// Withholds says why the console would not be served a kind, if it would not.
func (h *Host) Withholds(w *uplink.Workspace, kind serving.Kind) error {
	_, _, err := (&Visit{Caller: uplink.Console(hubapi.Person{}), host: h, workspace: w, kind: kind}).decide()
	return err
}

// agentID is empty only for an owner.
func agentID(a uplink.Agent) string {
	if a.ID == "" {
		return a.Title()
	}
	return a.ID
}

// served logs what was really asked, since the purpose is only the caller's word.
func (v *Visit) served(request string, err error) {
	if v.Describe(request); err == nil {
		return
	}
	v.Describe(request + ": " + err.Error())
	if errors.Is(err, fs.ErrPermission) {
		r := v.entry.record
		r.Conn, r.Verdict, r.Reason = 0, audit.Deny, "not-offered"
		_ = v.entry.write(r) // the log keeps the count, to write when it can
	}
}

// serveOne returns once the request on conn has been answered.
func serveOne(ctx context.Context, conn net.Conn, handler http.Handler) {
	var answering sync.Mutex
	l := &oneConn{addr: conn.LocalAddr(), conns: make(chan net.Conn, 1)}
	l.conns <- lent{conn, sync.OnceFunc(func() { close(l.conns) })}
	localsock.Serve(ctx, l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering.Lock()
		defer answering.Unlock()
		handler.ServeHTTP(w, r)
	}))
	answering.Lock() // the server does not wait for a tunnel's handler
	defer answering.Unlock()
}

// oneConn is a listener that ends when its only connection does.
type oneConn struct {
	addr  net.Addr
	conns chan net.Conn // closed by that connection
}

func (l *oneConn) Addr() net.Addr { return l.addr }
func (l *oneConn) Close() error   { return nil }

func (l *oneConn) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

type lent struct {
	net.Conn
	closed func()
}

func (c lent) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

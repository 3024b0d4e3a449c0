package uplink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"
	"syscall"

	"sandboxd/internal/handoff"
	"sandboxd/internal/hint"
	"sandboxd/internal/hubapi"
	"sandboxd/relay"
)

// Agent is whom a machine acts for. The zero Agent is the machine's owner.
type Agent = handoff.Agent

// Caller is who makes a request. The machine has proved its key, and the agent is its word.
type Caller struct {
	Machine Peer
	Agent   Agent
	Local   bool // the machine is this one
	// Person is set if the caller is the hub itself, and no machine: see [Console].
	Person *hubapi.Person
}

// String returns AGENT@MACHINE. No agent can have the owner's name.
func (c Caller) String() string {
	if c.Person != nil {
		return c.Person.Name + " " + c.Machine.Name
	}
	return cmp.Or(c.Agent.Title(), c.Agent.ID, "(owner)") + "@" + c.Machine.Name
}

// request is what one machine sends another. Unknown fields are ignored.
type request struct {
	Kind  string          `json:"kind"`
	Agent Agent           `json:"agent,omitzero"`
	Body  json.RawMessage `json:"body"`
}

// A Kind is the name of a request for a connection, whose body is a T.
type Kind[T any] string

// Call is a request that is being answered.
type Call struct {
	Caller
	Workspace *Workspace
	accept    func() (net.Conn, error)
}

// Accept lets the caller's Dial succeed. The connection has a half-close and an
// abort (see package duplex). The handler must end it before it returns.
func (c *Call) Accept() (net.Conn, error) { return c.accept() }

type handler func(context.Context, *Call, json.RawMessage) error

// Handle says how m answers the kind, and must come before m runs. An error
// before Accept is the caller's to read, with its hint, and still matches
// fs.ErrPermission or syscall.ECONNREFUSED there. ctx ends when the machine
// leaves the workspace, or the stream to the caller breaks.
func (k Kind[T]) Handle(m *Machine, serve func(ctx context.Context, call *Call, body T) error) {
	m.handlers[string(k)] = func(ctx context.Context, call *Call, raw json.RawMessage) error {
		var body T
		if err := json.Unmarshal(raw, &body); err != nil {
			return errVersion("cannot read this " + string(k) + " request")
		}
		return serve(ctx, call, body)
	}
}

func errVersion(what string) error {
	return hint.Wrap(errors.New("the other machine "+what), "run the same release of sandboxd on both")
}

// Dial makes the request of the machine with an id or a name, or of "self", and
// returns once its handler has accepted. ctx limits the wait, and not the
// connection. A request of this machine never goes through the hub.
func (k Kind[T]) Dial(ctx context.Context, w *Workspace, by Agent, machine string, body T) (net.Conn, error) {
	to, err := w.Find(machine)
	if err != nil {
		return nil, err
	}
	r := request{Kind: string(k), Agent: by}
	if r.Body, err = json.Marshal(body); err != nil {
		return nil, err
	}
	if to.ID == w.ID {
		return w.dialSelf(ctx, r)
	}
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if _, err := w.uplink(); err != nil {
		return nil, err
	}
	conn, err := w.peers.Dial(ctx, to.ID, data)
	if err != nil {
		return nil, explain(to, err)
	}
	return conn, nil
}

// answer takes another machine's request.
func (w *Workspace) answer(ctx context.Context, incoming *relay.Request) {
	m, _ := w.Snapshot().Machine(incoming.Peer)
	call := &Call{Caller: Caller{Machine: Peer{incoming.Peer, m.Name, incoming.Key}}, Workspace: w, accept: func() (net.Conn, error) {
		conn, err := incoming.Accept()
		if err != nil {
			return nil, err
		}
		return conn, nil
	}}
	var r request
	var err error
	if json.Unmarshal(incoming.Body, &r) != nil {
		err = errVersion("cannot read the request")
	} else {
		err = w.dispatch(ctx, call, r)
	}
	if err != nil {
		incoming.Refuse(reasonOf(err), refusalMark+err.Error()+adviceMark+hint.Of(err))
	}
}

func (w *Workspace) dispatch(ctx context.Context, call *Call, r request) error {
	serve := w.machine.handlers[r.Kind]
	if serve == nil || call.Person != nil && !slices.Contains(w.machine.forConsole, r.Kind) {
		return errVersion(fmt.Sprintf("does not know the request %.40q", r.Kind))
	}
	if err := cmp.Or(hubapi.CheckAgent(r.Agent.ID), hubapi.CheckAgent(r.Agent.Name), hubapi.CheckAgent(r.Agent.Founder)); err != nil {
		return err
	}
	call.Agent = r.Agent
	return serve(ctx, call, r.Body)
}

func (w *Workspace) dialSelf(ctx context.Context, r request) (net.Conn, error) {
	accepted, failed := make(chan net.Conn), make(chan error, 1)
	life, end := context.WithCancel(w.life)
	call := &Call{Caller: w.caller(r.Agent), Workspace: w, accept: func() (net.Conn, error) {
		theirs, ours, err := w.machine.pairs.Make(life)
		if err != nil {
			return nil, err
		}
		select {
		case accepted <- handoff.Carry(theirs, nil):
			conn := handoff.Carry(ours, nil)
			context.AfterFunc(life, func() { _ = conn.Abort() }) // fails only if it has ended
			return conn, nil
		case <-life.Done():
			return nil, errors.Join(life.Err(), theirs.Close(), ours.Close())
		}
	}}
	started := w.calls.start(func() {
		defer end()
		failed <- cmp.Or(w.dispatch(life, call, r), fs.ErrPermission)
	})
	if !started {
		end()
		return nil, net.ErrClosed
	}
	select {
	case conn := <-accepted:
		return conn, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		end()
		return nil, ctx.Err()
	}
}

func (w *Workspace) caller(by Agent) Caller { return Caller{Machine: w.Self(), Agent: by, Local: true} }

// A handler's refusal is refusalMark, its cause, adviceMark and its hint. One
// without the first mark is the hub's or the relay's own.
const (
	refusalMark = "no: "
	adviceMark  = " | hint: "
)

// refusal is a request that failed, for a reason that errors.Is can ask about.
type refusal struct {
	reason       relay.Reason
	text, advice string
}

func (r refusal) Error() string        { return r.text }
func (r refusal) Hint() string         { return r.advice }
func (r refusal) Is(target error) bool { return (&relay.Refusal{Reason: r.reason}).Is(target) }

// Deny returns an error that matches fs.ErrPermission.
func Deny(advice, format string, args ...any) error {
	return refusal{relay.Denied, fmt.Sprintf(format, args...), advice}
}

func reasonOf(err error) relay.Reason {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return relay.Denied
	case errors.Is(err, syscall.ECONNREFUSED):
		return relay.Refused
	}
	return relay.Unreachable
}

func explain(to Peer, err error) error {
	r, refused := errors.AsType[*relay.Refusal](err)
	switch code := hubapi.CodeOf(err); {
	case code == CodeKeyChanged:
		return refusal{relay.Denied, err.Error(), hint.Of(err)}
	case code != "" || errors.Is(err, context.Canceled):
		return err
	case !refused:
		return hubapi.Errorf(hubapi.CodeUnavailable, "try again", "cannot reach the machine %s: %v", to.Name, err)
	}
	if said, ok := strings.CutPrefix(r.Text, refusalMark); ok {
		text, advice, _ := strings.Cut(said, strings.TrimRight(adviceMark, " "))
		return refusal{r.Reason, text, strings.TrimSpace(advice)}
	}
	if r.Reason == relay.Denied {
		return Deny("see 'sandboxd machine list' there; if this machine's key has changed, 'sandboxd machine trust' accepts it",
			"%s refuses this machine: %s", to.Name, r.Text)
	}
	return hubapi.Errorf(hubapi.CodeUnavailable, "check that its daemon is running, with 'sandboxd daemon status' there",
		"cannot reach the machine %s: %s", to.Name, r.Text)
}

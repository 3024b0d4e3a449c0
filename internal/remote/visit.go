package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"

	"sandboxd/internal/audit"
	"sandboxd/internal/duplex"
	"sandboxd/internal/handoff"
	"sandboxd/internal/hint"
	"sandboxd/internal/layout"
	"sandboxd/internal/serving"
	"sandboxd/internal/uplink"
)

// maxVisits is how many visits one machine may have at once, those within an SSH connection included.
const maxVisits = 512

// A Visit is a caller's use of something that this machine serves.
type Visit struct {
	Caller uplink.Caller
	serving.Terms

	host      *Host
	workspace *uplink.Workspace
	request   request
	kind      serving.Kind
	// carrier marks OpenSSH's connection, which may carry shells or files, and is
	// admitted for either.
	carrier bool
	quiet   bool           // only a refusal is logged
	widest  serving.Policy // what its flags were checked against
	entry   *entry

	ctx    context.Context
	cancel context.CancelCauseFunc
}

// Handle serves a kind, and must come before the machine runs. serve gets
// callers that were admitted and logged. conn is aborted when the visit's
// context ends or serve fails, and otherwise closed when serve returns.
func (h *Host) Handle(kind serving.Kind, serve func(v *Visit, conn net.Conn) error) {
	requestOf(kind).Handle(h.machine, func(ctx context.Context, call *uplink.Call, r request) error {
		v := &Visit{Caller: call.Caller, host: h, workspace: call.Workspace, request: r, kind: kind}
		v.carrier, v.quiet = kind == serving.SSH && r.OpenSSH, kind == serving.SSH || h.readers.has(v)
		if err := v.begin(ctx, r.Purpose); err != nil {
			return err
		}
		h.readers.add(v)
		accepted, err := call.Accept()
		if err != nil {
			v.End(0, 0, err)
			return err
		}
		totals := make(chan handoff.Total, 1)
		conn := handoff.Carry(accepted, func(t handoff.Total) { totals <- t })
		forget := context.AfterFunc(v.ctx, func() { _ = conn.Abort() }) // these fail only if it has ended
		if err = serve(v, conn); !forget() || err != nil {
			_ = duplex.Abort(conn)
		}
		conn.Close()
		t := <-totals
		v.End(t.Read, t.Written, cmp.Or(err, cutIf(t.Aborted)))
		return nil
	})
}

// Begin admits and logs a visit within this one, which must be ended with End.
func (v *Visit) Begin(kind serving.Kind, purpose string) (*Visit, error) {
	inner := v.within(kind)
	return inner, inner.begin(v.ctx, purpose)
}

// Hold is Begin without a record, for something that several visits share.
func (v *Visit) Hold(kind serving.Kind) (*Visit, error) {
	inner := v.within(kind)
	inner.quiet = true
	return inner, inner.begin(v.ctx, "")
}

func (v *Visit) within(kind serving.Kind) *Visit {
	return &Visit{Caller: v.Caller, host: v.host, workspace: v.workspace, request: v.request, kind: kind}
}

func (v *Visit) begin(ctx context.Context, purpose string) error {
	v.entry = v.host.newEntry(func(r audit.Record) error { return v.workspace.Log(v.Caller, r) }, v.workspace.Self().Name, v.kind, purpose)
	v.ctx, v.cancel = context.WithCancelCause(ctx)
	err := v.admit()
	if err == nil && !v.carrier && v.Root != "" { // the console's own kinds have none
		err = v.checkRoot()
	}
	reason := "failed"
	if refusal, ok := errors.AsType[*serving.Refusal](err); ok {
		reason, v.entry.record.Command = refusal.Reason, refusal.Command
	}
	switch {
	case err != nil:
		err = v.entry.deny(reason, err)
	case v.quiet:
	case v.Unsandboxed && v.kind == serving.SSH:
		v.entry.record.Detail += " (not sandboxed)"
		err = v.entry.allow("served-unsandboxed")
	default:
		err = v.entry.allow("served")
	}
	if err != nil {
		v.leave()
	}
	return err
}

// admit decides under the lock, so that review misses no visit.
func (v *Visit) admit() (err error) {
	h := v.host
	h.mu.Lock()
	defer h.mu.Unlock()
	if v.Terms, v.widest, err = v.decide(); err != nil {
		return err
	}
	others := 0
	for other := range h.visits {
		if other.Caller.Machine.ID == v.Caller.Machine.ID {
			others++
		}
	}
	if others >= maxVisits {
		return hint.Wrap(fmt.Errorf("%s has %d shells, transfers and connections open on %s, which is its limit",
			v.Caller.Machine.Name, maxVisits, v.workspace.Self().Name), "close some")
	}
	h.visits[v] = struct{}{}
	return nil
}

func (v *Visit) place(m uplink.Membership) serving.Place {
	at := serving.Place{Machine: v.workspace.Self().Name, Root: m.Root}
	if len(v.host.machine.Workspaces()) > 1 {
		at.Workspace = m.Name
	}
	return at
}

func (v *Visit) decide() (terms serving.Terms, widest serving.Policy, err error) {
	m, from := v.workspace.Membership(), v.Caller.Machine
	caller := serving.Caller{ID: from.ID, Name: from.Name, Key: from.Key, Agent: !v.Caller.Agent.Owner(), Console: v.Caller.Person != nil}
	terms, err = m.Serving.Decide(v.place(m), v.kind, caller)
	if v.carrier {
		if _, noFiles := m.Serving.Decide(v.place(m), serving.Files, caller); err == nil || noFiles == nil {
			return serving.Terms{Root: m.Root}, widest, nil
		}
	}
	if len(v.request.Flags) > 0 {
		widest = m.Serving.Widest
	}
	return terms, widest, err
}

// checkRoot is repeated for each visit, since folders move and links appear.
func (v *Visit) checkRoot() error {
	root, err := layout.Root(v.host.dirs, v.Root)
	if err == nil && root != v.Root {
		err = fmt.Errorf("the workspace root %s has become a link", v.Root)
	}
	if err != nil {
		return v.place(v.workspace.Membership()).Refuse("bad-root", "root DIR", "%v", err)
	}
	return nil
}

// OpenSSH reports whether the client is a stock one.
func (v *Visit) OpenSSH() bool { return v.request.OpenSSH }

// Context ends when the caller goes or the owner withdraws the visit's terms.
func (v *Visit) Context() context.Context { return v.ctx }

// End logs how many bytes the caller sent and received, and any failure.
func (v *Visit) End(sent, received int64, err error) {
	if cause := context.Cause(v.ctx); err != nil && errors.Is(cause, ErrWithdrawn) {
		err = cause
	}
	if !v.quiet {
		v.entry.end(sent, received, err)
	}
	v.leave()
}

func (v *Visit) leave() {
	v.cancel(nil)
	v.host.mu.Lock()
	defer v.host.mu.Unlock()
	delete(v.host.visits, v)
}

// ErrWithdrawn is the cause of a visit's context when the settings ended it.
var ErrWithdrawn = errors.New("the machine's owner has changed what it serves")

// review ends the visits that would not now be admitted on the same terms.
func (h *Host) review() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for v := range h.visits {
		if terms, widest, err := v.decide(); err != nil || terms != v.Terms || !reflect.DeepEqual(widest, v.widest) {
			v.cancel(ErrWithdrawn)
		}
	}
}

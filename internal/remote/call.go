package remote

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"
	"time"

	"sandboxd/internal/agent"
	"sandboxd/internal/audit"
	"sandboxd/internal/duplex"
	"sandboxd/internal/frame"
	"sandboxd/internal/handoff"
	"sandboxd/internal/localapi"
	"sandboxd/internal/printable"
	"sandboxd/internal/serving"
	"sandboxd/internal/uplink"
	"sandboxd/policy"
)

// answerPatience is how long a machine has to admit or refuse a call.
const answerPatience = 30 * time.Second

// Open answers a Stream.
func (h *Host) Open(ctx context.Context, c localapi.Caller, call Call) (net.Conn, error) {
	if !slices.Contains(serving.Kinds(), call.Kind) {
		return nil, localapi.Errorf(localapi.Invalid, "a machine cannot serve %.40q", call.Kind).WithHint("choose among ssh, files and agents")
	}
	var self agent.Entry
	var by uplink.Agent
	if !c.Owner {
		var err error
		if self, err = agent.Get(h.dirs, c.Agent); err != nil {
			return nil, err
		}
		own, err := self.Client().Member(ctx)
		if err != nil {
			return nil, err
		}
		if call.Workspace != "" && !strings.EqualFold(call.Workspace, own.Workspace) {
			return nil, localapi.Errorf(localapi.Denied, "this sandbox is in the workspace %s", own.Workspace).WithHint("leave --workspace out")
		}
		call.Workspace, by = own.Workspace, own.Agent
	}
	e := h.newEntry(h.logOf(self.Record).Write, call.Machine, call.Kind, call.Purpose)
	e.record.Agent = self.Name
	reason := "owner"
	w, to, err := h.find(ctx, call)
	if !c.Owner {
		if reason = "granted"; !granted(self.Record, call, w, to) {
			grant := "--grant " + printable.Word(policy.PowerSSH+":"+call.Machine)
			if call.Kind == serving.Agents {
				grant = "--grant " + policy.PowerAgents + " " + grant
			}
			return nil, e.deny("no-grant", localapi.Errorf(localapi.Denied, "this agent has no grant for %s on %.80s", call.Kind, call.Machine).
				WithHint("ask the owner to start it with %s", grant))
		}
	}
	if err != nil {
		return nil, err
	}
	e.record.Host = to.Name

	r, kept, stop := request{Purpose: call.Purpose, Flags: call.Flags, OpenSSH: call.OpenSSH}, context.Background(), func() {}
	if !c.Owner && call.Kind != serving.Files {
		if r.Bounds, kept, stop, err = watchBounds(self); err != nil {
			return nil, err
		}
	}
	conn, err := dial(ctx, w, by, to, call.Kind, r)
	if err == nil && !c.Owner && call.Kind == serving.Agents {
		err = h.leashes.hold(leash{Version: leashVersion, Workspace: w.Name, Agent: by, Machine: to.ID})
	}
	if err = e.outcome(reason, err); err != nil {
		if stop(); conn != nil {
			_ = duplex.Abort(conn) // nobody else has it, so this cannot fail
		}
		return nil, err
	}
	carried := handoff.Carry(conn, func(t handoff.Total) {
		cause := cutIf(t.Aborted)
		if errors.Is(context.Cause(kept), errTightened) {
			cause = errTightened
		}
		e.end(t.Written, t.Read, cause)
		stop()
	})
	context.AfterFunc(kept, func() { _ = carried.Abort() }) // fails only if it has ended
	return carried, nil
}

func dial(ctx context.Context, w *uplink.Workspace, by uplink.Agent, to uplink.Peer, kind serving.Kind, r request) (net.Conn, error) {
	dialling, cancel := context.WithTimeoutCause(ctx, answerPatience,
		localapi.Errorf(localapi.Unavailable, "the machine %s does not answer", to.Name).WithHint("see 'sandboxd daemon status' there"))
	defer cancel()
	conn, err := requestOf(kind).Dial(dialling, w, by, to.ID, r)
	if err != nil && dialling.Err() != nil {
		err = context.Cause(dialling)
	}
	return conn, err
}

// outcome logs how a call went. One that cannot be logged fails.
func (e *entry) outcome(reason string, err error) error {
	switch {
	case err == nil:
		return e.allow(reason)
	case errors.Is(err, fs.ErrPermission):
		return e.deny("refused", err)
	}
	e.record.Error = err.Error()
	_ = e.allow(reason) // nothing is let through either way
	return err
}

func cutIf(aborted bool) error {
	if aborted {
		return frame.ErrCut
	}
	return nil
}

// granted reports whether an agent may make a call, which found the machine to, or none.
func granted(self agent.Record, call Call, w *uplink.Workspace, to uplink.Peer) bool {
	return (call.Kind != serving.Agents || self.MayCreate() == nil) && slices.ContainsFunc(self.Grants, func(grant string) bool {
		target, ok := strings.CutPrefix(grant, policy.PowerSSH+":")
		if !ok || w == nil { // then it may hear why the machine that it names was not found
			return ok && strings.EqualFold(target, call.Machine)
		}
		named, err := w.Find(target)
		return err == nil && named.ID == to.ID
	})
}

// find looks in every workspace, unless the call names one.
func (h *Host) find(ctx context.Context, call Call) (*uplink.Workspace, uplink.Peer, error) {
	w, err := h.machine.Workspace(ctx, call.Workspace)
	if err != nil {
		return nil, uplink.Peer{}, err
	}
	to, err := w.Find(call.Machine)
	for _, other := range h.machine.Workspaces() {
		if call.Workspace != "" || other == w {
			continue
		}
		switch too, missing := other.Find(call.Machine); {
		case missing != nil:
		case err != nil:
			w, to, err = other, too, nil
		case !too.Key.Equal(to.Key):
			return nil, uplink.Peer{}, localapi.Errorf(localapi.Conflict, "the name %s is ambiguous: the workspaces %s and %s each have such a machine",
				to.Name, w.Name, other.Name).WithHint("choose with --workspace, or use an id: %s or %s", to.ID, too.ID)
		}
	}
	if err != nil {
		return nil, uplink.Peer{}, err
	}
	w, err = h.machine.Workspace(ctx, w.Name) // which waits for a first connection
	return w, to, err
}

// logOf returns the log of an agent's calls, or of the owner's. Each has files
// of its own, so that one's flood rotates away no other's records.
func (h *Host) logOf(self agent.Record) *audit.Log {
	h.mu.Lock()
	defer h.mu.Unlock()
	id, name := self.ID, self.Name
	if id == "" {
		id, name = "owner", "(owner)"
	}
	if h.logs[id] == nil {
		for old, log := range h.logs {
			if e, _ := agent.Get(h.dirs, old); !e.Alive && old != "owner" {
				log.Close()
				delete(h.logs, old)
			}
		}
		h.logs[id] = audit.New(h.dirs.Log(), id, name)
	}
	return h.logs[id]
}

package daemon

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"sandboxd/internal/localapi"
	"sandboxd/internal/remote"
	"sandboxd/internal/term"
	"sandboxd/internal/uplink"
)

// On returns the session with the agents of the call's machine. That is s itself
// if the call names none, or this one.
func (s Session) On(ctx context.Context, call remote.Call) (Session, error) {
	if call.Machine == "" || strings.EqualFold(call.Machine, "self") || call.Machine == "." {
		return s, nil
	}
	here, err := remote.IsSelf.Do(ctx, s.Client, localapi.In[localapi.Named]{Workspace: call.Workspace, Args: localapi.Named{Name: call.Machine}})
	if err != nil || here {
		return s, err
	}
	return Session{Client: remote.AgentsClient(s.Client, call), Machine: call.Machine}, nil
}

// isSelf leaves it to the call that follows to say what is wrong with a name.
func (d *daemon) isSelf(ctx context.Context, c localapi.Caller, in localapi.In[localapi.Named]) (bool, error) {
	var p uplink.Peer
	m, err := d.member(ctx, c, in.Workspace)
	if err == nil {
		p, err = m.Find(in.Args.Name)
	}
	return err == nil && p.ID == m.ID, nil
}

// Survey asks the other machines, unless the caller, who is among local, has no grant to.
func (s Session) Survey(ctx context.Context, local []localapi.Agent) ([]remote.Surveyed, error) {
	if slices.ContainsFunc(local, func(a localapi.Agent) bool { return a.Self && len(a.Grants) == 0 }) {
		return nil, nil
	}
	return remote.Survey.Do(ctx, s.Client, localapi.In[remote.Skipping]{})
}

// attachThere does not try again once the machine has said no.
func (s Session) attachThere(ctx context.Context, id string, readOnly bool) (io.ReadWriteCloser, error) {
	request := localapi.AttachAgent
	if readOnly {
		request = localapi.WatchAgent
	}
	conn, err := request.Open(ctx, s.Client, localapi.Target{Target: id})
	if err != nil && localapi.CodeOf(err) != localapi.Unavailable && ctx.Err() == nil {
		err = fmt.Errorf("%w: %w", term.ErrRefused, err)
	}
	return conn, err
}

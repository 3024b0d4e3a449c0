package daemon

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"sandboxd/internal/agent"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
	"sandboxd/internal/uplink"
)

// uplinkPart keeps the machine in its workspaces. Later parts can give
// d.machine handlers for their own kinds of request.
func (d *daemon) uplinkPart() (part, error) {
	sandboxes := &serviceHosts{dirs: d.Dirs, known: map[string]agent.Entry{}}
	d.machine = uplink.New(uplink.Config{Dirs: d.Dirs, Release: d.Version, Log: d.log, DialAgent: sandboxes.dial, PolicyChanged: d.reimpose})
	return part{
		name: "workspaces",
		run:  func(ctx context.Context) error { return d.machine.Run(ctx, d.socks) },
		status: func() string {
			now, cancel := context.WithCancel(context.Background())
			cancel()
			var lines []string
			for _, w := range d.machine.Workspaces() {
				lines = append(lines, w.Status(now).String())
			}
			return strings.Join(lines, "; ")
		},
		routes: append(d.serviceRoutes(),
			localapi.WorkspaceList.Route(d.listWorkspaces),
			localapi.WorkspaceLeave.Route(d.leaveWorkspace),
			localapi.ProxyURL.Route(inWorkspace(d, func(_ context.Context, m member, _ localapi.Nothing) (localapi.Proxy, error) {
				url, err := m.ProxyURL()
				return localapi.Proxy{URL: url}, err
			})),
			localapi.MachineList.Route(inWorkspace(d, func(_ context.Context, m member, _ localapi.Nothing) ([]uplink.MachineStatus, error) {
				return m.Machines(), nil
			})),
			localapi.MachineRename.Route(inWorkspace(d, func(ctx context.Context, m member, r hubapi.Rename) (uplink.Peer, error) {
				return m.RenameMachine(ctx, r.Machine, r.Name)
			})),
			localapi.MachineDelete.Route(inWorkspace(d, func(ctx context.Context, m member, n localapi.Named) (uplink.Peer, error) {
				return m.DeleteMachine(ctx, n.Name)
			})),
			localapi.MachineTrust.Route(inWorkspace(d, func(_ context.Context, m member, t localapi.Trust) (uplink.Peer, error) {
				return m.Trust(t.Machine, t.Fingerprint)
			})),
		),
	}, nil
}

func (d *daemon) listWorkspaces(ctx context.Context, _ localapi.Caller, _ localapi.Nothing) ([]uplink.Status, error) {
	err := d.machine.Reload()
	list := []uplink.Status{}
	for _, w := range d.machine.Workspaces() {
		list, err = append(list, w.Status(ctx)), nil // a workspace's status holds its own failure
	}
	return list, err
}

func (d *daemon) leaveWorkspace(ctx context.Context, _ localapi.Caller, in localapi.In[localapi.Leave]) (localapi.Nothing, error) {
	return localapi.Nothing{}, workspaceError(d.machine.Leave(ctx, in.Workspace, in.Args.Force))
}

// member is a caller in the workspace that its request concerns.
type member struct {
	*uplink.Workspace
	by    uplink.Agent
	entry agent.Entry // unless it is the owner
}

func (d *daemon) member(ctx context.Context, caller localapi.Caller, workspace string) (m member, err error) {
	if !caller.Owner {
		if m.entry, err = agent.Get(d.Dirs, caller.Agent); err != nil {
			return m, err
		}
		own, err := m.entry.Client().Member(ctx)
		if err != nil {
			return m, err
		}
		if workspace != "" && !strings.EqualFold(workspace, own.Workspace) {
			return m, uplink.Deny("leave --workspace out", "this sandbox is in the workspace %s", own.Workspace)
		}
		workspace, m.by = own.Workspace, own.Agent
	}
	m.Workspace, err = d.machine.Workspace(ctx, workspace)
	return m, err
}

// inWorkspace makes a route's handler of one that works in a workspace.
func inWorkspace[Args, Out any](d *daemon, answer func(context.Context, member, Args) (Out, error),
) func(context.Context, localapi.Caller, localapi.In[Args]) (Out, error) {
	return func(ctx context.Context, caller localapi.Caller, in localapi.In[Args]) (out Out, err error) {
		m, err := d.member(ctx, caller, in.Workspace)
		if err == nil {
			out, err = answer(ctx, m, in.Args)
		}
		return out, workspaceError(err)
	}
}

// workspaceError gives an error of package uplink the local API's code.
func workspaceError(err error) error {
	switch code := hubapi.CodeOf(err); {
	case errors.Is(err, fs.ErrPermission), code == uplink.CodeDenied, code == uplink.CodeKeyChanged:
		return localapi.Coded(localapi.Denied, err)
	case code == hubapi.CodeNotFound, errors.Is(err, uplink.ErrNotEnrolled):
		return localapi.Coded(localapi.NotFound, err)
	case code == hubapi.CodeInvalid:
		return localapi.Coded(localapi.Invalid, err)
	case code == hubapi.CodeTaken:
		return localapi.Coded(localapi.Conflict, err)
	case code == hubapi.CodeLimit:
		return localapi.Coded(localapi.OverLimit, err)
	case code == hubapi.CodeUnavailable, code == hubapi.CodeRateLimited:
		return localapi.Coded(localapi.Unavailable, err)
	}
	return err
}

func (d *daemon) reimpose(ctx context.Context) {
	reached, err := agent.Reimpose(ctx, d.Dirs)
	if err != nil && ctx.Err() == nil {
		d.log.Error("cannot give running sandboxes the workspace's policy", "error", err)
	}
	for _, r := range reached {
		if r.State != agent.Applied {
			d.log.Warn("a sandbox has not confirmed the workspace's policy", "agent", r.Name, "state", r.State, "why", r.Why)
		}
	}
}

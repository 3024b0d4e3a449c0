package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"sandboxd/internal/agent"
	"sandboxd/internal/daemon/process"
	"sandboxd/internal/hint"
	"sandboxd/internal/layout"
	"sandboxd/internal/localapi"
	"sandboxd/internal/sandbox"
	"sandboxd/internal/uplink"
)

// workspaceCommands are the commands of a machine that joins workspaces.
func workspaceCommands(out *output) []*cobra.Command {
	return []*cobra.Command{
		newConnect(out), newWorkspace(out), newMachine(out), newService(out), newVirtualHost(out),
		newProxyURL(out), newForward(out), newIdentity(out),
	}
}

// scope is the daemon, and the workspace that a command is about.
type scope struct {
	client    localapi.Client
	workspace string
}

// scoped gives a command --workspace, and a way to the daemon.
func scoped(cmd *cobra.Command, run func(ctx context.Context, s scope, args []string) error) *cobra.Command {
	var s scope
	cmd.Flags().StringVar(&s.workspace, "workspace", "", "the `name` of a workspace other than the default one")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if s.client = agent.Own().API(); !sandbox.Within() {
			c, err := daemonControl()
			if err != nil {
				return err
			}
			s.client = c.Client()
		}
		return run(cmd.Context(), s, args)
	}
	return cmd
}

// inScope makes a request about the workspace.
func inScope[Args, Out any](ctx context.Context, s scope,
	do func(context.Context, localapi.Client, localapi.In[Args]) (Out, error), args Args,
) (Out, error) {
	return do(ctx, s.client, localapi.In[Args]{Workspace: s.workspace, Args: args})
}

func newWorkspace(out *output) *cobra.Command {
	list := daemonCommand("list", "List this machine's workspaces, the default one first", func(ctx context.Context, c process.Control) error {
		all, err := localapi.WorkspaceList.Do(ctx, c.Client(), localapi.Nothing{})
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "HUB", "MACHINE", "STATUS"}}
		for _, w := range all {
			status := "connected"
			if !w.Connected {
				status = w.Error
			}
			rows = append(rows, []string{w.Name, w.Hub, w.MachineName, status})
		}
		return result(out, all, func() { out.table(rows) })
	})
	list.Example = "  sandboxd workspace list"
	return group("workspace", "Manage the workspaces that this machine has joined", list, newWorkspaceSet(out), newWorkspaceLeave(out))
}

func newWorkspaceSet(out *output) *cobra.Command {
	var root, via string
	var first bool
	cmd := &cobra.Command{
		Use: "set NAME", Short: "Change what 'connect' set", Example: "  sandboxd workspace set research --default", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := daemonControl()
			if err != nil {
				return err
			}
			var proxy uplink.Via
			if via != "" {
				if proxy, err = uplink.FindVia(c.Dirs, via, ""); err != nil {
					return err
				}
			}
			if root != "" {
				if root, err = layout.Root(c.Dirs, root); err != nil {
					return err
				}
			}
			m, err := uplink.Amend(c.Dirs, args[0], first, func(m *uplink.Membership) { m.Root, m.Via = cmp.Or(root, m.Root), cmp.Or(proxy, m.Via) })
			if err != nil {
				return err
			}
			status, err := reload(cmd.Context(), c.Running(), m)
			if err != nil {
				return err
			}
			return result(out, status, func() { out.printf("%s", status) })
		},
	}
	cmd.Flags().BoolVar(&first, "default", false, "make it the workspace of commands and new sandboxes that name none")
	cmd.Flags().StringVar(&root, "root", "", rootHelp)
	cmd.Flags().StringVar(&via, "via", "", viaHelp)
	cmd.MarkFlagsOneRequired("default", "root", "via")
	return ownerOnly(cmd)
}

// reload has the daemon act on a changed membership, and returns how that went.
func reload(ctx context.Context, client localapi.Client, m uplink.Membership) (uplink.Status, error) {
	all, err := localapi.WorkspaceList.Do(ctx, client, localapi.Nothing{})
	if errors.Is(err, process.ErrDown) {
		return uplink.Status{Name: m.Name, Hub: m.Hub.URL, Machine: m.Machine, MachineName: m.MachineName, Root: m.Root, Error: err.Error()}, nil
	}
	for _, status := range all {
		if status.Name == m.Name {
			return status, nil
		}
	}
	return uplink.Status{}, cmp.Or(err, errors.New("the daemon does not have the workspace; see 'sandboxd daemon logs'"))
}

func newWorkspaceLeave(out *output) *cobra.Command {
	var leave localapi.Leave
	cmd := &cobra.Command{
		Use: "leave NAME", Short: "Delete this machine from a workspace, with its services", Example: "  sandboxd workspace leave research",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := daemonControl()
			if err != nil {
				return err
			}
			if _, err = inScope(cmd.Context(), scope{c.Client(), args[0]}, localapi.WorkspaceLeave.Do, leave); localapi.CodeOf(err) == localapi.Unavailable {
				return hint.Wrap(err, "try again later, or leave without telling the hub with --force")
			} else if err != nil {
				return err
			}
			return result(out, localapi.Named{Name: args[0]}, func() { out.printf("left the workspace %s", args[0]) })
		},
	}
	cmd.Flags().BoolVar(&leave.Force, "force", false, "leave even if the hub cannot be told")
	return ownerOnly(cmd)
}

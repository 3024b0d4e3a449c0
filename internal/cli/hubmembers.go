package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"sandboxd/internal/hub/store"
)

func (h *hubHost) workspaces() *cobra.Command {
	create := &cobra.Command{
		Use:     "create NAME",
		Short:   "Make an empty workspace",
		Example: "  sandboxd hub workspace create research",
		Args:    cobra.ExactArgs(1),
		RunE: h.onStore(func(ctx context.Context, s *store.Store, args []string) error {
			w, err := s.CreateWorkspace(ctx, args[0])
			if err != nil {
				return err
			}
			return result(h.out, w, func() { h.out.notice("add a machine with 'sandboxd hub enroll-key --workspace %s'", w.Name) })
		}),
	}
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the workspaces",
		Example: "  sandboxd hub workspace list",
		Args:    cobra.NoArgs,
		RunE: h.onStore(func(ctx context.Context, s *store.Store, _ []string) error {
			all, err := s.Workspaces(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "MACHINES"}}
			for _, w := range all {
				rows = append(rows, []string{w.Name, strconv.Itoa(w.Machines)})
			}
			return result(h.out, all, func() { h.out.table(rows) })
		}),
	}
	var force bool
	remove := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a workspace",
		Example: "  sandboxd hub workspace delete research",
		Args:    cobra.ExactArgs(1),
		RunE: h.onStore(func(ctx context.Context, s *store.Store, args []string) error {
			w, err := s.Workspace(ctx, args[0])
			if err != nil {
				return err
			}
			if err := s.DeleteWorkspace(ctx, w, force); err != nil {
				return err
			}
			return result(h.out, w, func() { h.out.notice("deleted the workspace %s", w.Name) })
		}),
	}
	remove.Flags().BoolVar(&force, "force", false, "revoke the machines that it still has")
	return group("workspace", "Manage workspaces, which cannot see or reach each other", create, list, remove)
}

func (h *hubHost) machines() *cobra.Command {
	list := h.inWorkspace(&cobra.Command{
		Use:     "list",
		Short:   "List a workspace's machines",
		Example: "  sandboxd hub machine list",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, s *store.Store, w store.Workspace, _ []string) error {
		snapshot, err := s.Snapshot(ctx, w.ID)
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "ID", "ONLINE", "VERSION"}}
		for _, m := range snapshot.Machines {
			rows = append(rows, []string{m.Name, m.ID, strconv.FormatBool(m.Online), m.Release})
		}
		return result(h.out, snapshot.Machines, func() { h.out.table(rows) })
	})
	remove := h.inWorkspace(&cobra.Command{
		Use:     "delete MACHINE",
		Short:   "Revoke a machine and delete its services",
		Example: "  sandboxd hub machine delete lost-laptop",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, s *store.Store, w store.Workspace, args []string) error {
		if _, err := s.DeleteMachine(ctx, store.Actor{Workspace: w.ID}, args[0]); err != nil {
			return err
		}
		deleted := struct {
			Machine string `json:"machine"`
		}{args[0]}
		return result(h.out, deleted, func() { h.out.notice("deleted the machine %s", args[0]) })
	})
	return group("machine", "Manage machines from the hub's host, which need not be one", list, remove)
}

package cli

import (
	"context"

	"github.com/spf13/cobra"

	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
)

func newMachine(out *output) *cobra.Command {
	list := scoped(&cobra.Command{
		Use: "list", Short: "List the workspace's machines", Example: "  sandboxd machine list", Args: cobra.NoArgs,
	}, func(ctx context.Context, s scope, _ []string) error {
		machines, err := inScope(ctx, s, localapi.MachineList.Do, localapi.Nothing{})
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "ID", "STATUS", "VERSION", "TRUST", "KEY"}}
		for _, m := range machines {
			rows = append(rows, []string{m.Name, m.ID, presence(m.Online), m.Release, m.Trust, m.Fingerprint})
		}
		return result(out, machines, func() { out.table(rows) })
	})
	rename := scoped(&cobra.Command{
		Use: "rename MACHINE NAME", Short: "Rename a machine", Example: "  sandboxd machine rename self laptop", Args: cobra.ExactArgs(2),
	}, func(ctx context.Context, s scope, args []string) error {
		m, err := inScope(ctx, s, localapi.MachineRename.Do, hubapi.Rename{Machine: args[0], Name: args[1]})
		if err != nil {
			return err
		}
		return result(out, m, func() { out.printf("%s is now called %s", m.ID, m.Name) })
	})
	remove := scoped(&cobra.Command{
		Use: "delete MACHINE", Short: "Revoke a machine and delete its services", Example: "  sandboxd machine delete old-laptop", Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, s scope, args []string) error {
		m, err := inScope(ctx, s, localapi.MachineDelete.Do, localapi.Named{Name: args[0]})
		if err != nil {
			return err
		}
		return result(out, m, func() { out.printf("deleted the machine %s and its services", m.Name) })
	})
	var fingerprint string
	trust := scoped(&cobra.Command{
		Use: "trust MACHINE", Short: "Accept the key that a machine has now", Example: "  sandboxd machine trust gpu-worker", Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, s scope, args []string) error {
		m, err := inScope(ctx, s, localapi.MachineTrust.Do, localapi.Trust{Machine: args[0], Fingerprint: fingerprint})
		if err != nil {
			return err
		}
		return result(out, m, func() { out.printf("%s is trusted with the key %s", m.Name, m.Fingerprint()) })
	})
	trust.Flags().StringVar(&fingerprint, "key", "", "accept only this `fingerprint`, which 'sandboxd machine list' shows on that machine")
	return group("machine", "Manage the machines of a workspace", ownerOnly(list), ownerOnly(rename), ownerOnly(remove), ownerOnly(trust))
}

func presence(online bool) string {
	if online {
		return "online"
	}
	return "offline"
}

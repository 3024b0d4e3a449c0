package cli

import (
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"sandboxd/internal/daemon"
	"sandboxd/internal/localapi"
)

func newAgentClone(out *output) *cobra.Command {
	var name string
	cmd := agentCommand("clone TARGET", "Start another agent with the same command and policy", "clone fix --name fix-2",
		onlyHere(func(ctx context.Context, s daemon.Session, args []string) error {
			a, err := localapi.CloneAgent.Do(ctx, s.Client, localapi.Clone{Target: args[0], Name: name, Env: os.Environ()})
			return printCreated(out, s, a, err)
		}))
	cmd.Flags().StringVar(&name, "name", "", "the new agent's `name`, which must be free (default: its id)")
	return cmd
}

// withBranches adds a column before the last of the agents' rows, if any of them has a worktree.
func withBranches(rows [][]string, list []localapi.Agent) [][]string {
	const id = 1 // the column
	branches := map[string]string{rows[0][id]: "BRANCH"}
	for _, a := range list {
		if a.Branch != "" {
			branches[a.ID] = a.Branch
		}
	}
	if len(branches) > 1 {
		for i, row := range rows {
			rows[i] = slices.Insert(row, len(row)-1, branches[row[id]])
		}
	}
	return rows
}

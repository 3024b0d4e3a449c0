package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sandboxd/internal/agent"
	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/sandbox"
)

// The two results of whoami.
type (
	inSandbox struct {
		Inside bool `json:"inside"`
		agent.Identity
	}
	outsideSandbox struct {
		Inside  bool           `json:"inside"`
		UID     int            `json:"uid"`
		State   string         `json:"state"`
		Running []agent.Record `json:"running"`
	}
)

func newWhoami(out *output) *cobra.Command {
	return &cobra.Command{
		Use:     "whoami",
		Short:   "Say which sandbox this is; outside one, list those that are running",
		Example: "  sandboxd run -- sandboxd whoami",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !sandbox.Within() {
				return printOwner(out)
			}
			self, err := agent.Own().Identity(cmd.Context())
			if err != nil {
				return err
			}
			return result(out, inSandbox{true, self}, func() { printIdentity(out, self) })
		},
	}
}

func printIdentity(out *output, self agent.Identity) {
	out.table([][]string{
		{"sandbox", self.Name},
		{"id", self.ID},
		{"folder", self.Dir},
		{"project", self.Project},
		{"mode", string(self.Mode)},
		{"started", self.Started.Local().Format(time.DateTime)},
	})
	out.notice("if a connection fails, 'sandboxd log --denied' says why, and what to ask the owner for")
}

func printOwner(out *output) error {
	d, err := dirs.Find()
	if err != nil {
		return err
	}
	live, err := agent.Live(d)
	if err != nil {
		return err
	}
	owner := outsideSandbox{UID: os.Geteuid(), State: d.State, Running: []agent.Record{}}
	rows := [][]string{{"NAME", "ID", "FOLDER", "COMMAND"}}
	for _, e := range live {
		owner.Running = append(owner.Running, e.Record)
		rows = append(rows, []string{e.Name, e.ID, e.Dir, fmt.Sprintf("%.60s", strings.Join(e.Command, " "))})
	}
	return result(out, owner, func() {
		out.printf("not in a sandbox: you are the owner (uid %d) of %d running, with state in %s", owner.UID, len(live), d.State)
		if len(live) > 0 {
			out.table(rows)
		}
	})
}

// ownerOnly makes a command refuse, inside a sandbox, to act on the private
// home as if that were the owner's. The guard itself is the control socket's.
func ownerOnly(cmd *cobra.Command) *cobra.Command {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if !sandbox.Within() {
			return nil
		}
		return hint.Wrap(fmt.Errorf("'%s' must be run outside the sandbox, by its owner", cmd.CommandPath()),
			"ask the owner to run it in another terminal; 'sandboxd log --denied' shows the command for each denial")
	}
	return cmd
}

// notOwnPolicy keeps an agent from taking what a command reads in the private
// home for the policy that it runs under.
func notOwnPolicy(out *output, cmd *cobra.Command) *cobra.Command {
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if sandbox.Within() {
			out.warn("warning: this sandbox's own policy is not visible from inside; for that, '%s' must be run outside", cmd.CommandPath())
		}
	}
	return cmd
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"sandboxd/internal/daemon"
	"sandboxd/internal/hint"
	"sandboxd/internal/localapi"
)

type agentAction = func(context.Context, daemon.Session, []string) error

// onlyHere refuses another machine's agent.
func onlyHere(do agentAction) agentAction {
	return func(ctx context.Context, s daemon.Session, args []string) error {
		if s.Machine != "" {
			return hint.Wrap(errors.New("this works only on this machine's agents"), "run it on %s", s.Machine)
		}
		return do(ctx, s, args)
	}
}

// instead makes an agent command do something else when it is wanted.
func instead(cmd *cobra.Command, wanted func() bool, do agentAction) {
	usual, other := cmd.RunE, agentCommand(cmd.Use, "", "", onlyHere(do)).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if wanted() {
			return other(cmd, args)
		}
		return usual(cmd, args)
	}
}

func newAgentArchive(out *output) *cobra.Command {
	return agentCommand("archive TARGET", "Keep an agent that has ended out of the list, and free its name", "archive fix",
		onlyHere(func(ctx context.Context, s daemon.Session, args []string) error {
			a, err := localapi.ArchiveAgent.Do(ctx, s.Client, localapi.Target{Target: args[0]})
			if err != nil {
				return err
			}
			return result(out, a, func() { out.printf("archived %s; see it with 'sandboxd agent get --archived %s'", a.Name, a.ID) })
		}))
}

// withArchive adds clone and archive to the agent commands, and the flags for the archive and for cursors.
func withArchive(out *output, agents *cobra.Command) *cobra.Command {
	for _, cmd := range agents.Commands() {
		archived := func(do agentAction) {
			wanted := cmd.Flags().Bool("archived", false, "look in the archive")
			instead(cmd, func() bool { return *wanted }, do)
		}
		switch cmd.Name() {
		case "list":
			archived(out.listArchived)
		case "get":
			archived(out.getArchived)
		case "delete":
			archived(out.deleteArchived)
		case "read":
			archived(func(ctx context.Context, s daemon.Session, args []string) error {
				lines, _ := cmd.Flags().GetInt("lines") // which read has
				screen, err := localapi.ReadArchived.Do(ctx, s.Client, localapi.Read{Target: args[0], Lines: lines})
				if err != nil {
					return err
				}
				return printScreen(out, screen)
			})
			addFollow(out, cmd)
		}
	}
	agents.AddCommand(newAgentClone(out), newAgentArchive(out))
	return agents
}

func (o *output) listArchived(ctx context.Context, s daemon.Session, _ []string) error {
	list, err := localapi.ListArchived.Do(ctx, s.Client, localapi.Nothing{})
	if err != nil {
		return err
	}
	if len(list) == 0 && !o.json {
		o.notice("the archive is empty; add to it with 'sandboxd agent archive NAME'")
		return nil
	}
	return printAgents(o, list)
}

func (o *output) getArchived(ctx context.Context, s daemon.Session, args []string) error {
	a, err := localapi.GetArchived.Do(ctx, s.Client, localapi.Target{Target: args[0]})
	if err != nil {
		return err
	}
	return result(o, a, func() {
		printAgent(o, "", a.Agent)
		if !a.Archived.IsZero() {
			fmt.Fprintf(o.stdout, "\narchived %s\n", a.Archived.Local().Format(time.DateTime))
		}
		if len(a.Connections) > 0 {
			printHostTotals(o, a.Connections)
		}
	})
}

func (o *output) deleteArchived(ctx context.Context, s daemon.Session, args []string) error {
	a, err := localapi.DeleteArchived.Do(ctx, s.Client, localapi.Target{Target: args[0]})
	if err != nil {
		return err
	}
	return result(o, a, func() { o.printf("deleted %s from the archive", a.Name) })
}

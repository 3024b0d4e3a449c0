package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"sandboxd/internal/daemon"
	"sandboxd/internal/localapi"
	"sandboxd/internal/remote"
)

const workspaceHelp = "the `name` of the workspace, if two have such a machine"

// elsewhere returns the session that a command is about, and takes the machine off its target.
func elsewhere(cmd *cobra.Command, s daemon.Session, args []string) (daemon.Session, error) {
	value := func(flag string) string {
		if f := cmd.Flags().Lookup(flag); f != nil {
			return strings.TrimSpace(f.Value.String())
		}
		return ""
	}
	call := remote.Call{Machine: value("machine"), Workspace: value("workspace"), Purpose: cmd.Name()}
	if f := cmd.Flags().Lookup("machine"); f != nil && f.Changed && call.Machine == "" {
		return s, usage(errors.New("--machine is empty"))
	}
	if strings.Contains(cmd.Use, " TARGET") && len(args) > 0 {
		name, machine, err := remote.Split(args[0])
		if err != nil {
			return s, usage(err)
		}
		args[0], call.Machine, call.Purpose = name, machine, cmd.Name()+" "+name
	}
	return s.On(cmd.Context(), call)
}

// fullName is what a later command takes for the agent.
func fullName(machine, name string) string { return strings.TrimSuffix(name+"@"+machine, "@") }

// agentResult is result for an agent of the session's machine.
func agentResult(out *output, s daemon.Session, a localapi.Agent, text func()) error {
	if s.Machine != "" {
		a = remote.Located(s.Machine, a)[0]
	}
	return result(out, a, text)
}

func newDiscover(out *output) *cobra.Command {
	cmd := agentCommand("discover", "List the agents that the caller may see, on every machine of the workspace", "",
		func(ctx context.Context, s daemon.Session, _ []string) error {
			list, err := localapi.ListAgents.Do(ctx, s.Client, localapi.Nothing{})
			if err != nil {
				return err
			}
			others, err := s.Survey(ctx, list)
			if err != nil {
				return err
			}
			var missing []string
			for _, m := range others {
				switch list = append(list, m.Agents...); {
				case m.State == remote.Offline:
					missing = append(missing, m.Machine+" is offline")
				case m.State == remote.NotServed:
					missing = append(missing, m.Error)
				case m.State == remote.Silent:
					missing = append(missing, m.Machine+" is left out: "+m.Error)
				case len(m.Agents) == 0:
					missing = append(missing, m.Machine+" has no agents to show")
				}
			}
			err = printAgents(out, list)
			for _, line := range missing {
				out.notice("%s", line)
			}
			return err
		})
	cmd.Example = "  sandboxd discover\n  sandboxd run -- sandboxd discover"
	return cmd
}

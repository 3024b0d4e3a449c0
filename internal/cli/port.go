package cli

import (
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"sandboxd/internal/agent"
	"sandboxd/internal/dirs"
	"sandboxd/policy"
)

func newPort(out *output) *cobra.Command {
	return group("port", "Open and close ports of a running sandbox",
		newPortChange(out, "add", "Publish a port of a running sandbox, or give it one of the host's"),
		newPortList(out),
		newPortChange(out, "delete", "Close a port of a running sandbox, and reset its connections"))
}

// agentPort is a line of the port commands' results.
type agentPort struct {
	Agent   string `json:"agent"`
	AgentID string `json:"agent_id"`
	agent.Port
}

func newPortChange(out *output, verb, short string) *cobra.Command {
	var target string
	var flags []policy.Flag
	cmd := &cobra.Command{
		Use:     verb + " [[ADDR:][HOSTPORT:]PORT...]",
		Short:   short,
		Example: "  sandboxd port " + verb + " 3000\n  sandboxd port " + verb + " --agent builder --host-port 5432",
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, arg := range args {
				flags = append(flags, policy.Flag{Name: "--publish", Value: arg})
			}
			if len(flags) == 0 {
				return usage(errors.New("no port was given"))
			}
			file, err := policy.FromFlags("", flags...)
			if err != nil {
				return usage(err)
			}
			entries, err := portOwners(target, false)
			if err != nil {
				return err
			}
			change := agent.PortChange{Delete: verb == "delete", Grants: slices.Concat(file.Ports.Publish, file.Ports.Host)}
			return changePorts(cmd, out, entries, change)
		},
	}
	cmd.Flags().StringVar(&target, "agent", "", "the sandbox's `name` or id (default: the one started in this folder, or the only one)")
	for name, help := range map[string]string{
		"publish":   "a port inside, for the host to reach, as an argument gives it: `[ADDR:][HOSTPORT:]PORT`",
		"host-port": "a `port` of the host's localhost, for the sandbox to reach",
	} {
		cmd.Flags().Func(name, help, func(value string) error {
			flags = append(flags, policy.Flag{Name: "--" + name, Value: value})
			return nil
		})
	}
	return ownerOnly(cmd)
}

func newPortList(out *output) *cobra.Command {
	var target string
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the ports of running sandboxes",
		Example: "  sandboxd port list",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			entries, err := portOwners(target, true)
			if err != nil {
				return err
			}
			return changePorts(cmd, out, entries, agent.PortChange{})
		},
	}
	cmd.Flags().StringVar(&target, "agent", "", "only the sandbox with this `name` or id")
	return ownerOnly(cmd)
}

// portOwners finds the target, and without one every sandbox or the nearest.
func portOwners(target string, every bool) ([]agent.Entry, error) {
	d, err := dirs.Find()
	if err != nil {
		return nil, err
	}
	var e agent.Entry
	switch {
	case target != "":
		e, err = agent.Find(d, target)
	case every:
		return agent.Live(d)
	default:
		folder, _ := unix.Getwd() // the real path; no sandbox is near a folder that is gone
		e, err = agent.Nearest(d, folder)
	}
	return []agent.Entry{e}, err
}

// changePorts prints the ports that are open afterwards.
func changePorts(cmd *cobra.Command, out *output, entries []agent.Entry, change agent.PortChange) error {
	all := []agentPort{}
	rows := [][]string{{"SANDBOX", "HOST", "", "INSIDE", "FLAG"}}
	for _, e := range entries {
		ports, err := e.Client().Ports(cmd.Context(), change)
		if err != nil && len(entries) == 1 {
			return err
		} else if err != nil && !errors.Is(err, agent.ErrEnded) {
			out.warn("%s is left out: %v", e.Name, err)
		}
		for _, p := range ports {
			all = append(all, agentPort{e.Name, e.ID, p})
			arrow := "<-"
			if p.Kind == "publish" {
				arrow = "->"
			}
			host := net.JoinHostPort(p.Address, strconv.Itoa(int(p.HostPort)))
			rows = append(rows, []string{e.Name, host, arrow, "localhost:" + strconv.Itoa(int(p.Port)), p.Flag})
		}
	}
	return result(out, all, func() {
		if len(all) == 0 {
			out.notice("no ports are open")
			return
		}
		out.table(rows)
	})
}

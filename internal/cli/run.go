package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"sandboxd/internal/foreground"
	"sandboxd/internal/gate"
	"sandboxd/internal/hint"
	"sandboxd/internal/sandbox"
	"sandboxd/netns"
	"sandboxd/policy"
)

func newRun(out *output) *cobra.Command {
	var flags policyFlags
	var name string
	cmd := &cobra.Command{
		Use:   "run [FLAGS] -- COMMAND...",
		Short: "Run a command in a sandbox",
		Long: "Run a command in a sandbox that can write the working folder and a private home,\n" +
			"and can connect only where a rule allows. The exit status is the command's own.",
		Example:               "  sandboxd run --allow example.com -- curl https://example.com",
		Annotations:           map[string]string{wrapping: "yes"},
		DisableFlagsInUseLine: true,
		Args:                  needsCommand,
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := flags.config(name)
			if err != nil {
				return err
			}
			return run(cmd.Context(), out, config, args)
		},
	}
	cmd.Flags().SetInterspersed(false)
	flags.register(cmd.Flags())
	cmd.Flags().StringVar(&name, "name", "", "the `name` that the log gives this sandbox")
	return cmd
}

func needsCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return hint.Wrap(errors.New("no command was given"), "put it after --, as in:%s", cmd.Example[1:])
	}
	return nil
}

func (p *policyFlags) config(name string) (c sandbox.Config, err error) {
	source, err := p.source()
	if err != nil {
		return c, err
	}
	c.Name, c.Environ, c.Dirs, c.WorkDir = name, os.Environ(), source.Dirs, source.WorkDir
	c.Policy, err = source.Load()
	return c, err
}

func run(ctx context.Context, out *output, config sandbox.Config, args []string) error {
	s, err := sandbox.Start(ctx, config)
	if err != nil {
		return err
	}
	for _, notice := range s.Notices {
		out.notice("%s", notice)
	}
	s.Notices = nil

	signals := make(chan os.Signal, 16)
	signal.Notify(signals, foreground.Signals()...)
	status, err := foreground.Run(s.Context(), s.Box, s.Command(args), [3]*os.File{os.Stdin, os.Stdout, os.Stderr}, signals)
	signal.Stop(signals)
	err = errors.Join(commandError(args[0], err), s.Close())
	for _, notice := range s.Notices {
		out.warn("%s", notice)
	}
	printDenials(out, s.Name, s.Gate)
	if err == nil && status != 0 {
		return exitError{status: status}
	}
	return err
}

// commandError gives a command that could not start the status that a shell would.
func commandError(program string, err error) error {
	var failure *netns.Error
	switch {
	case !errors.As(err, &failure) || !failure.Command:
		return err
	case errors.Is(err, fs.ErrNotExist):
		return hint.Wrap(exitError{statusNotFound, fmt.Errorf("%s: not found in the sandbox", program)},
			"if it is installed, show it, and any interpreter that it needs, with --ro PATH")
	}
	return hint.Wrap(exitError{statusNotRunnable, err}, "check that it is an executable file")
}

// printDenials sums up what was refused, and how to allow it.
func printDenials(out *output, name string, g *gate.Gate) {
	const most = 10
	denials, more := g.Denials()
	for i, d := range denials {
		if i >= most {
			more += d.Count
			continue
		}
		line := "denied " + d.Target
		if d.Count > 1 {
			line += fmt.Sprintf(" (%d times)", d.Count)
		}
		if d.Reason != policy.ReasonNoRule {
			line += ": " + d.Detail
		}
		if d.Fix != "" {
			line += "; to allow it: " + d.Fix
		}
		out.notice("%s", line)
	}
	if more > 0 {
		out.notice("and %d more; see 'sandboxd log --denied --agent %s'", more, name)
	}
}

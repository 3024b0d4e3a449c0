package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"

	"github.com/spf13/cobra"

	"sandboxd/internal/agent"
	"sandboxd/internal/foreground"
	"sandboxd/internal/gate"
	"sandboxd/internal/hint"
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
			source, err := flags.source()
			if err != nil {
				return err
			}
			return run(cmd.Context(), out, agent.Config{
				Kind: agent.Foreground, Name: name, Command: args, Environ: os.Environ(), Source: source,
			})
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

func run(ctx context.Context, out *output, config agent.Config) error {
	s, err := agent.Start(ctx, config)
	if err != nil {
		return err
	}
	for _, notice := range s.Notices() {
		out.notice("%s", notice)
	}
	if s.Mode() == policy.ModeLearn {
		out.warn("learn mode is not enforcing: any public host that no rule denies can be reached")
	}
	serveGrants(ctx, out, s.Record().Grants)
	outcome, err := s.Run(onOwnStreams(s))
	for _, warning := range outcome.Warnings {
		out.warn("%s", warning)
	}
	printDenials(out, s.Record().Name, outcome)
	if outcome.Lesson != nil {
		out.warn("learn mode was not enforcing; this is the smallest policy that covers what the run used:")
		fmt.Fprint(out.stderr, outcome.Lesson.TOML())
	}
	if failed, ok := errors.AsType[agent.CommandError](err); ok {
		return exitError{failed.Status, err}
	}
	if err == nil && outcome.Status != 0 {
		return exitError{status: outcome.Status}
	}
	return err
}

// onOwnStreams is the agent.Terminal of run: this process's streams and signals.
func onOwnStreams(s *agent.Supervisor) agent.Terminal {
	return func(ctx context.Context, box *netns.Sandbox, c netns.Command) (int, error) {
		signals := make(chan os.Signal, 16)
		signal.Notify(signals, foreground.Signals()...)
		defer signal.Stop(signals)
		var alerts *foreground.Alerts
		if s.Mode() == policy.ModeAsk {
			alerts = new(foreground.Alerts)
			var announcing sync.WaitGroup
			defer announcing.Wait()
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			announcing.Go(func() { announceQuestions(ctx, s, alerts) })
		}
		return foreground.Run(ctx, box, c, [3]*os.File{os.Stdin, os.Stdout, os.Stderr}, signals, alerts, s.PrepareToStop)
	}
}

func announceQuestions(ctx context.Context, s *agent.Supervisor, alerts *foreground.Alerts) {
	var announced []gate.Question
	_ = s.WatchQuestions(ctx, func(waiting []gate.Question) error { // ends with ctx
		for _, q := range gate.Except(waiting, announced) {
			alerts.Raise(fmt.Sprintf("%s waits for you; in another terminal run: sandboxd approve %s", q.Rule, q.ID))
		}
		if announced = waiting; len(waiting) == 0 {
			alerts.Clear()
		}
		return nil
	})
}

// printDenials sums up what was refused, and how to allow it.
func printDenials(out *output, name string, outcome agent.Outcome) {
	const most = 10
	denials, more := outcome.Denials, outcome.Unlisted
	for i, d := range denials {
		if i >= most {
			more += d.Count
			continue
		}
		line := "denied " + d.Target
		if d.Failed() {
			line = "could not reach " + d.Target
		}
		if d.Count > 1 {
			line += fmt.Sprintf(" (%d times)", d.Count)
		}
		if d.Reason != policy.ReasonNoRule {
			line += ": " + d.Detail
		}
		line += gate.Advice(d.Fix, gate.Mend(d.Fix, ""))
		out.notice("%s", line)
	}
	if more > 0 {
		out.notice("and %d more; see 'sandboxd log --denied --agent %s'", more, name)
	}
}

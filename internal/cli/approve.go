package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"sandboxd/internal/agent"
	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
)

func newApprove(out *output) *cobra.Command {
	var list bool
	cmd := &cobra.Command{
		Use:   "approve [ID]",
		Short: "Let through what waits in a sandbox run with --mode ask",
		Long: "Let through what waits in a sandbox run with --mode ask. With no ID, list the\n" +
			"questions and go on showing new ones. A question that gets no answer is denied.",
		Example: "  sandboxd approve\n  sandboxd approve k3xq7d --always",
		Args:    cobra.MaximumNArgs(1),
	}
	span := spanFlags(cmd)
	cmd.Flags().BoolVar(&list, "list", false, "list the questions and exit")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := dirs.Find()
		switch {
		case err != nil:
			return err
		case len(args) == 1 && list:
			return usage(errors.New("--list takes no ID"))
		case len(args) == 1:
			return answer(cmd.Context(), out, d, args[0], true, span())
		case span() != agent.Once:
			return hint.Wrap(usage(errors.New("no question was named")), "give its ID, which 'sandboxd approve --list' shows")
		case list:
			return listQuestions(cmd.Context(), out, d)
		}
		return followQuestions(cmd.Context(), out, d)
	}
	return ownerOnly(cmd)
}

func newReject(out *output) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reject ID",
		Short:   "Deny what waits in a sandbox run with --mode ask",
		Example: "  sandboxd reject k3xq7d --run",
		Args:    cobra.ExactArgs(1),
	}
	span := spanFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := dirs.Find()
		if err != nil {
			return err
		}
		return answer(cmd.Context(), out, d, args[0], false, span())
	}
	return ownerOnly(cmd)
}

func spanFlags(cmd *cobra.Command) func() agent.Span {
	cmd.Flags().Bool("once", false, "for the connections that are waiting now (the default)")
	run := cmd.Flags().Bool("run", false, "until the sandbox ends")
	always := cmd.Flags().Bool("always", false, "for the sandbox's project from now on")
	cmd.MarkFlagsMutuallyExclusive("once", "run", "always")
	return func() agent.Span {
		switch {
		case *run:
			return agent.ThisRun
		case *always:
			return agent.Always
		}
		return agent.Once
	}
}

func answer(ctx context.Context, out *output, d dirs.Dirs, id string, approve bool, span agent.Span) error {
	a, err := agent.Answer(ctx, d, id, approve, span)
	if err != nil {
		return err
	}
	verb := "rejected"
	if approve {
		verb = "approved"
	}
	extent := map[agent.Span]string{
		agent.Once: "once, for " + a.Agent, agent.ThisRun: "until " + a.Agent + " ends", agent.Always: "for the project " + a.Project,
	}[span]
	return printChange(out, a, a.Reached, fmt.Sprintf("%s %s %s", verb, a.Rule, extent))
}

func describeQuestion(q agent.Question) string {
	return fmt.Sprintf("%s  %s asks for %s  (%v left, in %s)", q.ID, q.Agent, q.Rule, time.Until(q.Expires).Round(time.Second), q.Project)
}

const howToAnswer = "answer with 'sandboxd approve ID' or 'sandboxd reject ID'; add --run or --always to make it last"

func listQuestions(ctx context.Context, out *output, d dirs.Dirs) error {
	all, unreached, err := agent.Questions(ctx, d)
	if err != nil {
		return err
	}
	for _, err := range unreached {
		out.warn("%v", err)
	}
	return result(out, all, func() {
		for _, q := range all {
			out.printf("%s", describeQuestion(q))
		}
		if len(all) == 0 {
			out.notice("no question is waiting")
		} else {
			out.notice(howToAnswer)
		}
	})
}

type questionLine struct {
	Type    string `json:"type"`
	Waiting bool   `json:"waiting"`
	agent.Question
}

func followQuestions(ctx context.Context, out *output, d dirs.Dirs) error {
	out.notice("showing questions until Ctrl-C; " + howToAnswer)
	return agent.FollowQuestions(ctx, d, func(q agent.Question, waiting bool) {
		switch {
		case out.json:
			_ = jsonLine(out, questionLine{"progress", waiting, q}) // a closed pipe ends the process
		case waiting:
			out.printf("%s", describeQuestion(q))
		default:
			out.printf("%s  no longer waits", q.ID)
		}
	})
}

package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	xterm "golang.org/x/term"

	"sandboxd/internal/agent"
	"sandboxd/internal/daemon"
	"sandboxd/internal/localapi"
	"sandboxd/internal/term"
)

func newAgentAttach(out *output) *cobra.Command {
	var readOnly bool
	cmd := agentCommand("attach TARGET", "Join an agent's terminal; Ctrl-] detaches", "attach fix",
		func(ctx context.Context, s daemon.Session, args []string) error {
			a, err := localapi.GetAgent.Do(ctx, s.Client, localapi.Target{Target: args[0]})
			if err != nil {
				return err
			}
			outcome, err := term.Attachment{
				Dial: func(ctx context.Context) (io.ReadWriteCloser, error) { return s.Attach(ctx, a.ID, readOnly) },
				In:   os.Stdin, Out: os.Stdout, ReadOnly: readOnly,
			}.Run(ctx)
			if outcome.Skipped {
				out.notice("some output came too fast to be shown")
			}
			if outcome.Dropped {
				out.warn("%s did not take all that was typed", a.Name)
			}
			switch {
			case err != nil:
			case outcome.Exited:
				out.notice("%s has exited with status %d", a.Name, outcome.Status)
			default:
				out.notice("detached from %s, which goes on", a.Name)
			}
			return err
		})
	cmd.Flags().BoolVarP(&readOnly, "read-only", "r", false, "only watch: send no keys, and leave the size alone")
	return cmd
}

func newAgentRead(out *output) *cobra.Command {
	var lines int
	cmd := agentCommand("read TARGET", "Print an agent's screen, as a person would see it", "read fix --lines 50",
		func(ctx context.Context, s daemon.Session, args []string) error {
			screen, err := localapi.ReadAgent.Do(ctx, s.Client, localapi.Read{Target: args[0], Lines: lines})
			if err != nil {
				return err
			}
			return printScreen(out, screen)
		})
	cmd.Flags().IntVarP(&lines, "lines", "n", 0, "print the last `N` lines, with those that have scrolled away")
	return cmd
}

func printScreen(out *output, screen localapi.Screen) error {
	return result(out, screen, func() {
		for _, line := range screen.Lines {
			out.printf("%s", line)
		}
	})
}

func newAgentSendKeys(out *output) *cobra.Command {
	return agentCommand("send-keys TARGET KEY...", "Press keys, such as Enter, Escape, Up, C-c, F1 or y", "send-keys fix Down Enter",
		func(ctx context.Context, s daemon.Session, args []string) error {
			a, err := localapi.SendKeys.Do(ctx, s.Client, localapi.Keys{Target: args[0], Keys: args[1:]})
			if err != nil {
				return err
			}
			return agentResult(out, s, a, func() {})
		})
}

// waitFlags are those that prompt and wait share.
type waitFlags struct {
	until   []string
	timeout time.Duration
}

func (w *waitFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&w.until, "until", nil, "wait for this `status`: starting, working, idle, blocked, exited or failed (default idle,blocked)")
	cmd.Flags().DurationVar(&w.timeout, "timeout", 0, "give up after this `duration`, such as 10m, with status 124")
}

// wait does first, which returns the agent to wait for, and then waits.
func (w *waitFlags) wait(ctx context.Context, out *output, s daemon.Session, name string, first func(context.Context) (localapi.Agent, error)) error {
	until, err := agent.ParseStatuses(w.until)
	if err == nil && w.timeout < 0 {
		err = errors.New("--timeout is negative")
	}
	if err != nil {
		return usage(err)
	}
	if w.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, w.timeout, exitError{statusTimeout, daemon.TimedOut(fullName(s.Machine, name), w.timeout)})
		defer cancel()
	}
	a, err := first(ctx)
	if err == nil {
		a, err = localapi.WaitAgent.Do(ctx, s.Client, localapi.Wait{Target: a.ID, Until: w.until})
	}
	if err != nil {
		return err
	}
	if len(until) > 0 && !slices.Contains(until, agent.Status(a.Status)) {
		return localapi.Errorf(localapi.Conflict, "%s has %s, and so will never be %s", a.Name, statusText(a), strings.Join(w.until, " or ")).
			WithHint("see its last output with 'sandboxd agent read %s'", fullName(s.Machine, a.Name))
	}
	return agentResult(out, s, a, func() { out.printf("%s", statusText(a)) })
}

func newAgentWait(out *output) *cobra.Command {
	var flags waitFlags
	cmd := agentCommand("wait TARGET", "Wait until an agent is idle or blocked, or has ended, and print which", "wait fix --until exited --timeout 10m",
		func(ctx context.Context, s daemon.Session, args []string) error {
			return flags.wait(ctx, out, s, args[0], func(ctx context.Context) (localapi.Agent, error) {
				return localapi.GetAgent.Do(ctx, s.Client, localapi.Target{Target: args[0]})
			})
		})
	flags.register(cmd)
	return cmd
}

func newAgentPrompt(out *output) *cobra.Command {
	var flags waitFlags
	var wait, queue bool
	cmd := agentCommand("prompt TARGET TEXT", "Paste text into an agent and submit it; - reads it from stdin", `prompt fix "run the tests" --wait`,
		func(ctx context.Context, s daemon.Session, args []string) error {
			text, err := textArgument(args[1], term.MaxPrompt)
			if err != nil {
				return err
			}
			if err := term.CheckPrompt(text); err != nil {
				return err
			}
			request := localapi.PromptAgent
			if queue {
				request = localapi.QueuePrompt
			}
			prompt := func(ctx context.Context) (localapi.Agent, error) {
				return request.Do(ctx, s.Client, localapi.Prompt{Target: args[0], Text: text})
			}
			if wait || flags.until != nil || flags.timeout != 0 {
				if queue {
					return usage(errors.New("--queue returns at once, so it cannot go with --wait, --until or --timeout"))
				}
				return flags.wait(ctx, out, s, args[0], prompt)
			}
			a, err := prompt(ctx)
			if err != nil {
				return err
			}
			return agentResult(out, s, a, func() {})
		})
	cmd.Flags().BoolVar(&queue, "queue", false, "return at once, and have it typed when the agent is next idle")
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "wait for it to react and settle, and print its status; --until and --timeout imply this")
	flags.register(cmd)
	return cmd
}

func newAgentExec() *cobra.Command {
	var tty bool
	cmd := agentCommand("exec TARGET COMMAND...", "Run a second command in a live sandbox; the exit status is that command's", "exec fix -- git status",
		func(ctx context.Context, s daemon.Session, args []string) error {
			x := agent.Exec{Args: args[1:], Terminal: tty, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
			a, err := localapi.GetAgent.Do(ctx, s.Client, localapi.Target{Target: args[0]})
			if err != nil {
				return err
			}
			conn, err := s.Exec(ctx, a.ID)
			if err != nil {
				return err
			}
			signals := make(chan os.Signal, 16)
			signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
			defer signal.Stop(signals)
			x.Signals = signals
			status, err := x.Run(ctx, conn)
			if failed, ok := errors.AsType[agent.CommandError](err); ok {
				return exitError{failed.Status, err}
			}
			if err == nil && status != 0 {
				return exitError{status: status}
			}
			return err
		})
	cmd.Use, cmd.DisableFlagsInUseLine = "exec [--tty[=false]] TARGET -- COMMAND...", true
	cmd.Annotations = map[string]string{wrapping: "yes"}
	cmd.Flags().BoolVarP(&tty, "tty", "t", false, "give it a terminal (default: if stdin and stdout are one)")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if !cmd.Flags().Changed("tty") {
			tty = xterm.IsTerminal(0) && xterm.IsTerminal(1)
		}
	}
	return cmd
}

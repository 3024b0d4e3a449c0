package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sandboxd/internal/agent"
	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/remote"
	"sandboxd/internal/serving"
	"sandboxd/internal/shell"
	"sandboxd/internal/sshd"
	"sandboxd/internal/term"
)

// statusHungUp is that of a shell that SIGHUP ended.
const statusHungUp = 128 + int(syscall.SIGHUP)

func newSSH(out *output) *cobra.Command {
	var asked policyFlags
	command := sshd.Command{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Notice: func(notices []string) {
		for _, notice := range notices {
			out.notice("%s", notice)
		}
	}}
	cmd := &cobra.Command{
		Use:   "ssh MACHINE [FLAGS] [-- COMMAND...]",
		Short: "Run a shell or a command on another machine",
		Long: "Run a shell or a command in a sandbox on another machine's workspace root, under its policy.\n" +
			"Arguments arrive as they are given, with no shell between. On a terminal, Ctrl-] hangs up.\n" +
			"Flags that add to the policy must lie within what that machine's owner lets a caller ask for.",
		Example:               "  sandboxd ssh gpu-worker --cwd project -- go test ./...",
		Annotations:           map[string]string{wrapping: "yes"},
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || cmd.ArgsLenAtDash() == 0 {
				return hint.Wrap(errors.New("no machine was given"), "see 'sandboxd machine list'")
			} else if len(args) > 1 && cmd.ArgsLenAtDash() != 1 {
				return hint.Wrap(errors.New("the command must follow --"), "as in:%s", cmd.Example[1:])
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&command.Dir, "cwd", "", "start in this `folder` of the workspace root")
	flags.BoolVarP(&command.Terminal, "tty", "t", false, "give the command a terminal")
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	asked.register(all)
	for _, name := range []string{"preset", "allow", "allow-private", "deny", "secret", "ro", "rw", "timeout"} {
		flags.AddFlag(all.Lookup(name))
	}
	return scoped(cmd, func(ctx context.Context, s scope, args []string) error {
		command.Args, command.Environ = args[1:], os.Environ()
		command.Terminal = command.Terminal || len(command.Args) == 0 && term.IsTerminal(os.Stdin)
		if err := command.Check(); err != nil {
			return err
		}
		return runSSH(ctx, out, s, remote.Call{Machine: args[0], Workspace: s.workspace, Kind: serving.SSH, Flags: asked.written()}, command)
	})
}

func runSSH(ctx context.Context, out *output, s scope, call remote.Call, command sshd.Command) error {
	call.Purpose = sshd.Purpose(command.Args)
	conn, err := remote.Stream.Open(ctx, s.client, call)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 16)
	defer signal.Stop(signals)
	command.Signals, command.Started = signals, func() { // until then, a signal ends this process
		for _, sig := range slices.DeleteFunc([]os.Signal{
			syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		}, signal.Ignored) {
			signal.Notify(signals, sig)
		}
	}
	outcome, err := command.Run(conn)
	command.Notice(outcome.Notices)
	printRemoteDenials(out, call.Machine, outcome)
	failed, hasStatus := errors.AsType[agent.CommandError](err)
	switch {
	case hasStatus:
		return exitError{failed.Status, err}
	case errors.Is(err, sshd.ErrHungUp):
		out.notice("hung up on %s", call.Machine)
		return exitError{status: statusHungUp}
	case errors.Is(err, sshd.ErrLost):
		return lostMachine(call.Machine)
	case err == nil && outcome.Status != 0:
		return exitError{status: outcome.Status}
	}
	return err
}

func lostMachine(machine string) error {
	return hint.Wrap(fmt.Errorf("the connection to %s was lost, which ends what it ran there", machine), "'sandboxd log' on either machine may say why")
}

// printRemoteDenials names no flag, since the rules are the other machine's.
func printRemoteDenials(out *output, machine string, outcome shell.Report) {
	for _, d := range outcome.Denials {
		if d.Failed() {
			out.notice("%s could not reach %s: %s", machine, d.Target, d.Detail)
		} else {
			out.notice("denied %s on %s: %s", d.Target, machine, d.Detail)
		}
	}
	if outcome.Unlisted > 0 {
		out.notice("and %d more; see 'sandboxd log --denied' there", outcome.Unlisted)
	}
}

const sshProxy = "ssh-proxy"

func newSSHConfig(out *output) *cobra.Command {
	return scoped(&cobra.Command{
		Use:     "ssh-config",
		Short:   "Print OpenSSH's configuration for the hosts MACHINE" + sshd.Suffix,
		Example: "  sandboxd ssh-config >> ~/.ssh/config\n  rsync -a data/ gpu-worker" + sshd.Suffix + ":data/",
		Args:    cobra.NoArgs,
	}, func(_ context.Context, s scope, _ []string) error {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		proxy := []string{self, sshProxy}
		if s.workspace != "" {
			proxy = append(proxy, "--workspace="+s.workspace)
		}
		if home := os.Getenv("SANDBOXD_HOME"); home != "" { // an editor that runs ssh may not have it
			if home, err = filepath.Abs(home); err != nil {
				return err
			}
			proxy = append([]string{"env", "SANDBOXD_HOME=" + home}, proxy...)
		}
		known, err := knownHosts()
		if err != nil {
			return err
		}
		text, err := sshd.Config(proxy, known)
		if err != nil {
			return err
		}
		return result(out, struct {
			Config string `json:"config"`
		}{text}, func() { fmt.Fprint(out.stdout, text) })
	})
}

func knownHosts() (string, error) {
	d, err := dirs.Find()
	if err != nil {
		return "", err
	}
	return sshd.KnownHosts(d)
}

func newSSHProxy() *cobra.Command {
	return scoped(&cobra.Command{
		Use: sshProxy + " HOST", Short: "Be OpenSSH's ProxyCommand; see ssh-config", Example: "  sandboxd " + sshProxy + " gpu-worker" + sshd.Suffix,
		Hidden: true, Args: cobra.ExactArgs(1), Annotations: map[string]string{wrapping: "yes"},
	}, func(ctx context.Context, s scope, args []string) error {
		machine := strings.TrimSuffix(args[0], sshd.Suffix)
		call := remote.Call{Machine: machine, Workspace: s.workspace, Kind: serving.SSH, Purpose: "OpenSSH", OpenSSH: true}
		conn, err := remote.Stream.Open(ctx, s.client, call)
		if err != nil {
			return err
		}
		_, _ = knownHosts()                            // in case it was removed; without it, ssh asks
		signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE) // ssh sends the first as it exits, which is a clean end
		if sshd.Proxy(conn, os.Stdin, os.Stdout) != nil {
			return lostMachine(machine)
		}
		return nil
	})
}

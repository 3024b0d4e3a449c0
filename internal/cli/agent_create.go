package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"sandboxd/internal/daemon"
	"sandboxd/internal/daemon/process"
	"sandboxd/internal/hint"
	"sandboxd/internal/localapi"
	"sandboxd/internal/remote"
	"sandboxd/internal/sandbox"
	"sandboxd/internal/term"
	"sandboxd/policy"
)

func newAgentCreate(out *output) *cobra.Command {
	var flags policyFlags
	var name, cwd string
	cmd := agentCommand("create [--name NAME] [--machine M] [FLAGS] -- COMMAND...", "Start a command in a sandbox that outlives this terminal",
		"create --name fix --preset claude -- claude", func(ctx context.Context, s daemon.Session, args []string) error {
			request, err := flags.request(s.Machine != "", cwd)
			if err != nil {
				return err
			}
			request.Name, request.Command = name, args
			a, err := localapi.CreateAgent.Do(ctx, s.Client, request)
			return printCreated(out, s, a, err)
		})
	cmd.Long = "Start a command in a sandbox, as run does, on a terminal of its own in the background.\n" +
		"From inside a sandbox that has --grant agents, it starts a child, which flags can only narrow."
	cmd.Args, cmd.DisableFlagsInUseLine = needsCommand, true
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&name, "name", "", "the agent's `name`, which must be free (default: its id)")
	cmd.Flags().String("machine", "", "start it on the machine with this `name`, within what that machine's owner offers")
	cmd.Flags().StringVar(&cwd, "cwd", "", "on another machine, start in this `folder` of its workspace root")
	flags.register(cmd.Flags())
	return cmd
}

func printCreated(out *output, s daemon.Session, a localapi.Created, err error) error {
	switch code := localapi.CodeOf(err); {
	case code == localapi.NoCommand:
		return exitError{statusNotFound, err}
	case code == localapi.NotRunnable:
		return exitError{statusNotRunnable, err}
	case err != nil:
		return err
	}
	for _, notice := range a.Notices {
		out.notice("%s", notice)
	}
	if s.Machine != "" {
		a.Agent = remote.Located(s.Machine, a.Agent)[0]
	}
	return result(out, a, func() {
		out.printf("created %s (%s); see it with 'sandboxd agent attach %[1]s'", fullName(s.Machine, a.Name), a.ID)
	})
}

// request describes a new agent, but for its name and command.
func (p *policyFlags) request(remotely bool, cwd string) (r localapi.Create, err error) {
	umask := syscall.Umask(0)
	syscall.Umask(umask)
	size := term.SizeOf(os.Stdout, os.Stdin)
	r = localapi.Create{Env: os.Environ(), Umask: &umask, Cols: size.Cols, Rows: size.Rows}
	if _, r.Dir, err = whereabouts(); err != nil {
		return r, err
	}
	if i := slices.IndexFunc(p.flags, func(f policy.Flag) bool { return !utf8.ValidString(f.Value) }); i >= 0 {
		return r, hint.Wrap(fmt.Errorf("the value of %s is not UTF-8", p.flags[i].Name), "rename the file, or export the variable and give only its name")
	}
	switch {
	case remotely: // nothing of this machine's goes there
		r.Env, r.Umask, r.Dir = nil, nil, cwd
	case cwd != "":
		return r, usage(hint.Wrap(errors.New("--cwd is for another machine"), "add --machine, or change to that folder first"))
	case !sandbox.Within():
		source, err := p.source()
		r.Source = &source
		return r, err
	}
	for _, flag := range p.flags {
		r.Flags = append(r.Flags, flag.Name+"="+flag.Value)
	}
	for _, path := range p.files {
		data, dir, err := policy.Read(path)
		if err != nil {
			return r, err
		}
		r.Policies = append(r.Policies, localapi.Policy{Name: path, Dir: dir, Text: string(data)})
	}
	return r, nil
}

// serveGrants starts the daemon for a run whose grants are of no use without it.
func serveGrants(ctx context.Context, out *output, grants []string) {
	if len(grants) == 0 {
		return
	}
	c, err := daemonControl()
	if err == nil {
		_, err = process.Status(ctx, c.Client())
	}
	if err != nil {
		out.warn("the sandbox cannot use its grants: %v", err)
	}
}

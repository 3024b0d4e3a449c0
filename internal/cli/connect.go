package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sandboxd/internal/daemon/process"
	"sandboxd/internal/hint"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/layout"
	"sandboxd/internal/printable"
	"sandboxd/internal/uplink"
)

const (
	keyVariable = "SANDBOXD_ENROLLMENT_KEY"
	rootHelp    = "the `folder` that other machines work in, once you let them"
	viaHelp     = "reach the hub through the http, https or socks5 proxy at this `URL`, or none"
)

type connection struct {
	uplink.Application
	out                                   *output
	serve                                 []string
	via                                   string
	nonInteractive, acceptRisk, noService bool
}

func newConnect(out *output) *cobra.Command {
	c := &connection{out: out}
	cmd := &cobra.Command{
		Use:   "connect",
		Short: "Join this machine to a workspace",
		Long: "Join this machine to a workspace, with a key from 'sandboxd hub enroll-key'.\n" +
			"The key comes from " + keyVariable + " or a prompt.",
		Example: "  sandboxd connect --name laptop",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // not shown: it may be the key
				return hint.Wrap(errors.New("connect takes no arguments"), "others can read a command line: put the key in %s, or paste it when asked", keyVariable)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&c.MachineName, "name", "", "this machine's `name` in the workspace (default: its host name)")
	flags.StringVar(&c.Root, "root", "", rootHelp)
	flags.StringArrayVar(&c.serve, "serve", nil, "serve these `kinds` to the workspace's machines: ssh, files, agents or none")
	flags.StringVar(&c.Workspace, "workspace", "", "the `name` that this machine calls the workspace (default: the hub's name for it)")
	flags.BoolVar(&c.Replace, "replace", false, "give up another hub's workspace of the same name")
	flags.StringVar(&c.via, "via", "", viaHelp+" (default: your policy's, or HTTPS_PROXY)")
	flags.BoolVar(&c.nonInteractive, "non-interactive", false, "ask nothing; needs --accept-risk")
	flags.BoolVar(&c.acceptRisk, "accept-risk", false, "agree to what joining allows")
	flags.BoolVar(&c.noService, "no-service", false, "neither install nor start the daemon")
	return ownerOnly(cmd)
}

func (c *connection) run(ctx context.Context) error {
	control, err := daemonControl()
	if err != nil {
		return err
	}
	c.nonInteractive = c.nonInteractive || !term.IsTerminal(int(os.Stdin.Fd()))
	if c.Key, err = c.readKey(ctx); err != nil {
		return err
	}
	if c.Via, err = uplink.FindVia(control.Dirs, c.via, c.Key.Hub.URL); err != nil {
		return err
	}
	m, err := c.Plan(control.Dirs)
	if err != nil {
		return err
	}
	if err := c.chooseServed(ctx, control.Dirs, &m); err != nil {
		return err
	}
	if err := c.agree(ctx, m); err != nil {
		return err
	}
	if m.Root != "" && len(m.Serving.Serve) > 0 {
		if m.Root, err = layout.Root(control.Dirs, m.Root); err != nil {
			return err
		}
	}
	if m, err = uplink.Enroll(ctx, control.Dirs, c.Key, m); err != nil {
		return err
	}
	client := control.Running()
	if !c.noService {
		c.install(ctx, control)
		client = control.Client()
	}
	status, err := reload(ctx, client, m)
	if err != nil {
		return fmt.Errorf("this machine has joined %s, but %w", m.Name, err)
	}
	return result(c.out, status, func() {
		c.out.printf("joined the workspace %s as %s", m.Name, m.MachineName)
		if status.Error == process.ErrDown.Error() {
			c.out.notice("it is online while its daemon runs: 'sandboxd daemon start'")
		} else if !status.Connected {
			c.out.warn("the daemon is not connected yet, and keeps trying: %s", status.Error)
		}
	})
}

// install only warns: the key is spent, and a daemon that is started by hand will do for now.
func (c *connection) install(ctx context.Context, control process.Control) {
	service, err := control.Install(ctx)
	for _, notice := range service.Notices {
		c.out.notice("%s", notice)
	}
	if err != nil {
		c.out.warn("the daemon will not start at boot: %v", err)
		c.out.warn("%s", strings.TrimPrefix(hint.Of(err)+"; then run 'sandboxd daemon install'", "; then "))
	}
}

func (c *connection) readKey(ctx context.Context) (hubapi.EnrollmentKey, error) {
	text := os.Getenv(keyVariable)
	if text != "" {
		return hubapi.ParseEnrollmentKey(text)
	}
	if c.nonInteractive {
		return hubapi.EnrollmentKey{}, usage(hint.Wrap(errors.New("there is no enrolment key"),
			"put what 'sandboxd hub enroll-key' prints in %s", keyVariable))
	}
	fd := int(os.Stdin.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return hubapi.EnrollmentKey{}, err
	}
	defer func() { _ = term.Restore(fd, state) }() // after Ctrl-C, too
	text, err = c.prompt(ctx, "Enrolment key (not shown): ", func() (string, error) {
		typed, err := term.ReadPassword(fd)
		fmt.Fprintln(c.out.stderr)
		return string(typed), err
	})
	if err != nil {
		return hubapi.EnrollmentKey{}, err
	}
	return hubapi.ParseEnrollmentKey(text)
}

// prompt leaves read behind if ctx ends, since the process is then about to.
func (c *connection) prompt(ctx context.Context, question string, read func() (string, error)) (string, error) {
	type answer struct {
		text string
		err  error
	}
	fmt.Fprint(c.out.stderr, question)
	answered := make(chan answer, 1)
	go func() {
		text, err := read()
		answered <- answer{text, err}
	}()
	select {
	case a := <-answered:
		if errors.Is(a.err, io.EOF) {
			return "", nil
		}
		return a.text, a.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// terms says what joining allows.
func (c *connection) terms(m uplink.Membership) []string {
	hub := m.Hub.URL
	if !m.Via.Direct() {
		hub += ", through " + m.Via.URL
	}
	lines := []string{
		fmt.Sprintf("This machine will join the workspace %s at %s, as %s.", m.Workspace, hub, m.MachineName),
		"  - The hub and the workspace's machines see its name, and whether it is online.",
		"  - You, and agents whose rules allow one, can reach the workspace's virtual hosts. The hub says where those lead.",
		"  - The hub sees which machines talk, and cannot read what they say.",
	}
	lines = append(lines, servedTerms(m)...)
	if !c.noService {
		lines = append(lines, "  - The daemon is installed as a service, and stays connected.")
	}
	return lines
}

func (c *connection) agree(ctx context.Context, m uplink.Membership) error {
	if !c.acceptRisk || !c.out.quiet {
		for _, line := range c.terms(m) {
			fmt.Fprintln(c.out.stderr, printable.Line(line))
		}
	}
	if c.acceptRisk {
		return nil
	}
	if c.nonInteractive {
		return usage(hint.Wrap(errors.New("joining needs your agreement, and there is nobody to ask"), "add --accept-risk"))
	}
	answer, err := c.prompt(ctx, "Join? [y/N] ", readLine)
	if answer = strings.ToLower(strings.TrimSpace(answer)); err == nil && answer != "y" && answer != "yes" {
		err = errors.New("not joined; the key is still unused")
	}
	return err
}

package registry

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"sandboxd/internal/hint"
	"sandboxd/internal/layout"
	"sandboxd/netns"
)

const (
	askWait   = time.Minute
	maxOutput = 4 << 20
)

// session is a throwaway sandbox with no network, no project and an empty home.
type session struct {
	box     *netns.Sandbox
	program string
	plain   layout.Environ // without the user's settings
	users   layout.Environ // with them
}

// Ask runs the tool.
func (q Question) Ask() (Answer, error) {
	if err := os.MkdirAll(q.dirs.Homes(), 0o700); err != nil {
		return Answer{}, err
	}
	home, err := os.MkdirTemp(q.dirs.Homes(), ".throwaway-")
	if err != nil {
		return Answer{}, err
	}
	defer os.RemoveAll(home)
	view, err := layout.Plan(layout.Request{Dirs: q.dirs, WorkDir: "/", Environ: q.environ, Home: home})
	if err != nil {
		return Answer{}, err
	}
	s := session{program: q.Program, plain: view.Environ, users: slices.Concat(view.Environ, q.variables)}
	for _, f := range q.Settings { // in memory, since they hold credentials
		target := "/.sandboxd/settings/" + f.variable
		view.Mounts = append(view.Mounts, netns.Mount{Kind: netns.File, Target: target, Data: f.Data})
		s.users.Set(f.variable, target)
	}
	ctx, cancel := context.WithTimeout(context.Background(), askWait)
	defer cancel()
	s.box, _, err = netns.Start(ctx, netns.Spec{Hostname: "sandbox", Mounts: func() ([]netns.Mount, error) { return view.Mounts, nil }})
	if err != nil {
		return Answer{}, err
	}
	defer s.box.Close()
	defer context.AfterFunc(ctx, s.box.Close)()
	answer, err := q.tool.ask(s)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%s did not answer within %s", q.Program, askWait)
	}
	if hint.Of(err) != "" {
		return Answer{}, err
	}
	return answer, hint.Wrap(err, "check the tool's settings, or leave out the preset and name the registry with --allow")
}

// run returns what the tool prints. Its errors are left out, as they may quote a credential.
func (s session) run(env layout.Environ, args ...string) ([]byte, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	process, err := s.box.Run(netns.Command{Args: append([]string{s.program}, args...), Env: env, Dir: "/", Stdio: [3]*os.File{1: w}})
	w.Close()
	if err != nil {
		r.Close()
		return nil, err
	}
	out, err := io.ReadAll(io.LimitReader(r, maxOutput))
	r.Close() // a tool that says more must not wait for us
	if status := process.Wait(); status != 0 {
		return nil, fmt.Errorf("'%s %s' ended with status %d, in a sandbox with no network", s.program, strings.Join(args, " "), status)
	}
	return out, err
}

package worktree

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"sandboxd/internal/gitguard"
	"sandboxd/internal/hint"
	"sandboxd/internal/written"
	"sandboxd/netns"
)

// maxOutput bounds what we read of git's answers and of its files.
const maxOutput = 64 << 20

// helper is a throwaway sandbox for git, with no network and no home.
type helper struct {
	*netns.Sandbox
	env []string
}

// helper starts one that has the user's harmless git settings, as they apply in t's repository.
func (t *Tree) helper(ctx context.Context, mounts ...netns.Mount) (*helper, error) {
	s := t.store
	box, _, err := netns.Start(ctx, netns.Spec{Hostname: "sandbox", Mounts: func() ([]netns.Mount, error) {
		user := gitguard.User{Home: s.Dirs.Home, Getenv: s.Environ.Get}
		settings, _ := user.Settings(t.Project, t.repository(), written.Open(s.Dirs.Written())) // the agent's start reports them
		etc := map[string][]byte{}
		for path, data := range settings {
			etc[filepath.Base(path)] = data
		}
		system, err := netns.System(etc)
		return append(system, mounts...), err
	}})
	if err != nil {
		return nil, err
	}
	return &helper{box, []string{
		"PATH=" + s.searchPath(), "HOME=/nonexistent", "LC_ALL=C", "GIT_CONFIG_SYSTEM=" + gitguard.SystemConfig,
		"GIT_COMMITTER_NAME=sandboxd", "GIT_COMMITTER_EMAIL=sandboxd@localhost",
		"GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1", "GIT_ALLOW_PROTOCOL=none",
		"GIT_CONFIG_PARAMETERS='core.hookspath=/dev/null' 'core.fsmonitor=false' 'core.commitgraph=false' 'core.quotepath=false'",
	}}, nil
}

// searchPath adds the user's folders of programs that only an administrator writes.
func (s Store) searchPath() string {
	path := "/usr/local/bin:/usr/bin:/bin"
	for _, dir := range filepath.SplitList(s.Environ.Get("PATH")) {
		if dir, _ = filepath.EvalSymlinks(dir); strings.HasPrefix(dir, "/nix/store/") || strings.HasPrefix(dir, "/gnu/store/") {
			path += ":" + dir
		}
	}
	return path
}

// step is one command of a helper.
type step struct {
	args   []string
	env    []string
	dir    string
	stdin  io.Reader
	stdout io.Writer // if nil, run returns it
}

// script makes a step of a shell script, which stops at the first failure.
func script(text string, args ...string) step {
	return step{args: append([]string{"sh", "-ec", text, "sh"}, args...)}
}

func (s step) with(env ...string) step {
	s.env = slices.Concat(s.env, env)
	return s
}

// looking is for a step that compares files in a read-only worktree, which Git LFS cannot do without storing them.
func (s step) looking() step {
	return s.with("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=lfs.storage", "GIT_CONFIG_VALUE_0=/tmp/lfs")
}

func (h *helper) run(ctx context.Context, s step) (string, error) {
	var near, far [3]*os.File
	closeAll := func(files *[3]*os.File) {
		for _, f := range files {
			f.Close()
		}
	}
	defer closeAll(&near)
	defer closeAll(&far)
	for i := range near {
		var err error
		if near[i], far[i], err = os.Pipe(); err != nil {
			return "", err
		}
	}
	near[0], far[0] = far[0], near[0]
	for _, f := range far {
		f.Fd() // which makes it block: git takes an empty pipe that does not for the end of its input
	}
	process, err := h.Run(netns.Command{Args: s.args, Env: slices.Concat(h.env, s.env), Dir: cmp.Or(s.dir, "/"), Stdio: far})
	closeAll(&far)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() {
		_ = process.SignalGroup(syscall.SIGKILL) // it may have ended
		closeAll(&near)
	})()
	var out, complaint bytes.Buffer
	var copying sync.WaitGroup
	copying.Go(func() {
		if s.stdin != nil {
			_, _ = io.Copy(near[0], s.stdin) // git notices input that is cut short
		}
		near[0].Close()
	})
	copying.Go(func() {
		_, _ = io.CopyN(&complaint, near[2], 2000)
		_, _ = io.Copy(io.Discard, near[2])
	})
	if s.stdout != nil {
		_, err = io.Copy(s.stdout, near[1])
	} else if _, err = io.Copy(&out, io.LimitReader(near[1], maxOutput)); out.Len() == maxOutput {
		err = fmt.Errorf("git's answer is over %d MiB", maxOutput>>20)
	}
	near[1].Close()
	status := process.Wait()
	copying.Wait()
	const notFound = 127
	switch said := strings.Join(strings.Fields(complaint.String()), " "); {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err == nil && status == notFound:
		return "", hint.Wrap(errors.New(said), "install git in the system's folders, such as /usr/bin")
	case err == nil && status != 0:
		return "", errors.New(cmp.Or(said, fmt.Sprintf("git ended with status %d", status)))
	}
	return strings.TrimSuffix(out.String(), "\n"), err
}

// homeMounts shows the user's repository. Its config and hooks are never writable.
func (t *Tree) homeMounts(writable bool) []netns.Mount {
	mounts := []netns.Mount{{Source: t.Common, Target: t.Common, Writable: writable}}
	for _, path := range append([]string{t.Common + "/config", t.Common + "/hooks"}, t.Alternates...) {
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() != os.ModeSymlink {
			mounts = append(mounts, netns.Mount{Source: path, Target: path})
		}
	}
	return mounts
}

// atHome makes a step work in the user's repository, whose checkout is not there.
func (t *Tree) atHome(s step) step {
	return s.with("GIT_DIR="+t.Common, "GIT_WORK_TREE=/tmp", "branch=refs/heads/"+t.Branch, "aside="+t.aside())
}

// ownMounts shows the worktree.
func (t *Tree) ownMounts(writable bool) []netns.Mount {
	top := t.Path()
	return []netns.Mount{
		{Source: top, Target: top, Writable: writable},
		{Source: top + "/.git", Target: top + "/.git"},
		{Source: filepath.Join(t.folder, gitFolder), Target: gitInside, Writable: writable},
		{Source: filepath.Join(t.folder, borrowed), Target: borrowedInside},
	}
}

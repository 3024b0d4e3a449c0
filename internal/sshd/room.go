package sshd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sandboxd/internal/agent"
	"sandboxd/internal/hint"
	"sandboxd/internal/layout"
	"sandboxd/internal/remote"
	"sandboxd/internal/sandbox"
	"sandboxd/internal/serving"
	"sandboxd/internal/shell"
)

// room is where a connection's shells run. It lasts as long as the connection,
// unless the terms that it was made on are withdrawn.
type room struct {
	*shell.Keeper
	hold *remote.Visit
}

func (r *room) usable() bool {
	if r == nil {
		return false
	}
	select {
	case <-r.Ended():
		return false
	default:
		return r.hold.Context().Err() == nil
	}
}

// enter returns the room, and makes one if there is none. ctx is the connection's.
func (c *connection) enter(ctx context.Context) (*room, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.room.usable() {
		return c.room, nil
	}
	hold, err := c.visit.Hold(serving.SSH)
	if err != nil {
		return nil, err
	}
	r := &room{hold: hold}
	config, err := c.configure(hold)
	if err == nil {
		r.Keeper, err = shell.Start(config)
	}
	if err != nil {
		hold.End(0, 0, err)
		return nil, err
	}
	c.work.Go(func() {
		select {
		case <-ctx.Done():
		case <-hold.Context().Done():
		case <-r.Ended():
		}
		if warnings := r.Close(); warnings != "" {
			c.Log.Warn("a remote shell has ended", "caller", hold.Caller.String(), "warnings", warnings)
		}
		hold.End(0, 0, nil)
	})
	c.room = r
	return r, nil
}

func (c *connection) configure(v *remote.Visit) (config shell.Config, err error) {
	const longestName = 64
	env := layout.Environ(slices.Clone(c.Environ))
	user, program := shell.Account()
	if env.Set("SHELL", program); user != "" {
		env.Set("USER", user)
		env.Set("LOGNAME", user)
	}
	name := "ssh-" + v.Caller.Machine.Name
	s := &config.Sandbox
	*s = agent.Config{Kind: agent.Foreground, ID: sandbox.NewID(), Name: name[:min(len(name), longestName)], Command: []string{program}, Environ: env}
	if config.Unsandboxed = v.Unsandboxed; v.Unsandboxed && v.Asks() {
		return config, hint.Wrap(errors.New("your shell on this machine is not sandboxed, so no policy can be given to it"), "leave the flags out")
	} else if v.Unsandboxed {
		return config, nil
	}
	// The folder's own home may hold the logins of the owner's agents.
	home := "remote-" + v.Caller.Machine.ID
	if !v.Caller.Agent.Owner() {
		home = "remote-" + s.ID
	}
	if strings.ContainsAny(home, "/.") { // an id is the hub's word
		return config, fmt.Errorf("%q is not a machine's id", v.Caller.Machine.ID)
	}
	if s.Source, err = v.Source(home); !v.Caller.Agent.Owner() {
		config.Throwaway = layout.NamedHome(s.Source.Dirs, home)
	}
	return config, err
}

// workDir returns the folder that a caller names, which must lie in the root.
func workDir(root, dir string) (string, error) {
	const advice = "give a folder in the workspace root, relative to it"
	relative := filepath.Clean(dir)
	if filepath.IsAbs(dir) {
		relative, _ = filepath.Rel(root, dir) // both are absolute
	}
	if relative == "." {
		return root, nil
	}
	top, err := os.OpenRoot(root)
	if err != nil {
		return "", err
	}
	defer top.Close()
	info, err := top.Stat(relative)
	errno, system := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", hint.Wrap(fmt.Errorf("there is no folder %.200q in the workspace root", dir), advice)
	case system:
		return "", hint.Wrap(fmt.Errorf("cannot enter %.200q: %w", dir, errno), advice)
	case err != nil:
		return "", hint.Wrap(fmt.Errorf("%.200q is outside the workspace root", dir), advice)
	case !info.IsDir():
		return "", hint.Wrap(fmt.Errorf("%.200q is not a folder", dir), advice)
	}
	return filepath.Join(root, relative), nil
}

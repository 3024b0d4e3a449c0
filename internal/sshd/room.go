package sshd

import (
	"context"
	"errors"
	"slices"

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
	home, err := v.Home(s.ID)
	if err != nil {
		return config, err
	}
	if s.Source, err = v.Source(home); !v.Caller.Agent.Owner() {
		config.Throwaway = layout.NamedHome(s.Source.Dirs, home)
	}
	return config, err
}

package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"sandboxd/internal/agent"
	"sandboxd/internal/daemon/process"
	"sandboxd/internal/dirs"
	"sandboxd/internal/localapi"
	"sandboxd/internal/sandbox"
	"sandboxd/internal/term"
)

// Session is a command's way to the daemon: the owner's socket or, inside a
// sandbox, its supervisor.
type Session struct {
	localapi.Client
	// own is set for the owner, whose terminals go straight to the supervisor.
	own *dirs.Dirs
	// Machine is set if the agents are another machine's.
	Machine string
}

// Connect opens nothing yet.
func Connect() (Session, error) {
	if sandbox.Within() {
		return Session{Client: agent.Own().API()}, nil
	}
	d, err := dirs.Find()
	return Session{Client: process.Control{Dirs: d, Environ: os.Environ()}.Client(), own: &d}, err
}

// Attach opens a stream to the terminal of the agent with this id.
func (s Session) Attach(ctx context.Context, id string, readOnly bool) (conn io.ReadWriteCloser, err error) {
	if s.Machine != "" {
		return s.attachThere(ctx, id, readOnly)
	}
	var e agent.Entry
	if s.own == nil {
		conn, err = localapi.AttachAgent.Open(ctx, s.Client, localapi.Target{Target: id})
	} else if e, err = agent.Get(*s.own, id); err == nil {
		conn, err = e.Attach(ctx)
	}
	if errors.Is(err, fs.ErrNotExist) || localapi.CodeOf(err) == localapi.NotFound {
		err = fmt.Errorf("%w: the agent has been deleted", term.ErrRefused)
	}
	return conn, err
}

// Exec opens a stream for a second command in the agent with this id.
func (s Session) Exec(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	if s.Machine != "" {
		return nil, localapi.Errorf(localapi.Denied, "a second command cannot be run in another machine's agent").
			WithHint("for a shell there, use 'sandboxd ssh %s'", s.Machine)
	}
	if s.own == nil {
		return localapi.ExecAgent.Open(ctx, s.Client, localapi.Target{Target: id})
	}
	e, err := agent.Get(*s.own, id)
	if err != nil {
		return nil, err
	}
	return e.OpenExec()
}

// Package handoff is the daemon's private SOCKS5 socket, where supervisors and
// the owner's commands ask for virtual hosts.
//
// The user name is the fields of an [Agent] with spaces between, and the
// password is the workspace. Neither is a secret: only the
// owner's processes, outside any sandbox, can connect.
//
// A unix socket cannot be reset, so a cut stream would end as if it were whole.
// A successful reply therefore brings one end of a loopback TCP connection, and
// the bytes go through that. A failure is followed by its cause, as text.
package handoff

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"sandboxd/internal/dirs"
	"sandboxd/internal/duplex"
	"sandboxd/internal/hint"
	"sandboxd/internal/localsock"
	"sandboxd/socks"
)

const (
	admitted     = "\x05\x02\x01\x00" // SOCKS5's answers to the greeting and the login
	wakePatience = 3 * time.Second    // for those, which show that the daemon is awake
	maxCause     = 2 << 10
	maxGreeting  = 256 // clients that have yet to say what they want
)

// SocketPath is where the daemon listens.
func SocketPath(d dirs.Dirs) string { return filepath.Join(d.Daemon(), "socks.sock") }

// Agent is whom a machine acts for. The zero Agent is the machine's owner.
type Agent struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Founder is set for a child, whose own name an agent chose. It is the name
	// of the ancestor that the owner started.
	Founder string `json:"founder,omitempty"`
}

// Owner reports whether it is the owner.
func (a Agent) Owner() bool { return a == Agent{} }

// Title is a name that no agent can give itself or a child: NAME, or FOUNDER/NAME.
func (a Agent) Title() string { return strings.TrimPrefix(a.Founder+"/"+a.Name, "/") }

// Request asks for a connection to a virtual host.
type Request struct {
	Agent     Agent
	Workspace string // empty for the default one
	Host      string
	Port      uint16
}

// ErrNoDaemon says that nobody took the request.
var ErrNoDaemon = errors.New("the daemon is not running")

// failure is the daemon's account of a connection that it could not make.
type failure struct {
	reply        []byte
	text, advice string
}

func (f failure) Error() string { return f.text }
func (f failure) Hint() string  { return f.advice }

func (f failure) Is(target error) bool {
	return (target == fs.ErrPermission || target == syscall.ECONNREFUSED) && bytes.Equal(f.reply, socks.Reply(target))
}

// Dial returns once the service has accepted. It never starts the daemon. A
// denial matches fs.ErrPermission, and a refusal syscall.ECONNREFUSED.
func Dial(ctx context.Context, d dirs.Dirs, r Request) (*net.TCPConn, error) {
	conn, err := localsock.Dial(SocketPath(d))
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, hint.Wrap(ErrNoDaemon, "start it with 'sandboxd daemon start'")
	} else if err != nil {
		return nil, silent(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	out, err := exchange(conn, r)
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return out, err
}

func exchange(conn *net.UnixConn, r Request) (*net.TCPConn, error) {
	_ = conn.SetDeadline(time.Now().Add(wakePatience)) // these fail only if the read does too
	_, _ = conn.Write(socks.Request(r.Agent.ID+" "+r.Agent.Name+" "+r.Agent.Founder, r.Workspace, r.Host, r.Port))
	answer := make([]byte, len(admitted))
	if _, err := io.ReadFull(conn, answer); err != nil {
		return nil, silent(err)
	} else if string(answer) != admitted {
		return nil, hint.Wrap(errors.New("the daemon serves only its owner, in the network namespace that started it"),
			"run 'sandboxd daemon restart' from here")
	}
	_ = conn.SetDeadline(time.Time{})
	answer, out, err := Receive(conn)
	switch size := len(socks.Reply(nil)); {
	case out != nil:
		return out, nil
	case err != nil || len(answer) < size:
		return nil, silent(err)
	default:
		text, advice, _ := strings.Cut(string(answer[size:]), "\x00")
		return nil, failure{answer[:size], text, advice}
	}
}

// silent does not wrap: a daemon that refuses is not a service that refuses.
func silent(err error) error {
	return hint.Wrap(errors.New(fmt.Sprint("the daemon does not answer: ", err)), "run 'sandboxd daemon restart', which disturbs no agent")
}

// Serve answers the requests of l, which yields unix connections of the owner,
// until ctx ends. Then it resets every connection and waits for them.
func Serve(ctx context.Context, l net.Listener, pairs *Pairs, dial func(context.Context, Request) (net.Conn, error)) error {
	return duplex.Serve(ctx, l, maxGreeting, func(ctx context.Context, client net.Conn, release func()) {
		r, err := greet(ctx, client)
		if release(); err != nil {
			client.Close()
			return
		}
		if near, far := answer(ctx, client.(*net.UnixConn), pairs, func(ctx context.Context) (net.Conn, error) { return dial(ctx, r) }); near != nil {
			duplex.JoinContext(ctx, near, far)
		}
	})
}

func greet(ctx context.Context, client net.Conn) (r Request, err error) {
	_ = client.SetDeadline(time.Now().Add(wakePatience)) // these fail only if the read does too
	defer func() { _ = client.SetDeadline(time.Time{}) }()
	var answers bytes.Buffer // the client sends everything at once
	_, r.Host, r.Port, err = socks.Handshake(ctx, struct {
		io.Reader
		io.Writer
	}{bufio.NewReaderSize(client, 1<<10), &answers}, func(ctx context.Context, user, password string) (context.Context, bool) {
		fields := strings.Split(user, " ")
		if len(fields) < 3 { // a later release may add more
			return ctx, false
		}
		r.Agent, r.Workspace = Agent{fields[0], fields[1], fields[2]}, password
		return ctx, true
	})
	_, unsent := answers.WriteTo(client)
	return r, errors.Join(err, unsent)
}

// answer closes client. Unless it fails, it returns the two connections to join.
func answer(ctx context.Context, client *net.UnixConn, pairs *Pairs, dial func(context.Context) (net.Conn, error)) (near, far net.Conn) {
	var watching sync.WaitGroup
	defer watching.Wait()
	defer client.Close()
	ctx, cancel := context.WithCancel(ctx)
	watching.Go(func() {
		defer cancel()
		_, _ = client.Read(make([]byte, 1)) // returns when the client gives up
	})
	far, err := dial(ctx)
	if err == nil {
		if near, err = pairs.send(ctx, client, socks.Reply(nil)); err == nil {
			return near, far
		}
		_ = duplex.Abort(far) // nobody else has it, so this cannot fail
	}
	cause := err.Error() + "\x00" + hint.Of(err)
	_, _ = client.Write(append(socks.Reply(err), cause[:min(len(cause), maxCause)]...)) // fails only if the client has gone
	return nil, nil
}

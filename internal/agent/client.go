package agent

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"sandboxd/internal/hint"
	"sandboxd/internal/localsock"
	"sandboxd/internal/sandbox"
)

const (
	wakePatience = 3 * time.Second  // for the head of an answer
	callPatience = 15 * time.Second // for the whole of a call
)

// The ways in which a supervisor is out of reach.
var (
	ErrEnded    = errors.New("the sandbox has ended")
	ErrStopped  = errors.New("the sandbox's supervisor is stopped")
	ErrNoAnswer = errors.New("the sandbox's supervisor does not answer")
)

// Client makes requests of one supervisor. It holds nothing open between them,
// and gives up on a supervisor that is stopped or hung.
type Client struct {
	dial func() (*net.UnixConn, error)
}

// Client returns a client of the control socket.
func (e Entry) Client() Client {
	return Client{func() (*net.UnixConn, error) {
		conn, err := dialUnix(filepath.Join(e.folder, controlFile))
		if (err == nil || errors.Is(err, ErrNoAnswer)) && stopped(e.PID) {
			if err == nil {
				conn.Close() // it stays in the queue, and makes the supervisor look at its stamp on waking
			}
			return nil, hint.Wrap(ErrStopped, "continue it, with fg in its terminal or 'kill -CONT %d'", e.PID)
		}
		if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
			return nil, ErrEnded
		}
		return conn, err
	}}
}

// Own returns a client of the supervisor of the sandbox that the caller is in.
func Own() Client {
	return Client{func() (*net.UnixConn, error) {
		conn, err := dialUnix(sandbox.InsideSocket)
		if err != nil {
			return nil, hint.Wrap(fmt.Errorf("cannot reach this sandbox's supervisor: %w", err),
				"run this outside any further sandbox that the agent puts its commands in")
		}
		return conn, nil
	}}
}

// dialUnix never waits: a full queue is an error.
func dialUnix(path string) (*net.UnixConn, error) {
	conn, err := localsock.Dial(path)
	if errors.Is(err, syscall.EAGAIN) {
		return nil, ErrNoAnswer
	}
	return conn, err
}

// stopped only saves the wait for an answer that cannot come.
func stopped(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" T"))
}

// request returns the body of the answer, which ends with ctx or hangUp.
func (c Client) request(ctx context.Context, name string, body []byte) (answer io.Reader, hangUp func(), err error) {
	conn, err := c.dial()
	if err != nil {
		return nil, nil, err
	}
	forget := context.AfterFunc(ctx, func() { conn.Close() })
	hangUp = func() {
		forget()
		conn.Close()
	}
	if answer, err = exchange(conn, name, body); err != nil {
		hangUp()
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}
	return answer, hangUp, err
}

func exchange(conn net.Conn, name string, body []byte) (io.Reader, error) {
	request, err := http.NewRequest(http.MethodPost, "http://supervisor"+protocolPrefix+name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(wakePatience)) // these fail only once it is closed
	defer func() { _ = conn.SetDeadline(time.Time{}) }()
	_ = request.Write(conn)                                            // a refusal may come before the request is read
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // the caller closes conn
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, ErrNoAnswer
	case err != nil:
		return nil, ErrEnded
	case response.StatusCode == http.StatusOK:
		return response.Body, nil
	case response.StatusCode == http.StatusNotFound:
		return nil, hint.Wrap(fmt.Errorf("the sandbox's supervisor does not know the request %q", name),
			"it was started by another release of sandboxd; start it again")
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
	return nil, errors.New(string(bytes.TrimSpace(text)))
}

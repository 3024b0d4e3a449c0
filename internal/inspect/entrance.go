package inspect

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"sandboxd/internal/duplex"
)

// entrance is the sandbox's side of an inspected connection. It is usually
// given the sandbox's own socket, which saves a copy. Read or written instead,
// it is a connection in memory.
type entrance struct {
	pipeEnd
	far     pipeEnd
	serve   func(client net.Conn) // called once; with nil if no client ever came
	chosen  sync.Once
	unwatch func() bool
}

var _ duplex.Taker = (*entrance)(nil)

func newEntrance(life context.Context, serve func(net.Conn)) *entrance {
	upFar, upNear := net.Pipe()
	downNear, downFar := net.Pipe()
	e := &entrance{pipeEnd: pipeEnd{downNear, upNear}, far: pipeEnd{upFar, downFar}, serve: serve}
	e.unwatch = context.AfterFunc(life, e.giveUp)
	return e
}

func (e *entrance) Take(client net.Conn) (taken bool) {
	e.chosen.Do(func() { taken = true })
	if taken {
		e.unwatch()
		e.serve(client)
	}
	return taken
}

func (e *entrance) start() {
	e.chosen.Do(func() {
		e.unwatch()
		go e.serve(e.far)
	})
}

func (e *entrance) giveUp() {
	e.chosen.Do(func() {
		e.far.Close()
		e.serve(nil)
	})
}

func (e *entrance) Read(p []byte) (int, error) {
	e.start()
	return e.pipeEnd.Read(p)
}

func (e *entrance) Write(p []byte) (int, error) {
	e.start()
	return e.pipeEnd.Write(p)
}

func (e *entrance) Close() error {
	e.unwatch()
	e.giveUp()
	return e.pipeEnd.Close()
}

// pipeEnd has a pipe for each direction, so that one can end alone.
type pipeEnd struct {
	net.Conn // is read
	out      net.Conn
}

func (p pipeEnd) Write(data []byte) (int, error)     { return p.out.Write(data) }
func (p pipeEnd) CloseWrite() error                  { return p.out.Close() }
func (p pipeEnd) Close() error                       { return errors.Join(p.Conn.Close(), p.out.Close()) }
func (p pipeEnd) SetWriteDeadline(t time.Time) error { return p.out.SetWriteDeadline(t) }

func (p pipeEnd) SetDeadline(t time.Time) error {
	return errors.Join(p.SetReadDeadline(t), p.SetWriteDeadline(t))
}

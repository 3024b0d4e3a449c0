package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	frames "sandboxd/internal/frame"
	"sandboxd/internal/layout"
	"sandboxd/internal/term"
	"sandboxd/netns"
)

// hangUpGrace is how long a shell whose caller has gone has to end its jobs.
const hangUpGrace = time.Second

// second is a command that exec started.
type second struct {
	wire     *frames.Conn
	process  *netns.Process
	terminal bool
	ours     [3]*os.File // our ends of its streams; a terminal is the first two
}

func (s *Supervisor) exec(_ context.Context, conn net.Conn) {
	x := &second{wire: frames.New(conn, maxExecFrame)}
	defer func() {
		for _, f := range x.ours {
			f.Close()
		}
	}()
	_ = conn.SetReadDeadline(time.Now().Add(callPatience))
	kind, body, err := x.wire.Read()
	_ = conn.SetReadDeadline(time.Time{})
	var request execRequest
	if err = cmp.Or(err, json.Unmarshal(body, &request)); err == nil && (kind != execStart || len(request.Args) == 0) {
		err = errors.New("no command was given")
	}
	if err == nil {
		err = x.start(s, request)
	}
	if err != nil {
		_ = writeJSON(x.wire, execEnd, execResult{failure: failureOf(err)})
		return
	}

	var input, output sync.WaitGroup
	queue := make(chan []byte, execWindow)
	input.Go(func() { x.listen(queue) })
	input.Go(func() { x.feed(queue) })
	for i, kind := range []frames.Kind{execStdout, execStderr} {
		if f := x.ours[i+1]; f != nil {
			output.Go(func() { term.Follow(f, func(b []byte) { _ = x.wire.Write(kind, b) }) })
		}
	}
	status := x.process.Wait()
	for _, f := range x.ours {
		_ = f.SetDeadline(time.Now()) // what it left running may hold them open
	}
	output.Wait()
	_ = writeJSON(x.wire, execEnd, execResult{Exit: status})
	conn.Close()
	input.Wait()
}

func (x *second) start(s *Supervisor, r execRequest) (err error) {
	var args []string
	for _, arg := range r.Args {
		args = append(args, string(arg))
	}
	c := s.sandbox.Command(args)
	defer func() {
		for _, f := range c.Stdio {
			f.Close()
		}
	}()
	if x.terminal = r.Terminal; x.terminal {
		near, far, err := s.sandbox.Box.OpenTerminal()
		if err != nil {
			return err
		}
		x.ours, c.Stdio, c.Terminal = [3]*os.File{near, near}, [3]*os.File{far, far, far}, far
		c.Env = slices.Clone(c.Env)
		(*layout.Environ)(&c.Env).Set("TERM", cmp.Or(r.Type, terminalType))
		if err := r.Size.Apply(near); err != nil {
			return err
		}
	}
	for i := 0; i < len(c.Stdio) && !x.terminal; i++ {
		if x.ours[i], c.Stdio[i], err = os.Pipe(); err != nil {
			return err
		}
		if i == 0 {
			x.ours[i], c.Stdio[i] = c.Stdio[i], x.ours[i]
		}
		c.Stdio[i].Fd() // makes the command's end blocking
	}
	x.process, err = s.sandbox.Box.Run(c)
	return ExplainCommand(args[0], err)
}

// listen serves the caller until it goes, and then kills the command. A signal
// fails only if that has ended.
func (x *second) listen(queue chan<- []byte) {
	defer close(queue)
	for {
		kind, body, err := x.wire.Read()
		if err != nil || kind == execInput && (len(queue) == cap(queue) || len(body) > frames.Chunk) {
			break
		}
		var size term.Size
		switch {
		case kind == execInput:
			queue <- bytes.Clone(body)
		case kind == execSignal && len(body) == 1:
			_ = x.process.SignalGroup(unix.Signal(body[0]))
		case kind == execResize && x.terminal && json.Unmarshal(body, &size) == nil:
			_ = size.Apply(x.ours[0])
		}
	}
	if x.terminal {
		_ = x.process.SignalGroup(unix.SIGHUP)
		select {
		case <-x.process.Done():
		case <-time.After(hangUpGrace):
		}
	}
	_ = x.process.SignalGroup(unix.SIGKILL)
}

// feed drops what the command can no longer take, and then asks for no more.
func (x *second) feed(queue <-chan []byte) {
	for b := range queue {
		var err error
		switch {
		case len(b) > 0:
			_, err = x.ours[0].Write(b)
		case x.terminal:
			_, err = x.ours[0].WriteString("\x04")
		default:
			err = x.ours[0].Close()
		}
		if err == nil {
			_ = x.wire.Write(execTaken)
		}
	}
}

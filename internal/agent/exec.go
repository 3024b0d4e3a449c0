package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	frames "sandboxd/internal/frame"
	"sandboxd/internal/hint"
	"sandboxd/internal/term"
)

// The protocol of exec, in frames. Unknown kinds are ignored.
const (
	// From the caller, which begins with a start.
	execStart  frames.Kind = 'S' // an execRequest, in JSON
	execInput  frames.Kind = 'I' // bytes; none means the end of input
	execResize frames.Kind = 'R' // a term.Size, in JSON
	execSignal frames.Kind = 'G' // one byte
	// To the caller.
	execTaken  frames.Kind = 'T' // one frame of input was taken
	execStdout frames.Kind = '1'
	execStderr frames.Kind = '2'
	execEnd    frames.Kind = 'X' // an execResult, in JSON; the last frame

	// execWindow is how many frames of input may be waiting. It keeps the supervisor
	// reading, so it sees signals, and the caller's going, whatever the command does.
	execWindow   = 16
	maxExecFrame = 4 << 20
)

type execRequest struct {
	Args     [][]byte  `json:"args"` // not strings, which JSON would make UTF-8
	Terminal bool      `json:"terminal"`
	Type     string    `json:"type"`
	Size     term.Size `json:"size"`
}

type execResult struct {
	Exit int `json:"exit"`
	failure
}

func writeJSON[T any](conn *frames.Conn, kind frames.Kind, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return conn.Write(kind, body)
}

// OpenExec returns a stream for Exec.Run.
func (e Entry) OpenExec() (io.ReadWriteCloser, error) {
	conn, err := e.Client().open(rawExec)
	if errors.Is(err, ErrEnded) {
		err = hint.Wrap(err, "a second command needs a sandbox that is still running")
	}
	return conn, err
}

// Exec is a second command for a live sandbox. It has the first one's variables,
// working folder, rules and caps.
type Exec struct {
	Args []string
	// Terminal runs it on a terminal of its own. If Stdin is a terminal, it is
	// raw meanwhile, and lends its size. Stderr is then not used.
	Terminal       bool
	Stdin          *os.File // nil for none
	Stdout, Stderr io.Writer
	Signals        <-chan os.Signal // passed on to its process group
}

// Run runs the command over conn, closes conn, and returns the exit status. The
// error may be a CommandError. If ctx ends or conn breaks, the command is killed.
func (x Exec) Run(ctx context.Context, conn io.ReadWriteCloser) (int, error) {
	var senders sync.WaitGroup
	defer senders.Wait()
	defer conn.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(ctx, func() { conn.Close() })

	request := execRequest{Terminal: x.Terminal}
	for _, arg := range x.Args {
		request.Args = append(request.Args, []byte(arg))
	}
	var resized <-chan os.Signal
	if x.Terminal && x.Stdin != nil {
		console, err := term.OpenConsole(x.Stdin)
		if err != nil {
			return 0, err
		}
		defer console.Close()
		resized, request.Size, request.Type = console.Resized, term.SizeOf(x.Stdin), os.Getenv("TERM")
	}
	wire := frames.New(conn, maxExecFrame)
	if err := writeJSON(wire, execStart, request); err != nil {
		return 0, err
	}
	// A write fails only when conn has, which the read below reports.
	waiting := make(chan struct{}, execWindow)
	senders.Go(func() {
		if err := x.sendInput(ctx, wire, waiting); err != nil {
			cancel(fmt.Errorf("read standard input: %w", err))
		}
	})
	senders.Go(func() {
		for {
			select {
			case <-resized:
				_ = writeJSON(wire, execResize, term.SizeOf(x.Stdin))
			case sig := <-x.Signals:
				_ = wire.Write(execSignal, []byte{byte(sig.(syscall.Signal))})
			case <-ctx.Done():
				return
			}
		}
	})
	status, err := x.receive(wire, waiting)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return status, err
}

func (x Exec) sendInput(ctx context.Context, wire *frames.Conn, waiting chan<- struct{}) error {
	send := func(b []byte) bool {
		select {
		case waiting <- struct{}{}:
			return wire.Write(execInput, b) == nil
		case <-ctx.Done():
			return false
		}
	}
	if x.Stdin != nil {
		// nohup leaves a write-only stdin.
		if err := term.ReadUntil(ctx, x.Stdin, send); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EBADF) {
			return err
		}
	}
	send(nil)
	return nil
}

func (x Exec) receive(wire *frames.Conn, waiting <-chan struct{}) (int, error) {
	for {
		kind, body, err := wire.Read()
		if err != nil {
			return 0, fmt.Errorf("lost the command: %w", err)
		}
		switch kind {
		case execTaken:
			select {
			case <-waiting:
			default:
			}
		case execStdout:
			_, err = x.Stdout.Write(body)
		case execStderr:
			_, err = x.Stderr.Write(body)
		case execEnd:
			var result execResult
			err := json.Unmarshal(body, &result)
			return result.Exit, cmp.Or(err, result.err())
		}
		if err != nil {
			return 0, fmt.Errorf("the command's output was lost: %w", err)
		}
	}
}

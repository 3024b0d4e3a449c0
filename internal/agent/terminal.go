package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"sandboxd/internal/hint"
	"sandboxd/internal/term"
)

const (
	callRead call[int, []string] = "read"
	// streamInput sends nothing. It is a stream because a program may take long to read.
	streamInput stream[inputRequest, nothing] = "input"

	maxInput = 8 * term.MaxPrompt // JSON may take six bytes for one
)

type inputRequest struct {
	Keys   []string `json:"keys,omitempty"`
	Prompt *string  `json:"prompt,omitempty"`
	Once   string   `json:"once,omitempty"` // an operation's id
}

// terminal waits for the command to have been started.
func (s *Supervisor) terminal(ctx context.Context) (*term.Terminal, error) {
	if err := s.Record().needTerminal(); err != nil {
		return nil, err
	}
	for {
		changed := s.changed.Next()
		if b := s.background.Load(); b != nil {
			return b.terminal, nil
		}
		if err := await(ctx, changed); err != nil {
			return nil, err
		}
	}
}

func (r Record) needTerminal() error {
	if r.Kind == Background {
		return nil
	}
	return hint.Wrap(fmt.Errorf("%s runs in the foreground, on the terminal that started it", r.Name),
		"use that terminal, or start it with 'sandboxd agent create'")
}

func (s *Supervisor) read(ctx context.Context, lines int) ([]string, error) {
	t, err := s.terminal(ctx)
	if err != nil {
		return nil, err
	}
	return t.Read(lines), nil
}

func (s *Supervisor) input(ctx context.Context, r inputRequest, _ func(nothing) error) error {
	t, err := s.terminal(ctx)
	switch {
	case err != nil:
		return err
	case r.Once != "":
		return s.inputs.do(ctx, r.Once, func() error { return s.input(s.life, inputRequest{Keys: r.Keys, Prompt: r.Prompt}, nil) })
	case r.Prompt != nil:
		return t.Prompt(ctx, *r.Prompt)
	}
	return t.SendKeys(ctx, r.Keys)
}

func (s *Supervisor) attach(readOnly bool) func(context.Context, net.Conn) {
	return func(ctx context.Context, conn net.Conn) {
		if t, err := s.terminal(ctx); err == nil {
			_ = t.Serve(ctx, conn, readOnly) // the viewer learns of a failure itself
		}
	}
}

// Read returns the last lines that a person would see, or the screen for zero,
// also once the agent has ended.
func (e Entry) Read(ctx context.Context, lines int) ([]string, error) {
	text, err := callRead.do(ctx, e.Client(), lines)
	if !errors.Is(err, ErrEnded) {
		return text, err
	}
	t, err := e.savedTerminal()
	if err != nil {
		return nil, err
	}
	return t.Read(lines), nil
}

// Attach returns a stream for a term.Client or a term.Attachment. An agent that
// has exited shows its last screen. For one that failed or whose end no one saw,
// the error matches term.ErrRefused.
func (e Entry) Attach(ctx context.Context) (io.ReadWriteCloser, error) { return e.join(ctx, rawAttach) }

// AttachReadOnly is Attach for a viewer that cannot be trusted to send no keys.
func (e Entry) AttachReadOnly(ctx context.Context) (io.ReadWriteCloser, error) {
	return e.join(ctx, rawWatch)
}

func (e Entry) join(ctx context.Context, request string) (io.ReadWriteCloser, error) {
	if err := e.needTerminal(); err != nil {
		return nil, err
	}
	conn, err := e.Client().open(request)
	if !errors.Is(err, ErrEnded) {
		return conn, err
	}
	if e, err = e.ended(ctx); err != nil {
		return nil, err
	}
	if e.End.Exit == nil {
		return nil, hint.Wrap(fmt.Errorf("%w: %s has ended", term.ErrRefused, e.Name), "see why with 'sandboxd agent get %s'", e.Name)
	}
	t, err := e.savedTerminal()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", term.ErrRefused, err)
	}
	ours, theirs := net.Pipe()
	go func() { _ = t.Serve(context.WithoutCancel(ctx), theirs, true) }() // ends when ours is closed
	return ours, nil
}

// SendKeys presses keys, by name. If one is unknown, it presses none.
func (e Entry) SendKeys(ctx context.Context, keys []string) error {
	return e.input(ctx, inputRequest{Keys: keys})
}

// Prompt pastes text and submits it. The agent is then StatusWorking until it has
// reacted and settled, so a Wait that follows waits for the outcome.
func (e Entry) Prompt(ctx context.Context, text string) error {
	if err := term.CheckPrompt(text); err != nil {
		return err
	}
	return e.input(ctx, inputRequest{Prompt: &text})
}

func (e Entry) input(ctx context.Context, r inputRequest) error {
	r.Once = e.once
	err := streamInput.do(ctx, e.Client(), r, func(nothing) error { return nil })
	if errors.Is(err, ErrEnded) {
		return hint.Wrap(ErrEnded, "see its last output with 'sandboxd agent read %s'", e.Name)
	}
	return err
}

// Package top is the dashboard in a terminal. A feed gathers what there is to
// show, a board holds the cursor and turns keys into orders, and draw lays it out.
package top

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"

	"sandboxd/internal/daemon"
	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/term"
)

const (
	framePause = 100 * time.Millisecond // between frames that no key asked for

	enterScreen = ansi.SetModeAltScreenSaveCursor + ansi.HideCursor + ansi.ResetModeAutoWrap + ansi.SetModeBracketedPaste
	leaveScreen = ansi.ResetModeBracketedPaste + ansi.SetModeAutoWrap + ansi.ShowCursor + ansi.ResetModeAltScreenSaveCursor
)

// Dashboard is the owner's view of every agent.
type Dashboard struct {
	Dirs    dirs.Dirs
	Session daemon.Session
	In, Out *os.File
}

// running is a Dashboard in use. Its fields belong to the goroutine of Run.
type running struct {
	Dashboard
	feed     *feed
	board    board
	pending  int          // orders under way
	outcomes chan outcome // each of them sends one; never closed
}

type outcome struct {
	text string
	err  error
}

// Run shows the dashboard until the user quits or ctx ends, and then waits for
// the orders that were confirmed.
func (d Dashboard) Run(ctx context.Context) error {
	if !term.IsTerminal(d.In) || !term.IsTerminal(d.Out) || os.Getenv("TERM") == "dumb" {
		return hint.Wrap(errors.New("top needs a terminal that can move its cursor, as both input and output"),
			"in a script use 'sandboxd discover', 'sandboxd log --denied' and 'sandboxd approve --list'; over ssh, add -t")
	}
	r := &running{Dashboard: d, outcomes: make(chan outcome), feed: startFeed(ctx, d.Dirs, d.Session)}
	defer r.feed.close()
	o, err := r.show(ctx)
	for ; err == nil && o.verb == attach; o, err = r.show(ctx) {
		r.report(r.attach(ctx, o.row))
	}
	for ; r.pending > 0; r.pending-- {
		err = errors.Join(err, (<-r.outcomes).err)
	}
	return err
}

// show has the terminal until an order needs it: to quit or to attach.
func (r *running) show(ctx context.Context) (order, error) {
	console, err := term.OpenConsole(r.In)
	if err != nil {
		return order{}, err
	}
	defer console.Close()
	if _, err := r.Out.WriteString(enterScreen); err != nil {
		return order{}, err
	}
	defer r.Out.WriteString(leaveScreen) //nolint:errcheck // fails only if the terminal hung up
	keys, stopKeys := readKeys(ctx, r.In)
	defer stopKeys()

	clock := time.NewTicker(time.Second)
	defer clock.Stop()
	var shown string
	var paused <-chan time.Time
	for {
		var changed <-chan struct{}
		if paused == nil {
			changed = r.feed.changed.Next()
		}
		r.board.update(r.feed.snapshot())
		if frame := r.board.draw(term.SizeOf(r.Out), time.Now()); frame != shown {
			if _, err := r.Out.WriteString(frame); err != nil {
				return order{}, err
			}
			shown = frame
		}
		select {
		case key, open := <-keys:
			if !open {
				return order{verb: quit}, ctx.Err()
			}
			// The board is still as it was drawn, so a key means what the user saw.
			if o := r.board.press(key); o.verb == quit || o.verb == attach {
				return o, nil
			} else if o.verb != "" {
				r.pending++
				go func() { r.outcomes <- r.carryOut(ctx, o) }()
			}
		case o := <-r.outcomes:
			r.pending--
			r.report(o)
		case <-changed:
			paused = time.After(framePause)
		case <-paused:
			paused = nil
		case <-console.Resized:
			shown = ""
		case <-clock.C:
		}
	}
}

func (r *running) report(o outcome) {
	if r.board.message = o.text; o.err != nil {
		r.board.message = o.err.Error()
	}
	r.feed.stale.Ring()
}

// readKeys sends the names of keys, and closes the channel when ctx or the
// terminal ends. Pasted text is no key.
func readKeys(ctx context.Context, in *os.File) (_ <-chan string, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	keys := make(chan string)
	var reading sync.WaitGroup
	reading.Go(func() {
		defer close(keys)
		var decoder uv.EventDecoder
		pasting := false
		_ = term.ReadUntil(ctx, in, func(b []byte) bool { // it fails when the terminal hangs up
			for len(b) > 0 {
				n, event := decoder.Decode(b)
				b = b[max(n, 1):]
				switch e := event.(type) {
				case uv.PasteStartEvent:
					pasting = true
				case uv.PasteEndEvent:
					pasting = false
				case uv.KeyPressEvent:
					if pasting && e.String() != "ctrl+c" {
						continue
					}
					select {
					case keys <- e.String():
					case <-ctx.Done():
						return false
					}
				}
			}
			return true
		})
	})
	return keys, func() {
		cancel()
		reading.Wait()
	}
}

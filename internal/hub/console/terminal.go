package console

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"sandboxd/internal/hub/fleet"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
	"sandboxd/internal/term"
)

// The terminal's messages are binary, and start with one of these. Integers are
// big-endian, and a size is columns and rows of two bytes each. The socket's URL
// may have cols and rows, and next: the number of the byte of output to resume from.
const (
	// From the browser.
	typed   = 'I' // keys
	resize  = 'R' // size
	handled = 'A' // how many more bytes of output and screens it has got through (4)

	// To the browser.
	joined  = 'J' // 1 if it can only watch
	screen  = 'S' // the number of the next byte (8), size, and what paints the screen
	output  = 'O' // the next bytes
	resized = 'Z' // size
	notice  = 'N' // text
	exited  = 'X' // the exit status (1); the last message
	refused = 'F' // text; the last message, after which it is no use trying again
)

const (
	maxTyped = 64 << 10 // in one message
	// maxUnhandled holds back a flood, since a browser reads a socket whether or
	// not its page keeps up. The machine then skips ahead to a fresh screen.
	maxUnhandled = 512 << 10
	pingPause    = 20 * time.Second
	silenceLimit = 3 * pingPause
)

func hasXterm() bool {
	_, err := fs.Stat(files, "static/xterm/xterm.js")
	return err == nil
}

// allowTerminal lets this one page have inline styles, by which xterm.js sets sizes and colours.
func (r *request) allowTerminal() {
	const name = "Content-Security-Policy"
	r.w.Header().Set(name, strings.Replace(r.w.Header().Get(name), "style-src 'self';", "style-src 'self' 'unsafe-inline';", 1))
}

func helloOf(r *request) term.Hello {
	number := func(name string) int {
		n, _ := strconv.ParseUint(r.FormValue(name), 10, 15) // zero leaves the size alone
		return int(n)
	}
	next, err := strconv.ParseUint(r.FormValue("next"), 10, 64)
	return term.Hello{Size: term.Size{Cols: number("cols"), Rows: number("rows")}, Resume: err == nil, Next: next}
}

func (c *Console) terminal(r *request) error {
	m, err := c.machine(r)
	if err != nil {
		return err
	}
	if !websocket.IsWebSocketUpgrade(r.Request) {
		return hubapi.Errorf(hubapi.CodeInvalid, "open the agent's page; a proxy in front of the hub must pass WebSockets on", "this address is a WebSocket")
	}
	upgrader := websocket.Upgrader{CheckOrigin: func(hr *http.Request) bool { return hr.Header.Get("Origin") == string(c.origin) }}
	socket, err := upgrader.Upgrade(r.w, r.Request, nil)
	if err != nil {
		return nil // Upgrade has answered
	}
	b := bridge{socket: socket, progress: make(chan struct{}, 1)}
	var running sync.WaitGroup
	defer running.Wait()
	defer socket.Close()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	t, err := r.reach(m.ID).Terminal(ctx, r.PathValue("agent"), helloOf(r))
	if err == nil {
		defer t.Close()
		running.Go(func() { b.ping(ctx) })
		running.Go(func() {
			defer cancel()
			b.listen(t)
		})
		err = b.show(ctx, t)
	}
	if err != nil && ctx.Err() == nil {
		b.explain(m.Machine, err)
	}
	return nil
}

// A bridge joins a browser's socket to a terminal.
type bridge struct {
	socket    *websocket.Conn
	unhandled atomic.Int64
	progress  chan struct{}
}

func (b *bridge) send(head, body []byte) error {
	_ = b.socket.SetWriteDeadline(time.Now().Add(silenceLimit)) // it never fails
	return b.socket.WriteMessage(websocket.BinaryMessage, append(head, body...))
}

func (b *bridge) explain(m hubapi.Machine, err error) {
	kind := byte(refused)
	switch localapi.CodeOf(err) {
	case localapi.Unavailable, localapi.Timeout:
		kind = notice
	case localapi.Failed:
		if !errors.Is(err, term.ErrRefused) {
			return // the stream broke
		}
	default:
	}
	_ = b.send([]byte{kind}, []byte(explanation(fromMachine(m, err)))) // the socket closes either way
}

func (b *bridge) ping(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pingPause):
			_ = b.socket.WriteControl(websocket.PingMessage, nil, time.Now().Add(pingPause)) // listen notices the silence
		}
	}
}

// listen passes on what the browser sends, until either end fails.
func (b *bridge) listen(t *fleet.Terminal) {
	heard := func(string) error { return b.socket.SetReadDeadline(time.Now().Add(silenceLimit)) }
	b.socket.SetReadLimit(maxTyped)
	b.socket.SetPongHandler(heard)
	for heard("") == nil {
		_, message, err := b.socket.ReadMessage()
		// A terminal that cannot be written to has still to be read to its end, which show does.
		switch {
		case err != nil || len(message) == 0:
			return
		case message[0] == handled && len(message) == 5:
			b.unhandled.Add(-int64(binary.BigEndian.Uint32(message[1:])))
			select {
			case b.progress <- struct{}{}:
			default:
			}
		case t.ReadOnly:
		case message[0] == typed:
			_, _ = t.Write(message[1:])
		case message[0] == resize && len(message) == 5:
			_ = t.Resize(term.SizeFrom(message[1:]))
		}
	}
}

// show sends the terminal's events, until the program ends.
func (b *bridge) show(ctx context.Context, t *fleet.Terminal) error {
	head := []byte{joined, 0}
	if t.ReadOnly {
		head[1] = 1
	}
	for err := b.send(head, nil); ; {
		for err == nil && b.unhandled.Load() > maxUnhandled {
			select {
			case <-b.progress:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		var event term.Event
		if err == nil {
			event, err = t.Next()
		}
		if err != nil {
			return err
		}
		switch event.Kind {
		case term.Output:
			b.unhandled.Add(int64(len(event.Data)))
			err = b.send([]byte{output}, event.Data)
		case term.Screen:
			b.unhandled.Add(int64(len(event.Data)))
			err = b.send(event.Size.Bounded().Append(binary.BigEndian.AppendUint64([]byte{screen}, t.Resumption().Next)), event.Data)
		case term.Resized:
			err = b.send(event.Size.Bounded().Append([]byte{resized}), nil)
		case term.Notice:
			err = b.send([]byte{notice}, []byte(sentence(quoted(string(event.Data)))))
		case term.Exit:
			return b.send([]byte{exited, byte(event.Status)}, nil)
		}
	}
}

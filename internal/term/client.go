package term

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"sandboxd/internal/frame"
	"sandboxd/internal/printable"
)

// Hello is what a viewer asks for.
type Hello struct {
	ReadOnly bool
	Size     Size // zero leaves the size alone
	// Resume asks for the output from Next on, in place of a screen.
	Resume bool
	Next   uint64
}

// EventKind says what an Event is.
type EventKind int

// The kinds of Event.
const (
	Output  EventKind = iota // Data is the next output
	Screen                   // Data paints the whole screen, of Size
	Resized                  // the terminal now has Size
	Notice                   // Data says why input was dropped
	Exit                     // the program ended with Status; nothing follows
)

// Event is one thing that a viewer is told.
type Event struct {
	Kind    EventKind
	Data    []byte // valid until the next event
	Size    Size
	Skipped bool // the Screen replaces output that the viewer was too slow or too late for
	Status  int
}

// ErrRefused matches the errors of a viewer that would not be served on a second try.
var ErrRefused = errors.New("cannot attach")

// Client is a viewer's end of a stream that Terminal.Serve is at the other end of.
// One goroutine may call Next and Resumption while others type and resize.
type Client struct {
	conn  *frame.Conn
	hello Hello
}

// NewClient says hello on conn, which stays the caller's to close.
func NewClient(conn io.ReadWriter, h Hello) (*Client, error) {
	var flags byte
	if h.ReadOnly {
		flags |= flagReadOnly
	}
	if h.Resume {
		flags |= flagResume
	}
	c := &Client{conn: frame.New(conn, maxScreen), hello: h}
	return c, c.conn.Write(kindHello, binary.BigEndian.AppendUint64(h.Size.Append([]byte{wireVersion, flags}), h.Next))
}

// Resumption returns the hello that goes on after the last event.
func (c *Client) Resumption() Hello { return c.hello }

// Write types p.
func (c *Client) Write(p []byte) (int, error) { return c.conn.Stream(kindInput).Write(p) }

// Resize asks for a new size.
func (c *Client) Resize(size Size) error { return c.conn.Write(kindResize, size.Append(nil)) }

// Next waits for an event.
func (c *Client) Next() (Event, error) {
	for {
		kind, body, err := c.conn.Read()
		switch {
		case err != nil:
			return Event{}, err
		case kind == kindOutput:
			c.hello.Next += uint64(len(body))
			return Event{Kind: Output, Data: body}, nil
		case kind == kindScreen && len(body) >= screenHeader:
			c.hello.Resume, c.hello.Next = true, binary.BigEndian.Uint64(body)
			return Event{Kind: Screen, Size: SizeFrom(body[8:]), Skipped: body[screenHeader-1] != 0, Data: body[screenHeader:]}, nil
		case kind == kindSize && len(body) >= sizeBytes:
			return Event{Kind: Resized, Size: SizeFrom(body)}, nil
		case kind == kindNotice:
			return Event{Kind: Notice, Data: body}, nil
		case kind == kindExit && len(body) > 0:
			return Event{Kind: Exit, Status: int(body[0])}, nil
		case kind == kindRefusal:
			return Event{}, fmt.Errorf("%w: %s", ErrRefused, printable.Line(string(body)))
		}
	}
}

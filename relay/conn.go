package relay

import (
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A Conn is an encrypted connection between two endpoints, with a half-close and
// an abort. Its owner must end it with Close or Abort.
type Conn struct {
	lane *lane
	// done takes the lane back, once. If clean, it is to call finish.
	done func(clean bool)

	dialled bool
	// answered is set on the dialling side once the acceptor has ended its own.
	// Our end is then in no hurry, and can travel with the next request.
	answered atomic.Bool

	reading sync.Mutex
	left    int   // of the data record being read
	readErr error // io.EOF after the peer's end

	writing  sync.Mutex
	writeErr error // syscall.EPIPE after our end

	mu      sync.Mutex // taken last. Once closed is set, the lane may be another's.
	closed  bool
	writers int // calls of Write in progress
}

// PeerKey returns the key that the other endpoint proved.
func (c *Conn) PeerKey() ed25519.PublicKey { return c.lane.key }

func (c *Conn) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

// Read returns io.EOF only if the other endpoint itself ended its side cleanly.
func (c *Conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.isClosed() {
		return 0, net.ErrClosed
	}
	n, err := c.read(p)
	switch {
	case n > 0:
		return n, nil
	case err != nil && c.isClosed():
		return 0, net.ErrClosed
	}
	return 0, err
}

// read waits for one byte, and then takes as many as have arrived.
func (c *Conn) read(p []byte) (n int, err error) {
	if c.readErr != nil {
		return 0, c.readErr
	}
	l := c.lane
	for n < len(p) && err == nil {
		l.under.impatient = n > 0
		if c.left == 0 {
			err = c.nextData()
			continue
		}
		var m int
		m, err = l.tls.Read(p[n:min(len(p), n+c.left)])
		n, c.left, err = n+m, c.left-m, notEOF(err)
	}
	l.under.impatient = false
	if !isTimeout(err) {
		c.readErr = err
	}
	return n, err
}

func (c *Conn) nextData() error {
	kind, size, err := c.lane.next()
	switch {
	case err != nil:
		return err
	case kind == recordEnd:
		c.answered.Store(c.dialled)
		return io.EOF
	case kind != recordData:
		return violation("a record of type %d inside a connection", kind)
	}
	c.left = size
	return nil
}

// Write returns once p is queued on the link. After an error, even a time-out,
// the connection can only end in an abort.
func (c *Conn) Write(p []byte) (written int, err error) {
	if !c.addWriter(1) {
		return 0, net.ErrClosed
	}
	defer c.addWriter(-1)
	c.writing.Lock()
	defer c.writing.Unlock()
	for written < len(p) && c.writeErr == nil {
		n := min(len(p)-written, maxData)
		if c.writeErr = c.lane.send(recordData, p[written:written+n], written+n < len(p)); c.writeErr == nil {
			written += n
		}
	}
	return written, c.writeErr
}

func (c *Conn) addWriter(n int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writers += n
	return !c.closed
}

// CloseWrite tells the peer that no more bytes follow. Reading goes on, with no time limit.
func (c *Conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.isClosed() {
		return net.ErrClosed
	}
	return c.sendEnd()
}

// errEnded is the error of a Write after CloseWrite.
var errEnded error = &net.OpError{Op: "write", Net: "relay", Err: syscall.EPIPE}

func (c *Conn) sendEnd() error {
	if c.writeErr == nil {
		if c.writeErr = c.lane.send(recordEnd, nil, c.answered.Load()); c.writeErr == nil {
			c.writeErr = errEnded
		}
	}
	if errors.Is(c.writeErr, errEnded) {
		return nil
	}
	return c.writeErr
}

// Close ends the connection cleanly, and does not wait: the peer reads all that
// was written, and then io.EOF. If it writes more, its connection breaks. A
// Close that interrupts a Write is an Abort.
func (c *Conn) Close() error { return c.end(false) }

// Abort ends the connection so that the peer sees an error.
func (c *Conn) Abort() error { return c.end(true) }

func (c *Conn) end(abort bool) error {
	c.mu.Lock()
	closed := c.closed
	c.closed, abort = true, abort || c.writers > 0
	c.mu.Unlock()
	if closed {
		return net.ErrClosed
	}
	if abort {
		_ = c.lane.under.Abort()
	} else {
		_ = c.lane.under.SetReadDeadline(time.Unix(0, 1))
	}
	c.done(!abort)
	return nil
}

// finish follows Close, and may block. It sends our end and waits for the
// peer's, and reports whether the lane is fit for another connection.
func (c *Conn) finish() bool {
	c.reading.Lock()
	defer c.reading.Unlock()
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = c.lane.under.SetDeadline(time.Time{})
	if c.sendEnd() != nil {
		_ = c.lane.under.Abort()
		return false
	}
	n, err := c.read(make([]byte, 1))
	return n == 0 && errors.Is(err, io.EOF)
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error { return c.setDeadline((*Stream).SetDeadline, t) }

// SetReadDeadline is as Stream.SetReadDeadline.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline((*Stream).SetReadDeadline, t) }

// SetWriteDeadline is as Stream.SetWriteDeadline.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	return c.setDeadline((*Stream).SetWriteDeadline, t)
}

func (c *Conn) setDeadline(set func(*Stream, time.Time) error, t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	return set(c.lane.under.Stream, t)
}

// LocalAddr returns the link's.
func (c *Conn) LocalAddr() net.Addr { return c.lane.under.LocalAddr() }

// RemoteAddr returns the peer's name.
func (c *Conn) RemoteAddr() net.Addr { return peerAddr(c.lane.peer.name) }

type peerAddr string

func (peerAddr) Network() string  { return "relay" }
func (a peerAddr) String() string { return string(a) }

package duplex

import (
	"errors"
	"fmt"
	"net"
)

// A Wrapper is a connection that looks at the first bytes written to it and
// counts the rest, yet lets Join splice on the socket beneath.
type Wrapper interface {
	net.Conn
	CloseWrite() error
	Abort() error
	// Socket returns the socket beneath, or nil if there is none. Join may
	// wait on it, and read and splice from it, at any time.
	Socket() *net.TCPConn
	// Watching reports whether bytes must still go through Write. Once false
	// it stays false, and Join may write or splice to Socket.
	Watching() bool
	// Count receives the bytes that Join moved on Socket, as they move. It is
	// called from both directions at once.
	Count(written, read int64)
	// Admit is called between reading bytes, in either direction, and passing
	// them on. It may wait. An error aborts the join.
	Admit() error
}

// A Taker is a server in this process, which can use a client's connection itself.
type Taker interface {
	// Take serves client to its end and closes it, or returns false at once.
	Take(client net.Conn) bool
}

// Abort closes c so that its peer sees an error: a TCP connection is reset,
// and one with an Abort method is aborted. Any other can only be closed.
func Abort(c net.Conn) error {
	switch c := c.(type) {
	case interface{ Abort() error }:
		return c.Abort()
	case *net.TCPConn:
		return errors.Join(c.SetLinger(0), c.Close())
	}
	return c.Close()
}

// CloseWrite tells c's peer that no more bytes follow. The error matches
// errors.ErrUnsupported if c has no half-close.
func CloseWrite(c net.Conn) error {
	if c, ok := c.(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return fmt.Errorf("half-close a %T: %w", c, errors.ErrUnsupported)
}

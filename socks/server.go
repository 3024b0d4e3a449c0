// Package socks is a SOCKS5 server (RFC 1928) that turns each CONNECT into a
// call of a dial function.
//
// Clients must give a user name and password (RFC 1929). BIND and UDP
// ASSOCIATE are refused. The server never resolves a name or opens a
// connection itself, so the dial function is the only way through it.
package socks

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"sandboxd/internal/duplex"
)

// The limits of a Server that sets none.
const (
	DefaultHandshakeTimeout = 10 * time.Second
	DefaultMaxPending       = 1024
)

// A DialFunc opens the connection that a client asked for. A name in host is
// byte for byte what the client sent, and may be anything; an address is in
// its usual text form, with no brackets.
//
// The client is told "not allowed" for an error that matches fs.ErrPermission,
// "refused" for syscall.ECONNREFUSED, and "unreachable" otherwise.
type DialFunc = func(ctx context.Context, host string, port uint16) (net.Conn, error)

// An AuthFunc decides whether to serve a client. The context that it returns,
// ctx or one derived from it, is given to the DialFunc, and so can say who is
// calling.
type AuthFunc = func(ctx context.Context, user, password string) (context.Context, bool)

// Password returns an AuthFunc that accepts one user and password, in a time
// that does not depend on how much of either was right.
func Password(user, password string) AuthFunc {
	digest := func(s string) []byte {
		sum := sha256.Sum256([]byte(s))
		return sum[:]
	}
	wantUser, wantPassword := digest(user), digest(password)
	return func(ctx context.Context, user, password string) (context.Context, bool) {
		same := subtle.ConstantTimeCompare(digest(user), wantUser) &
			subtle.ConstantTimeCompare(digest(password), wantPassword)
		return ctx, same == 1
	}
}

// A Server serves SOCKS5. Auth and Dial are required.
type Server struct {
	Auth AuthFunc
	Dial DialFunc
	// HandshakeTimeout is how long a client has to say what it wants. It does
	// not limit Dial.
	HandshakeTimeout time.Duration
	// MaxPending limits the clients that are in their handshake or waiting for
	// Dial. Others wait in the listener's backlog. Limiting the connections
	// that are established is left to Dial.
	MaxPending int
}

// Serve serves the clients of ln until ctx ends, when it returns nil, or until
// ln is closed. It closes ln, aborts every connection and waits for them.
func (s *Server) Serve(ctx context.Context, ln net.Listener) error {
	if s.Auth == nil || s.Dial == nil || s.MaxPending < 0 {
		ln.Close()
		return errors.New("socks: a Server needs Auth and Dial, and MaxPending cannot be negative")
	}
	if err := duplex.Serve(ctx, ln, cmp.Or(s.MaxPending, DefaultMaxPending), s.serveClient); err != nil {
		return fmt.Errorf("serve SOCKS5: %w", err)
	}
	return nil
}

func (s *Server) serveClient(ctx context.Context, client net.Conn, established func()) {
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = duplex.Abort(client) })()

	server, err := s.connect(ctx, client)
	if err != nil {
		linger(client)
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = duplex.Abort(server) })()
	if err := writeReply(client, replySucceeded); err != nil {
		_ = duplex.Abort(server)
		return
	}
	established()
	duplex.Join(client, server)
}

// connect runs the handshake and dials. It tells the client of any failure.
func (s *Server) connect(ctx context.Context, client net.Conn) (net.Conn, error) {
	if err := client.SetDeadline(time.Now().Add(cmp.Or(s.HandshakeTimeout, DefaultHandshakeTimeout))); err != nil {
		return nil, err
	}
	ctx, to, err := handshake(ctx, client, s.Auth)
	if err != nil {
		return nil, err
	}
	if err := client.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	server, err := s.Dial(ctx, to.host, to.port)
	if err != nil {
		return nil, errors.Join(err, writeReply(client, replyFor(err)))
	}
	return server, nil
}

// linger lets a refused client read its reply: closing with bytes unread sends
// a reset, which may overtake it.
func linger(client net.Conn) {
	if duplex.CloseWrite(client) == nil && client.SetReadDeadline(time.Now().Add(time.Second)) == nil {
		_, _ = io.CopyN(io.Discard, client, 64<<10)
	}
}

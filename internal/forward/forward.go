// Package forward joins a port of this machine's loopback to a virtual host,
// for the owner's own programs.
package forward

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/vishvananda/netlink"

	"sandboxd/internal/dirs"
	"sandboxd/internal/duplex"
	"sandboxd/internal/handoff"
	"sandboxd/internal/hint"
)

// maxConnecting bounds the clients whose service has yet to answer.
const maxConnecting = 256

// Listen listens on a port of 127.0.0.1, or on any if port is zero.
func Listen(ctx context.Context, port uint16) (net.Listener, error) {
	listener, err := handoff.Listen(ctx, port)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		err = hint.Wrap(fmt.Errorf("127.0.0.1:%d is in use", port), "pick another port, or 0 for any")
	case errors.Is(err, syscall.EACCES):
		err = hint.Wrap(fmt.Errorf("this user may not listen on port %d", port), "pick one from 1024 up")
	}
	return listener, err
}

// Serve carries the owner's clients until ctx ends. It resets any other, and
// any whose service is out of reach, and tells failed why.
func Serve(ctx context.Context, listener net.Listener, d dirs.Dirs, to handoff.Request, failed func(error)) error {
	return duplex.Serve(ctx, listener, maxConnecting, func(ctx context.Context, conn net.Conn, connected func()) {
		client := handoff.Carry(conn, nil)
		err := checkOwner(conn)
		var server net.Conn
		if err == nil {
			server, err = handoff.Dial(ctx, d, to)
		}
		if err != nil {
			_ = client.Abort() // nobody else has it, so this cannot fail
			if ctx.Err() == nil {
				failed(err)
			}
			return
		}
		connected()
		duplex.JoinContext(ctx, client, handoff.Carry(server, nil))
	})
}

// checkOwner asks the kernel whose socket is at the other end.
func checkOwner(conn net.Conn) error {
	from, to := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	socket, err := netlink.SocketGet(from, to)
	switch {
	case err != nil:
		return fmt.Errorf("refused a client, because the kernel does not say whose it is: %w", err)
	// The kernel falls back on a listener, and reports a socket that has been closed as root's.
	case int(socket.ID.DestinationPort) != to.Port, socket.INode == 0 && socket.UID == 0:
		return errors.New("refused a client that closed before its owner could be checked")
	case int(socket.UID) != os.Geteuid():
		return fmt.Errorf("refused a client of the user %d: only your own programs are served", socket.UID)
	}
	return nil
}

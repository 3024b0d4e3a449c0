package localsock

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// OwnerOnly accepts the owner, from outside any sandbox. No sandbox sees its
// own state folder, but one may be shown a folder that holds another's. It
// calls woken for every client, even one that has gone.
func OwnerOnly(l *net.UnixListener, woken func()) net.Listener { return ownerOnly{l, woken} }

type ownerOnly struct {
	*net.UnixListener
	woken func()
}

var errNotOwner = errors.New("only the owner can control sandboxd, from outside any sandbox and from the network namespace that started it")

func (l ownerOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		l.woken()
		if err = l.check(conn); err == nil {
			return conn, nil
		}
		if !errors.Is(err, net.ErrClosed) { // the server has ended meanwhile, or the client has
			fmt.Fprintf(conn, "HTTP/1.1 403 Forbidden\r\nContent-Length: %d\r\n\r\n%s", len(err.Error()), err)
		}
		conn.Close()
	}
}

// check relies on the kernel making an accepted unix socket in the network
// namespace of its client, which no sandbox can leave. Unlike a process id,
// that cannot come to mean someone else.
func (l ownerOnly) check(conn *net.UnixConn) error {
	ours, err := ask(l, network)
	theirs, err2 := ask(conn, network)
	peer, err3 := ask(conn, func(fd int) (*unix.Ucred, error) { return unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(err, err2, err3); err != nil {
		return fmt.Errorf("cannot tell who is asking, which takes Linux 5.14: %w", err)
	}
	if theirs != ours || int(peer.Uid) != os.Geteuid() {
		return errNotOwner
	}
	// A request that waited for a stopped server was reported as failed,
	// and must not take effect now.
	if gone, _ := ask(conn, hungUp); gone {
		return net.ErrClosed
	}
	return nil
}

func network(fd int) (uint64, error) {
	return unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
}

func hungUp(fd int) (bool, error) {
	polled := []unix.PollFd{{Fd: int32(fd)}}
	_, err := unix.Poll(polled, 0)
	return polled[0].Revents&unix.POLLHUP != 0, err
}

// ask puts a question to a socket's descriptor.
func ask[T any](socket syscall.Conn, question func(fd int) (T, error)) (answer T, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return answer, err
	}
	closed := raw.Control(func(fd uintptr) { answer, err = question(int(fd)) })
	return answer, errors.Join(closed, err)
}

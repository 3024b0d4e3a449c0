package tun

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// pendingSYN starts to connect from a port, and returns the socket.
func pendingSYN(t *testing.T, port int, dst netip.AddrPort) int {
	t.Helper()
	fd := socket(t, dst, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	check(t, unix.Bind(fd, sockaddr(netip.AddrPortFrom(familyOf(dst.Addr()).local, uint16(port)))))
	wantError(t, unix.Connect(fd, sockaddr(dst)), unix.EINPROGRESS)
	return fd
}

func socket(t *testing.T, dst netip.AddrPort, kind, protocol int) int {
	t.Helper()
	fd, err := unix.Socket(familyOf(dst.Addr()).af, kind, protocol)
	check(t, err)
	return fd
}

func sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

// outcome waits for a socket to connect or fail.
func outcome(t *testing.T, fd int) unix.Errno {
	t.Helper()
	eventually(t, func() bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 1000)
		return n > 0
	})
	errno, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
	check(t, err)
	return unix.Errno(errno)
}

func retransmits(t *testing.T, fd int) uint32 {
	info, err := unix.GetsockoptTCPInfo(fd, unix.SOL_TCP, unix.TCP_INFO)
	check(t, err)
	return info.Total_retrans
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the condition never held")
		}
	}
}

// A gatedDial reports each dial's context, and holds the dial until open is closed.
type gatedDial struct {
	calls chan context.Context
	open  chan struct{}
	next  DialFunc
}

func gated(next DialFunc) *gatedDial {
	return &gatedDial{make(chan context.Context, 100), make(chan struct{}), next}
}

func (g *gatedDial) dial(ctx context.Context, dst netip.AddrPort) (net.Conn, error) {
	g.calls <- ctx
	select {
	case <-g.open:
		return g.next(ctx, dst)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestConnectSaysWhyItFailed(t *testing.T) {
	cases := []struct {
		cause  error
		v4, v6 unix.Errno
	}{
		{fs.ErrPermission, unix.EHOSTUNREACH, unix.EACCES},
		{unix.ECONNREFUSED, unix.ECONNREFUSED, unix.ECONNREFUSED},
		{unix.ENETUNREACH, unix.ENETUNREACH, unix.ENETUNREACH},
		{os.ErrDeadlineExceeded, unix.EHOSTDOWN, unix.EHOSTUNREACH},
		{&net.DNSError{IsNotFound: true}, unix.EHOSTDOWN, unix.EHOSTUNREACH},
	}
	onBothPaths(t, func(t *testing.T, d *Device) {
		start(t, d, func(_ context.Context, dst netip.AddrPort) (net.Conn, error) {
			return nil, fmt.Errorf("dial: %w", cases[dst.Port()-1].cause)
		})
		for i := range 2 * len(cases) {
			c, remote := cases[i%len(cases)], destinations(d)[i%len(destinations(d))]
			want := c.v6
			if remote.Addr().Is4() {
				want = c.v4
			}
			dst := netip.AddrPortFrom(remote.Addr(), uint16(i%len(cases)+1))
			fd := pendingSYN(t, 2000+i, dst)
			wantError(t, outcome(t, fd), want)
			unix.Close(fd)
		}
	})
}

// The first error is lost if it finds the client's socket still locked.
func TestAnICMPErrorIsRepeatedWithoutAnotherSYN(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		heard, err := net.ListenPacket("ip4:icmp", ipv4.local.String())
		check(t, err)
		defer heard.Close()
		start(t, d, func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, fs.ErrPermission })
		unix.Close(pendingSYN(t, 4000, remotes[0]))
		check(t, heard.SetDeadline(time.Now().Add(patience)))
		for range 6 {
			icmp := make([]byte, 1024)
			n, _, err := heard.ReadFrom(icmp)
			check(t, err)
			if icmp[0] != icmpv4Unreachable || icmp[1] != 13 || sum(0, icmp[:n]) != 0xffff {
				t.Fatalf("got % x, want administratively prohibited", icmp[:n])
			}
		}
	})
}

func TestRetransmittedSYNsJoinTheHeldFlow(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		g := gated(upstream(t, echo))
		start(t, d, g.dial)
		fd := pendingSYN(t, 4000, remotes[0])
		defer unix.Close(fd)
		eventually(t, func() bool { return retransmits(t, fd) > 0 })
		// Packets are read in order, so once this is dialled the retransmission has been seen.
		defer unix.Close(pendingSYN(t, 4001, remotes[0]))
		receive(t, g.calls)
		receive(t, g.calls)
		close(g.open)
		wantError(t, outcome(t, fd), unix.Errno(0))
		if len(g.calls) != 0 {
			t.Fatal("a retransmission was dialled")
		}
	})
}

func TestHeldFlowsExpire(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		g := gated(nil)
		startWith(t, d, g.dial, limits{held: 1, hold: 50 * time.Millisecond, accept: patience})
		wantError(t, receive(t, dialInBackground(0, remotes[0])), unix.EHOSTDOWN)
		wantError(t, receive(t, g.calls).Err(), context.DeadlineExceeded)
	})
}

func TestSYNsPastTheLimitWaitTheirTurn(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		g := gated(upstream(t, echo))
		startWith(t, d, g.dial, limits{held: 2, hold: patience, accept: patience})
		fds := []int{pendingSYN(t, 4000, remotes[0]), pendingSYN(t, 4001, remotes[0]), pendingSYN(t, 4002, remotes[0])}
		eventually(t, func() bool { return retransmits(t, fds[2]) > 0 && len(g.calls) >= 2 })
		if len(g.calls) != 2 {
			t.Fatalf("%d dials at once, want 2", len(g.calls))
		}
		close(g.open)
		for _, fd := range fds {
			wantError(t, outcome(t, fd), unix.Errno(0))
			unix.Close(fd)
		}
	})
}

func TestANewSYNOnAHeldPairCancelsTheOldDial(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		g := gated(upstream(t, echo))
		start(t, d, g.dial)
		unix.Close(pendingSYN(t, 4000, remotes[0]))
		old := receive(t, g.calls)
		fd := pendingSYN(t, 4000, remotes[0])
		defer unix.Close(fd)
		receive(t, old.Done())
		close(g.open)
		wantError(t, outcome(t, fd), unix.Errno(0))
	})
}

func TestADialledConnectionIsCutIfItsClientHasGone(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		ends := make(chan error, 2)
		g := gated(upstream(t, func(c *net.TCPConn) {
			_, err := c.Read(make([]byte, 1))
			ends <- err
		}))
		startWith(t, d, g.dial, limits{held: 2, hold: patience, accept: 2 * patience})
		for _, dst := range destinations(d) {
			unix.Close(pendingSYN(t, 4000, dst))
			receive(t, g.calls)
		}
		close(g.open)
		for range destinations(d) {
			wantError(t, receive(t, ends), unix.ECONNRESET)
		}
	})
}

func TestServeOutlastsAShortageOfDescriptors(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		var limit unix.Rlimit
		check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
		dial := upstream(t, echo)
		start(t, d, func(ctx context.Context, dst netip.AddrPort) (net.Conn, error) {
			c, err := dial(ctx, dst)
			if err == nil {
				roundTrip(t, c) // the server has its descriptor
				err = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 0, Max: limit.Max})
			}
			return c, err
		})
		c := connect(t, remotes[0])
		_, err := c.Write([]byte("waiting"))
		check(t, err)
		check(t, c.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
		_, err = c.Read(make([]byte, 1))
		wantError(t, err, os.ErrDeadlineExceeded)

		check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
		check(t, c.SetReadDeadline(time.Now().Add(patience)))
		check(t, c.CloseWrite())
		expect(t, c, "waiting")
	})
}

func TestOtherProtocolsAreRejected(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		var dials atomic.Int32
		start(t, d, func(context.Context, netip.AddrPort) (net.Conn, error) {
			dials.Add(1)
			return nil, unix.ECONNREFUSED
		})
		check(t, sysctl("ipv4/ping_group_range", "0 0"))
		for _, remote := range destinations(d) {
			want, icmp, ping := unix.EACCES, unix.IPPROTO_ICMPV6, []byte{128, 0, 0, 0, 0, 0, 0, 0}
			if remote.Addr().Is4() {
				want, icmp, ping[0] = unix.EHOSTUNREACH, unix.IPPROTO_ICMP, 8
			}
			for _, c := range []struct {
				protocol int
				message  []byte
			}{{unix.IPPROTO_UDP, []byte("odd")}, {unix.IPPROTO_UDP, make([]byte, 65507)}, {icmp, ping}} {
				dst := netip.AddrPortFrom(remote.Addr(), 53)
				fd := socket(t, dst, unix.SOCK_DGRAM, c.protocol)
				check(t, unix.Connect(fd, sockaddr(dst)))
				check(t, unix.Send(fd, c.message, 0))
				var err error
				eventually(t, func() bool {
					_, _, err = unix.Recvfrom(fd, make([]byte, 1), unix.MSG_DONTWAIT)
					return !errors.Is(err, unix.EAGAIN)
				})
				wantError(t, err, want)
				unix.Close(fd)
			}
		}
		if dials.Load() != 0 {
			t.Fatal("a packet that was not TCP was dialled")
		}
	})
}

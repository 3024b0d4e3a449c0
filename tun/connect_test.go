package tun

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"sandboxd/internal/duplex"
)

// announcer dials a server that says the destination which was asked for.
func announcer(t *testing.T) DialFunc {
	dial := upstream(t, echo)
	return func(ctx context.Context, dst netip.AddrPort) (net.Conn, error) {
		c, err := dial(ctx, dst)
		if err == nil {
			_, err = io.WriteString(c, dst.String())
		}
		return c, err
	}
}

func expectAnnounced(t *testing.T, c *net.TCPConn, dst netip.AddrPort) {
	t.Helper()
	check(t, c.CloseWrite())
	expect(t, c, dst.String())
	c.Close()
}

func TestDialGetsTheDestination(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		start(t, d, announcer(t))
		for _, remote := range destinations(d) {
			for _, port := range []uint16{listenPort, 255, 443, 65535} {
				dst := netip.AddrPortFrom(remote.Addr(), port)
				expectAnnounced(t, connect(t, dst), dst)
			}
		}
	})
}

func TestAnswerAfterHalfCloseArrivesWhole(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		start(t, d, upstream(t, func(c *net.TCPConn) {
			got, _ := io.ReadAll(c)
			_, _ = c.Write(got)
		}))
		data := make([]byte, 8<<20)
		rand.Read(data)
		for _, dst := range destinations(d) {
			c := connect(t, dst)
			_, err := c.Write(data)
			check(t, err)
			check(t, c.CloseWrite())
			expect(t, c, string(data))
		}
	})
}

func TestAbortStaysAnAbort(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		ends := make(chan error, 1)
		start(t, d, upstream(t, func(c *net.TCPConn) {
			_, _ = io.CopyN(struct{ io.Writer }{c}, c, 1)
			_, err := c.Read(make([]byte, 1))
			_ = duplex.Abort(c)
			ends <- err
		}))
		for _, dst := range destinations(d) {
			c := connect(t, dst)
			roundTrip(t, c)
			check(t, duplex.Abort(c))
			wantError(t, receive(t, ends), unix.ECONNRESET)

			c = connect(t, dst)
			_, err := c.Write([]byte("ab"))
			check(t, err)
			_, err = io.ReadAll(c)
			wantError(t, err, unix.ECONNRESET)
			check(t, receive(t, ends))
		}
	})
}

func TestServersInsideAreLeftAlone(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		start(t, d, upstream(t, say("outside")))
		serveAt(t, ":8080", say("inside"))
		serveAt(t, "192.0.2.53:53", say("inside"))
		for _, dst := range destinations(d) {
			expect(t, connect(t, dst), "outside")
			expect(t, connect(t, netip.AddrPortFrom(familyOf(dst.Addr()).local, 8080)), "inside")
		}
		expect(t, connect(t, netip.MustParseAddrPort("127.0.0.1:8080")), "inside")
		expect(t, connect(t, netip.AddrPortFrom(resolver, 53)), "inside")
		_, err := dialFrom(0, netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), listenPort))
		wantError(t, err, unix.ECONNREFUSED)
	})
}

func TestStraySocketsAreReset(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		start(t, d, func(_ context.Context, dst netip.AddrPort) (net.Conn, error) {
			t.Errorf("dialled %v", dst)
			return nil, unix.EACCES
		})
		c, err := dialFrom(0, netip.AddrPortFrom(ipv4.local, listenPort))
		if err == nil {
			_, err = c.Read(make([]byte, 1))
		}
		wantError(t, err, unix.ECONNRESET)
	})
}

func TestOneSourcePortServesManyDestinations(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		start(t, d, announcer(t))
		conns := map[netip.AddrPort]*net.TCPConn{}
		for _, text := range []string{"198.18.0.7:80", "198.18.0.7:443", "198.18.0.8:80"} {
			dst := netip.MustParseAddrPort(text)
			c, err := dialFrom(4000, dst)
			check(t, err)
			conns[dst] = c
		}
		for dst, c := range conns {
			expectAnnounced(t, c, dst)
		}
	})
}

func TestAPairCanBeUsedAgain(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		start(t, d, upstream(t, say("hello")))
		for _, dst := range destinations(d) {
			for i := 0; i < 50; {
				c, err := dialFrom(4000, dst)
				if errors.Is(err, unix.EADDRNOTAVAIL) {
					continue // the last one's FIN is not yet acknowledged
				}
				check(t, err)
				expect(t, c, "hello")
				c.Close()
				i++
			}
		}
	})
}

func TestConcurrentConnectionsKeepTheirOwnBytes(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		start(t, d, upstream(t, echo))
		var wg sync.WaitGroup
		for i := range 100 {
			wg.Go(func() {
				c, err := dialFrom(0, remotes[0])
				if err != nil {
					t.Error(err)
					return
				}
				defer c.Close()
				want := bytes.Repeat(fmt.Appendf(nil, "%d,", i), 50000)
				wg.Go(func() { _, _ = c.Write(want); _ = c.CloseWrite() })
				if got, err := io.ReadAll(c); err != nil || !bytes.Equal(got, want) {
					t.Errorf("connection %d: %d of %d bytes, %v", i, len(got), len(want), err)
				}
			})
		}
		wg.Wait()
	})
}

func TestStoppingCutsConnectionsAndDials(t *testing.T) {
	onBothPaths(t, func(t *testing.T, d *Device) {
		dial, dialling := upstream(t, echo), make(chan struct{})
		stop := start(t, d, func(ctx context.Context, dst netip.AddrPort) (net.Conn, error) {
			if dst == remotes[0] {
				return dial(ctx, dst)
			}
			close(dialling)
			<-ctx.Done()
			return nil, ctx.Err()
		})
		c := connect(t, remotes[0])
		roundTrip(t, c)
		held := dialInBackground(0, netip.MustParseAddrPort("198.18.0.9:80"))
		receive(t, dialling)
		stop()
		wantError(t, receive(t, held), unix.EHOSTDOWN)
		_, err := c.Read(make([]byte, 1))
		wantError(t, err, unix.ECONNRESET)
	})
}

func dialInBackground(port int, dst netip.AddrPort) <-chan error {
	result := make(chan error, 1)
	go func() {
		c, err := dialFrom(port, dst)
		if err == nil {
			c.Close()
		}
		result <- err
	}()
	return result
}

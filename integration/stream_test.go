package integration

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

var silence = flag.Duration("silence", 11*time.Second, "how long connections stay silent; above the longest handshake time-out")

func noise(size int, seed byte) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // cannot fail
	return data
}

// converse sends data and a half-close while it reads the whole answer.
func converse(conn *net.TCPConn, data []byte) ([]byte, error) {
	var sending errgroup.Group
	sending.Go(func() error {
		_, err := conn.Write(data)
		return errors.Join(err, conn.CloseWrite())
	})
	answer, err := io.ReadAll(conn)
	return answer, errors.Join(err, sending.Wait())
}

func TestConcurrentStreamsAreExact(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.site(80, echo)
		s := h.sandbox("--allow-private", api)
		var streams errgroup.Group
		for i := range 24 {
			conn, data := s.connect(api, 80), noise(1<<i+i, byte(i))
			streams.Go(func() error {
				got, err := converse(conn, data)
				if err == nil && !bytes.Equal(got, data) {
					err = fmt.Errorf("%d bytes came back, and differ from the %d sent", len(got), len(data))
				}
				return err
			})
		}
		check(t, streams.Wait())
	})
}

func TestServersHalfCloseLeavesTheUploadOpen(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		handle, endings := sink()
		h.site(80, func(c *mockConn) {
			_ = c.tcp.CloseWrite() // the client judges the outcome
			handle(c)
		})
		conn := h.sandbox("--allow-private", api).connect(api, 80)
		_, err := conn.Read(make([]byte, 1))
		wantEqual(t, "read", err, io.EOF)
		send(t, conn, "after your end")
		check(t, conn.CloseWrite())
		end := receive(t, endings)
		check(t, end.err)
		wantEqual(t, "received", string(end.data), "after your end")
	})
}

func TestAbortStaysAnAbort(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		handle, endings := sink()
		server := h.site(80, handle)
		h.site(443, func(c *mockConn) {
			_, _ = io.CopyN(c, c, 5) // the client judges the outcome
			_, _ = c.Read(make([]byte, 1))
			_ = c.tcp.SetLinger(0)
		})
		s := h.sandbox("--allow-private", api)

		conn := s.connect(api, 80)
		send(t, conn, "ping\n")
		eventually(t, "the upload", func() bool { return server.received() == "ping\n" })
		check(t, errors.Join(conn.SetLinger(0), conn.Close()))
		if err := receive(t, endings).err; !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the server saw %v; want a reset", err)
		}

		conn = s.connect(api, 443)
		wantEcho(t, conn, "ping\n")
		send(t, conn, "!")
		if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the client saw %v; want a reset", err)
		}
	})
}

// Here time itself is under test, so every way shares one wait.
func TestSilenceEndsNothing(t *testing.T) {
	t.Parallel()
	upload, answer := noise(8<<20, 1), noise(1<<20, 2)
	resume := make(chan struct{})
	var afterwards []func()
	for _, w := range allWays {
		h := newSerialHost(t)
		h.use(w)
		h.site(80, echo)
		h.site(443, func(c *mockConn) {
			got, err := io.ReadAll(c)
			select {
			case <-resume:
			case <-t.Context().Done():
			}
			if err == nil && bytes.Equal(got, upload) {
				_, _ = c.Write(answer) // the client judges the outcome
			}
		})
		s := h.sandbox("--allow-private", api+","+other)
		cached := other
		if w == shortcut || w == rewrite {
			cached = s.lookup(other)
		}
		unused, used, halfClosed := s.connect(api, 80), s.connect(api, 80), s.connect(api, 443)
		wantEcho(t, used, "ping\n")
		send(t, halfClosed, string(upload))
		check(t, halfClosed.CloseWrite())

		afterwards = append(afterwards, func() {
			t.Log("by way of", w)
			for _, conn := range []net.Conn{unused, used, halfClosed} {
				check(t, conn.SetDeadline(time.Now().Add(patience)))
			}
			wantEcho(t, unused, "still here\n")
			wantEcho(t, used, "still here\n")
			wantRead(t, halfClosed, string(answer))
			s.reaches(cached, 80)
			h.logged("allow", other, 80)
		})
	}
	time.Sleep(*silence)
	close(resume)
	for _, verify := range afterwards {
		verify()
	}
}

func TestDataWrittenJustBeforeExitArrives(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		handle, endings := sink()
		h.site(80, func(c *mockConn) {
			// A slow start leaves the data in the sandbox's buffers when the command exits.
			time.Sleep(50 * time.Millisecond)
			handle(c)
		})
		for _, size := range []int{1, 100_000, 8 << 20} {
			h.run("--allow-private", api, "--", "probe", "send", api+":80", fmt.Sprint(size)).ok()
			end := receive(t, endings)
			check(t, end.err)
			wantEqual(t, "bytes received", len(end.data), size)
		}
	})
}

func TestSlowServerGetsEverythingWrittenBeforeExit(t *testing.T) {
	const size, step = 1 << 20, 16 << 10 // over six seconds, which is longer than run waits for a stalled server
	eachWay(t, []way{shortcut, rewrite, socks}, func(t *testing.T, h *host) {
		handle, endings := sink()
		server := h.site(80, func(c *mockConn) {
			_ = c.tcp.SetReadBuffer(4 * step) // a larger buffer only makes the test easier
			for range size / step {
				time.Sleep(100 * time.Millisecond)
				_, _ = io.CopyN(io.Discard, c, step) // the count below judges the outcome
			}
			handle(c)
		})
		r := h.run("--allow-private", api, "--", "probe", "send", api+":80", fmt.Sprint(size)).ok()
		check(t, receive(t, endings).err)
		wantEqual(t, "bytes received", server.bytes.Load(), size)
		wantLacks(t, r.stderr, api)
	})
}

func TestRunDoesNotWaitForAServerToHangUp(t *testing.T) {
	eachWay(t, allWays, func(t *testing.T, h *host) {
		h.site(80, func(*mockConn) { <-t.Context().Done() })
		withinASecond(t, "the run", func() { h.run("--allow-private", api, "--", "probe", "send", api+":80", "1").ok() })
	})
}

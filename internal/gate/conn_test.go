package gate

import (
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"
	"golang.org/x/sys/unix"

	"sandboxd/internal/audit"
	"sandboxd/internal/duplex"
)

// hello is the first record that crypto/tls sends.
func hello(t *testing.T, name string) string {
	near, far := net.Pipe()
	done := make(chan error)
	go func() { done <- tls.Client(near, &tls.Config{ServerName: name}).Handshake() }()
	buf := make([]byte, 16<<10)
	n, err := far.Read(buf)
	must(t, err)
	far.Close()
	<-done
	return string(buf[:n])
}

func request(host string) string { return "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }

func expectReset(t *testing.T, server net.Conn) {
	t.Helper()
	if rest, err := io.ReadAll(server); len(rest) > 0 || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the server read %q, then %v; want only a reset", rest, err)
	}
}

func TestAConnectionBehavesAsANetConn(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		c, server := newWorld(t, "allow a.test").connect("a.test")
		send(t, c, request("a.test"))
		expect(t, server, request("a.test"))
		err := errors.Join(c.SetDeadline(time.Time{}), server.SetDeadline(time.Time{}))
		return c, server, func() { c.Close(); server.Close() }, err
	})
}

func TestAnAllowedInnerNamePassesAndEndsTheWatch(t *testing.T) {
	w := newWorld(t, "allow a.test,b.test")
	for _, opening := range []string{hello(t, "a.test"), hello(t, "b.test"), request("A.test:443"), request("198.18.0.7")} {
		c, server := w.connect("a.test")
		send(t, c, opening)
		expect(t, server, opening)
		if c.Watching() {
			t.Errorf("still watching after %.20q", opening)
		}
	}
}

func TestADeniedInnerNameIsCutBeforeTheServerHasTheWhole(t *testing.T) {
	for _, tc := range []struct{ opening, host, fix string }{
		{hello(t, "b.test"), "b.test", "--allow b.test"},
		{request("b.test"), "b.test", "--allow b.test"},
		{request(public4b), public4b, "--allow " + public4b + ":443"},
		{request("virtual.test"), "virtual.test", ""},
		{request("a.test%00.b.test"), "a.test", ""},
	} {
		for _, split := range []int{0, 3, len(tc.opening) - 1} {
			w := newWorld(t, "allow a.test", "allow-virtual virtual.test")
			c, server := w.connect("a.test")
			_, err := io.WriteString(c, tc.opening[:split])
			if err == nil {
				expect(t, server, tc.opening[:split])
				_, err = io.WriteString(c, tc.opening[split:])
			}
			if !errors.Is(err, fs.ErrPermission) || !c.Watching() {
				t.Errorf("%.30q split at %d gave %v", tc.opening, split, err)
			}
			expectReset(t, server)
			r := w.records()
			if len(r) != 3 || r[1].Verdict != audit.Deny || r[1].Reason != string(ReasonInnerName) ||
				r[1].Host != tc.host || r[1].Fix != tc.fix || r[1].Conn != r[0].Conn || r[2].Error == "" {
				t.Errorf("logged %+v", r)
			}
		}
	}
}

func TestClosingDoesNotCompleteAnUncheckedHead(t *testing.T) {
	const head = "GET / HTTP/1.1\r\nHost: b.test\r\n"
	for _, finish := range []func(duplex.Wrapper) error{duplex.Wrapper.CloseWrite, duplex.Wrapper.Close} {
		c, server := newWorld(t, "allow a.test").connect("a.test")
		send(t, c, head)
		expect(t, server, head)
		if err := finish(c); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("got %v", err)
		}
		expectReset(t, server)
	}
}

func TestAnOpeningThatWasNotSentCannotVouchForAnother(t *testing.T) {
	c, server := newWorld(t, "allow a.test").connect("a.test")
	must(t, c.SetWriteDeadline(time.Unix(1, 0)))
	if _, err := io.WriteString(c, request("a.test")); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	must(t, c.SetWriteDeadline(time.Time{}))
	if _, err := io.WriteString(c, request("b.test")); err == nil {
		t.Error("the second request was sent")
	}
	expectReset(t, server)
}

func TestOtherProtocolsAndConnectionsByAddressAreLeftAlone(t *testing.T) {
	w := newWorld(t, "allow a.test,"+public4)
	client, server := w.carried("a.test")
	send(t, server, "220 ready\r\n")
	expect(t, client, "220 ready\r\n")
	send(t, client, "G")
	expect(t, server, "G")

	client, server = w.carried(public4)
	send(t, client, request("b.test"))
	expect(t, server, request("b.test"))
}

func TestTheEndIsLoggedOnceWithEveryByte(t *testing.T) {
	w := newWorld(t, "allow a.test")
	client, server := w.carried("a.test")
	up, down := request("a.test")+strings.Repeat("u", 1<<20), strings.Repeat("d", 2<<20)
	go func() {
		_, _ = io.WriteString(client, up)
		_ = client.CloseWrite()
	}()
	if got, err := io.ReadAll(server); err != nil || string(got) != up {
		t.Fatalf("the server read %d bytes, %v", len(got), err)
	}
	go func() {
		_, _ = io.WriteString(server, down)
		server.Close()
	}()
	if got, err := io.ReadAll(client); err != nil || string(got) != down {
		t.Fatalf("the client read %d bytes, %v", len(got), err)
	}
	must(t, w.Drain(t.Context()))
	must(t, w.Close())
	r := w.records()
	if len(r) != 2 || r[1].Kind != audit.End || r[1].Conn != r[0].Conn || r[1].Error != "" {
		t.Fatalf("logged %+v", r)
	}
	if r[1].BytesSent != int64(len(up)) || r[1].BytesReceived != int64(len(down)) {
		t.Errorf("counted %+v", r[1].Usage)
	}
}

func TestKeepAlivesAreOff(t *testing.T) {
	c, _ := newWorld(t, "allow a.test").connect("a.test")
	raw, err := c.Socket().SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) {
		if on, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE); on != 0 || err != nil {
			t.Errorf("SO_KEEPALIVE is %d, %v", on, err)
		}
	}))
}

package socks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/proxy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

// start serves ln, for user "u" with password "p" unless s says otherwise.
func start(t *testing.T, s Server, ln net.Listener) (addr string, stop func()) {
	if s.Auth == nil {
		s.Auth = Password("u", "p")
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.Serve(ctx, ln); err != nil {
			t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return ln.Addr().String(), stop
}

// backend returns a DialFunc, and the far end of each connection that it makes.
func backend(t *testing.T) (DialFunc, func() *net.TCPConn) {
	ln := listen()
	t.Cleanup(func() { ln.Close() })
	dial := func(context.Context, string, uint16) (net.Conn, error) { return net.Dial("tcp", ln.Addr().String()) }
	return dial, func() *net.TCPConn { return own(t, must(ln.Accept())) }
}

func own(t *testing.T, conn net.Conn) *net.TCPConn {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn.(*net.TCPConn)
}

func send(t *testing.T, addr, message string) *net.TCPConn {
	conn := own(t, must(net.Dial("tcp", addr)))
	must(io.WriteString(conn, message))
	return conn
}

func expect(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("got %q, %v, want %q", got, err, want)
	}
}

func TestCurlFetchesByNameAndSeesADenial(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("CI") == "" {
		t.Skip("curl is not installed")
	}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "at ", r.Host) }))
	defer site.Close()
	addr, _ := start(t, Server{Dial: func(_ context.Context, host string, port uint16) (net.Conn, error) {
		if host != "site.test" || port != 8080 {
			return nil, fs.ErrPermission
		}
		return net.Dial("tcp", site.Listener.Addr().String())
	}}, listen())
	for _, c := range []struct{ login, url, want string }{
		{"u:p@", "http://site.test:8080", "at site.test:8080"},
		{"u:p@", "http://other.test:8080", "(2)"},
		{"u:x@", "http://site.test:8080", "rejected"},
		{"", "http://site.test:8080", "No authentication method"},
	} {
		out, err := exec.Command("curl", "-q", "-sS", "--noproxy", "", "-x", "socks5h://"+c.login+addr, c.url).CombinedOutput()
		if !strings.Contains(string(out), c.want) {
			t.Errorf("%v: got %q, %v", c, out, err)
		}
	}
}

func TestDialLearnsTheCallerAndTheTargetFromGosClient(t *testing.T) {
	type callerKey struct{}
	dial, accept := backend(t)
	asked := make(chan string, 1)
	addr, _ := start(t, Server{
		Auth: func(ctx context.Context, user, _ string) (context.Context, bool) {
			return context.WithValue(ctx, callerKey{}, user), true
		},
		Dial: func(ctx context.Context, host string, port uint16) (net.Conn, error) {
			asked <- fmt.Sprintf("%s %s %d", ctx.Value(callerKey{}), host, port)
			return dial(ctx, host, port)
		},
	}, listen())
	client := must(proxy.SOCKS5("tcp", addr, &proxy.Auth{User: "ann", Password: "x"}, proxy.Direct))
	for target, want := range map[string]string{
		"Site.TEST.:443":     "ann Site.TEST. 443",
		"192.0.2.1:65535":    "ann 192.0.2.1 65535",
		"[2001:db8::1]:22":   "ann 2001:db8::1 22",
		"a\x00b\r\n.test:80": "ann a\x00b\r\n.test 80",
	} {
		conn := own(t, must(client.Dial("tcp", target)))
		if got := <-asked; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		must(io.WriteString(accept(), "banner"))
		expect(t, conn, "banner")
	}
}

func TestTheReplyTellsFailuresApart(t *testing.T) {
	for cause, code := range map[error]byte{
		fs.ErrPermission:         2,
		syscall.ENETUNREACH:      3,
		syscall.EHOSTUNREACH:     4,
		context.DeadlineExceeded: 4,
		syscall.ECONNREFUSED:     5,
	} {
		addr, _ := start(t, Server{Dial: func(context.Context, string, uint16) (net.Conn, error) {
			return nil, fmt.Errorf("dial: %w", cause)
		}}, listen())
		got, err := io.ReadAll(send(t, addr, connectTo("a.test")+"early data"))
		if err != nil || string(got) != loggedIn+answer(code) {
			t.Errorf("%v: got %q, %v", cause, got, err)
		}
	}
}

func TestEarlyDataAndAHalfCloseArrive(t *testing.T) {
	dial, accept := backend(t)
	addr, _ := start(t, Server{Dial: dial}, listen())
	early := strings.Repeat("0123456789", 3000)
	client := send(t, addr, connectTo("a.test")+early)
	_ = client.CloseWrite()
	server := accept()
	if got := must(io.ReadAll(server)); string(got) != early {
		t.Fatalf("the server got %d bytes of %d", len(got), len(early))
	}
	must(io.WriteString(server, "late"))
	server.Close()
	if got := must(io.ReadAll(client)); string(got) != loggedIn+answer(0)+"late" {
		t.Errorf("got %q", got)
	}
}

func TestTheDeadlineCutsASilentClientButNotASlowDial(t *testing.T) {
	dial, _ := backend(t)
	dialling, proceed := make(chan struct{}), make(chan struct{})
	addr, _ := start(t, Server{
		HandshakeTimeout: time.Second,
		Dial: func(ctx context.Context, host string, port uint16) (net.Conn, error) {
			close(dialling)
			<-proceed
			return dial(ctx, host, port)
		},
	}, listen())
	patient := send(t, addr, connectTo("a.test"))
	<-dialling
	if got, err := io.ReadAll(send(t, addr, "\x05")); err != nil || len(got) > 0 {
		t.Errorf("the silent client got %q, %v", got, err)
	}
	close(proceed)
	expect(t, patient, loggedIn+answer(0))
}

func TestOnlyPendingClientsCountAgainstTheLimit(t *testing.T) {
	dial, _ := backend(t)
	addr, _ := start(t, Server{Dial: dial, MaxPending: 1, HandshakeTimeout: time.Hour}, listen())
	first := send(t, addr, greeting)
	expect(t, first, "\x05\x02")
	second := send(t, addr, connectTo("a.test"))
	_ = second.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	if _, err := second.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a client past the limit was served: %v", err)
	}
	must(io.WriteString(first, strings.TrimPrefix(connectTo("a.test"), greeting)))
	expect(t, own(t, second), loggedIn+answer(0))
}

type failingListener struct {
	net.Listener
	failures []syscall.Errno
}

func (l *failingListener) Accept() (net.Conn, error) {
	if len(l.failures) == 0 {
		return l.Listener.Accept()
	}
	err := os.NewSyscallError("accept4", l.failures[0])
	l.failures = l.failures[1:]
	return nil, &net.OpError{Op: "accept", Err: err}
}

func TestAShortageDoesNotEndServe(t *testing.T) {
	dial, _ := backend(t)
	addr, _ := start(t, Server{Dial: dial}, &failingListener{listen(), []syscall.Errno{syscall.EMFILE, syscall.ENOBUFS}})
	expect(t, send(t, addr, connectTo("a.test")), loggedIn+answer(0))
}

func TestServeFailsOnAClosedListenerOrWithoutAuth(t *testing.T) {
	dial, _ := backend(t)
	if err := (&Server{Dial: dial}).Serve(t.Context(), listen()); err == nil {
		t.Error("served without Auth")
	}
	ln := listen()
	ln.Close()
	if err := (&Server{Auth: Password("u", "p"), Dial: dial}).Serve(t.Context(), ln); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestStoppingAbortsEveryConnection(t *testing.T) {
	dial, accept := backend(t)
	addr, stop := start(t, Server{Dial: dial, HandshakeTimeout: time.Hour}, listen())
	joined, pending := send(t, addr, connectTo("a.test")), send(t, addr, greeting)
	expect(t, joined, loggedIn+answer(0))
	expect(t, pending, "\x05\x02")
	stop()
	for i, conn := range []net.Conn{joined, pending, accept()} {
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("connection %d: got %v, want a reset", i, err)
		}
	}
}

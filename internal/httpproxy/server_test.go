package httpproxy

import (
	"bufio"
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
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sandboxd/internal/hint"
	"sandboxd/socks"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const login = "Proxy-Authorization: Basic dTpw\r\n" // u:p

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A rig is a proxy that lets site.test through to a listener of the test's.
type rig struct {
	t     *testing.T
	addr  string
	site  net.Listener
	dials atomic.Int32
	stop  func()
}

func newRig(t *testing.T, s Server) *rig {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	r := &rig{t: t, addr: ln.Addr().String(), site: must(net.Listen("tcp", "127.0.0.1:0"))}
	s.Auth = socks.Password("u", "p")
	s.Dial = func(_ context.Context, host string, port uint16) (net.Conn, error) {
		r.dials.Add(1)
		switch host {
		case "site.test":
			return net.Dial("tcp", r.site.Addr().String())
		case "down.test":
			return nil, syscall.ECONNREFUSED
		}
		return nil, hint.Wrap(fmt.Errorf("%s port %d: %w", host, port, fs.ErrPermission), "allow it")
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.Serve(ctx, ln); err != nil {
			t.Error(err)
		}
	}()
	r.stop = func() { cancel(); <-done }
	t.Cleanup(func() { r.stop(); r.site.Close() })
	return r
}

type peer struct {
	t    *testing.T
	conn *net.TCPConn
	*bufio.Reader
}

func (r *rig) own(conn net.Conn) peer {
	r.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return peer{r.t, conn.(*net.TCPConn), bufio.NewReader(conn)}
}

func (r *rig) client(message string) peer { return r.own(must(net.Dial("tcp", r.addr))).send(message) }
func (r *rig) server() peer               { return r.own(must(r.site.Accept())) }

func (p peer) send(message string) peer {
	must(io.WriteString(p.conn, message))
	return p
}

// until reads through the first occurrence of end.
func (p peer) until(end string) string {
	p.t.Helper()
	var got []byte
	for !strings.HasSuffix(string(got), end) {
		b, err := p.ReadByte()
		if err != nil {
			p.t.Fatalf("got %q, %v, waiting for %q", got, err, end)
		}
		got = append(got, b)
	}
	return string(got)
}

func (p peer) head() string { return p.until("\r\n\r\n") }

func (p peer) response() (status int, header http.Header, body string) {
	response, err := http.ReadResponse(p.Reader, nil)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))
}

func request(line string, headers ...string) string {
	return line + " HTTP/1.1\r\nHost: site.test\r\n" + login + strings.Join(append(headers, "\r\n"), "\r\n")
}

func TestCurlWorksPlainAndTunnelled(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("CI") == "" {
		t.Skip("curl is not installed")
	}
	r := newRig(t, Server{})
	site := &httptest.Server{Listener: r.site, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, " got ", must(io.Copy(io.Discard, r.Body)))
	})}}
	site.Start()
	defer site.Close()
	for _, mode := range []string{"--no-proxytunnel", "--proxytunnel"} {
		curl := exec.Command("curl", "-q", "-sS", "--noproxy", "", "-x", "http://u:p@"+r.addr, mode, "-T", "-", "http://site.test:81/x")
		curl.Stdin = strings.NewReader(strings.Repeat("x", 3_000_000))
		if out, err := curl.CombinedOutput(); string(out) != "site.test:81 got 3000000" {
			t.Errorf("%s: got %q, %v", mode, out, err)
		}
	}
}

func TestFailuresAreExplainedInPlainText(t *testing.T) {
	r := newRig(t, Server{})
	for _, c := range []struct {
		line   string
		status int
		body   string
	}{
		{"CONNECT Other.test:443", 403, "Other.test port 443: permission denied\nallow it\n"},
		{"CONNECT [2001:db8::1]:22", 403, "2001:db8::1 port 22"},
		{"CONNECT x@site.test:443", 403, "x@site.test port 443"},
		{"GET http://other.test/", 403, "other.test port 80"},
		{"GET http://s\u202eite.test:81/", 403, `s\u202eite.test port 81`},
		{"CONNECT down.test:443", 502, "refused"},
		{"GET http://down.test/", 502, "refused"},
		{"CONNECT site.test", 400, "HOST:PORT"},
		{"CONNECT site.test:65979", 400, "not a port"},
		{"GET /", 400, "whole http:// URL"},
		{"GET https://site.test/", 400, "use CONNECT"},
		{"GET http://other.test@site.test/", 400, "user name"},
	} {
		status, header, body := r.client(request(c.line)).response()
		if status != c.status || !strings.Contains(body, c.body) || !strings.HasPrefix(header.Get("Content-Type"), "text/plain") {
			t.Errorf("%s: got %d %q", c.line, status, body)
		}
	}
}

func TestNothingIsDialledWithoutTheCredentials(t *testing.T) {
	r := newRig(t, Server{})
	for _, line := range []string{"CONNECT site.test:443", "GET http://site.test/"} {
		for _, wrong := range []string{"", "Proxy-Authorization: Basic dTpx\r\n", "Authorization: Basic dTpw\r\n"} {
			status, header, _ := r.client(strings.Replace(request(line), login, wrong, 1)).response()
			if status != 407 || header.Get("Proxy-Authenticate") == "" || r.dials.Load() > 0 {
				t.Errorf("%s with %q: got %d after %d dials", line, wrong, status, r.dials.Load())
			}
		}
	}
}

func TestOversizedAndUnfinishedHeadsAreCut(t *testing.T) {
	r := newRig(t, Server{})
	if status, _, _ := r.client(request("GET http://site.test/", "X: "+strings.Repeat("x", 80<<10))).response(); status != 431 {
		t.Errorf("got %d", status)
	}
	r = newRig(t, Server{HandshakeTimeout: 50 * time.Millisecond})
	if _, err := io.ReadAll(r.client("GET http://site.test/ HTTP/1.1\r\n")); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("a silent client was kept")
	}
}

func TestTunnelsDoNotCountAgainstTheLimit(t *testing.T) {
	r := newRig(t, Server{MaxPending: 1, HandshakeTimeout: time.Hour})
	first, second := r.client(""), r.client(request("CONNECT site.test:443"))
	_ = second.conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	if _, err := second.conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a client past the limit was served: %v", err)
	}
	first.send(request("CONNECT site.test:443")).until(" 200 ")
	r.own(second.conn).until(" 200 ")
}

func TestATunnelKeepsEarlyDataAndAHalfClose(t *testing.T) {
	r := newRig(t, Server{})
	for _, size := range []int{0, 1, 30_000} {
		early := strings.Repeat("0123456789", 3000)[:size]
		client := r.client(request("CONNECT site.test:443") + early)
		_ = client.conn.CloseWrite()
		server := r.server()
		if got := must(io.ReadAll(server)); string(got) != early {
			t.Fatalf("the server got %d bytes of %d", len(got), size)
		}
		server.send("late").conn.Close()
		client.head()
		if got := must(io.ReadAll(client)); string(got) != "late" {
			t.Errorf("got %q", got)
		}
	}
}

func TestStoppingEndsEveryConnection(t *testing.T) {
	r := newRig(t, Server{HandshakeTimeout: time.Hour})
	tunnelled := r.client(request("CONNECT site.test:443"))
	tunnelled.head()
	peers := []peer{tunnelled, r.server(), r.client(""), r.client(request("GET http://site.test/")), r.server()}
	r.stop()
	for i, p := range peers {
		_, err := io.ReadAll(p)
		if errors.Is(err, os.ErrDeadlineExceeded) || i < 2 && !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("connection %d: got %v", i, err)
		}
	}
}

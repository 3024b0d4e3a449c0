package tun

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

// Tests re-execute themselves in namespaces of their own, where the only
// routes lead to loopback and to the device under test.
const (
	insideVar = "TUN_TEST_INSIDE"
	patience  = 20 * time.Second
)

var (
	resolver = netip.MustParseAddr("192.0.2.53")
	remotes  = []netip.AddrPort{netip.MustParseAddrPort("198.18.0.7:8080"), netip.MustParseAddrPort("[2001:db8::7]:8080")}
)

// isolated reports whether this process is in the test's namespaces. If not, it
// has run the test there.
func isolated(t *testing.T) bool {
	t.Helper()
	if os.Getenv(insideVar) != "" {
		return true
	}
	node, err := os.OpenFile(nodePath, os.O_RDWR, 0)
	if err != nil {
		missing(t, err)
	}
	node.Close()
	t.Parallel()
	cmd := inNamespaces("-test.v", "-test.timeout=2m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	out, err := cmd.CombinedOutput()
	switch {
	case cmd.Process == nil:
		missing(t, fmt.Errorf("user namespaces: %w", err))
	case err == nil && strings.Contains(string(out), "--- SKIP"):
		t.Skipf("%s", out)
	case err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()):
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func inNamespaces(args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), insideVar+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return cmd
}

func missing(t *testing.T, what error) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(what)
	}
	t.Skip(what)
}

// onBothPaths runs test against a fresh device on each path.
func onBothPaths(t *testing.T, test func(*testing.T, *Device)) {
	t.Parallel()
	for _, path := range []Path{Shortcut, Rewrite} {
		t.Run(path.String(), func(t *testing.T) {
			if isolated(t) {
				t.Cleanup(func() { goleak.VerifyNone(t, goleak.IgnoreAnyFunction("testing.tRunner")) })
				test(t, open(t, path))
			}
		})
	}
}

func open(t *testing.T, path Path) *Device {
	t.Helper()
	d, err := Open(Config{Path: path, Local: []netip.Addr{resolver}})
	if path == Shortcut && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EPROTONOSUPPORT)) {
		missing(t, err)
	}
	check(t, err)
	t.Cleanup(func() { d.Close() })
	return d
}

// destinations returns one remote address for each family that d has.
func destinations(d *Device) []netip.AddrPort { return remotes[:len(d.info.families())] }

// start serves d until the test ends or stop is called.
func start(t *testing.T, d *Device, dial DialFunc) (stop func()) {
	return startWith(t, d, dial, limits{maxHeld, holdTime, acceptTime})
}

func startWith(t *testing.T, d *Device, dial DialFunc, l limits) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := d.serve(ctx, dial, l); err != nil {
			t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

// serveAt runs a server inside the namespace.
func serveAt(t *testing.T, address string, handle func(*net.TCPConn)) net.Addr {
	l, err := net.Listen("tcp", address)
	check(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			c, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err == nil {
				go func() { defer c.Close(); handle(c.(*net.TCPConn)) }()
			}
		}
	}()
	return l.Addr()
}

// upstream returns a dial function that leads every connection to handle.
func upstream(t *testing.T, handle func(*net.TCPConn)) DialFunc {
	addr := serveAt(t, "127.0.0.1:0", handle)
	return func(context.Context, netip.AddrPort) (net.Conn, error) { return net.Dial("tcp", addr.String()) }
}

func echo(c *net.TCPConn) { _, _ = io.Copy(struct{ io.Writer }{c}, struct{ io.Reader }{c}) }

func say(text string) func(*net.TCPConn) {
	return func(c *net.TCPConn) { _, _ = io.WriteString(c, text) }
}

// dialFrom connects from a given port, or from any if that is zero.
func dialFrom(port int, dst netip.AddrPort) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: patience}
	if port != 0 {
		dialer.LocalAddr = &net.TCPAddr{Port: port}
		dialer.Control = func(_, _ string, c syscall.RawConn) error {
			return c.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
		}
	}
	c, err := dialer.Dial("tcp", dst.String())
	if err != nil {
		return nil, err
	}
	return c.(*net.TCPConn), c.SetDeadline(time.Now().Add(patience))
}

func connect(t *testing.T, dst netip.AddrPort) *net.TCPConn {
	t.Helper()
	c, err := dialFrom(0, dst)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func expect(t *testing.T, c net.Conn, want string) {
	t.Helper()
	if got, err := io.ReadAll(c); err != nil || string(got) != want {
		t.Fatalf("read %.40q, %v; want %.40q", got, err, want)
	}
}

func roundTrip(t *testing.T, c net.Conn) {
	t.Helper()
	_, err := c.Write([]byte{1})
	check(t, err)
	_, err = c.Read(make([]byte, 1))
	check(t, err)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("nothing happened")
		panic("unreachable")
	}
}

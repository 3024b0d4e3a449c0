package integration

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"sandboxd/integration/lab"
)

// serveEcho listens inside the sandbox until the test ends.
func (s *sandbox) serveEcho(address string) {
	s.t.Helper()
	listener, err := s.net.Listen("tcp", address)
	check(s.t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(s.t.Context(), func() { conn.Close() })()
				_, _ = io.Copy(conn, conn) // the client judges the outcome
			})
		}
	})
	s.t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
}

func dialFrom(t *testing.T, m *lab.Machine, address string) net.Conn {
	t.Helper()
	conn, err := m.Dial("tcp", address)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func wantShut(t *testing.T, dial func(network, address string) (net.Conn, error), address string) {
	t.Helper()
	if _, err := dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("connecting to %s: %v; want a refusal", address, err)
	}
}

func wantPortReset(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("read: %v; want a reset", err)
	}
}

func TestPublishedPortIsReachedFromTheHostsLocalhostOnly(t *testing.T) {
	h := newHost(t)
	s := h.sandbox("--publish", "3000,8080:3001", "--publish", lab.HostIP+":3002")
	for _, address := range []string{"127.0.0.1:3000", "[::1]:3001", ":3002", ":3003"} {
		s.serveEcho(address)
	}
	for _, address := range []string{"127.0.0.1:3000", "[::1]:3000", "127.0.0.1:8080", "[::1]:8080"} {
		wantEcho(t, dialFrom(t, h.Host, address), "ping")
	}
	wantEcho(t, dialFrom(t, h.Far, lab.HostIP+":3002"), "ping")
	wantShut(t, h.Far.Dial, lab.HostIP+":3000")
	for _, address := range []string{"127.0.0.1:3001", "127.0.0.1:3002", "127.0.0.1:3003"} {
		wantShut(t, h.Host.Dial, address)
	}
	r := h.logged("allow", "localhost", 3002)
	wantEqual(t, "record", [3]string{r.Route, r.Reason, r.Address}, [3]string{"publish", "granted-port", lab.FarIP})
}

func TestHostPortShowsOneServiceOfTheHost(t *testing.T) {
	eachWay(t, []way{shortcut, proxyEnv}, func(t *testing.T, h *host) {
		h.serve("127.0.0.1", 80, echo)
		h.serve("::1", 5432, echo)
		next := h.serve("127.0.0.1", 5433, echo)
		s := h.sandbox("--policy", h.write("ports.toml", "[ports]\nhost = [80, \"localhost:5432\"]\n"))
		for _, address := range []string{"127.0.0.1:80", "[::1]:80", "127.0.0.1:5432", "[::1]:5432"} {
			conn, err := s.dialTCP(address)
			check(t, err)
			wantEcho(t, conn, "ping")
		}
		wantShut(t, s.Dial, "127.0.0.1:5433")
		s.cannotReach(lab.HostIP, 80)
		next.wantAccepts(0)
		s.wait().ok()
		h.awaitRecord("the bytes", func(r record) bool { return r.Route == "host-port" && r.BytesSent == 4 && r.BytesReceived == 4 })
	})
}

func TestPublishedPortCarriesManyConnectionsAndHalfClose(t *testing.T) {
	h := newHost(t)
	s := h.sandbox("--publish", "3000")
	s.serveEcho("127.0.0.1:3000")
	var clients errgroup.Group
	for i := range 100 {
		conn, text := dialFrom(t, h.Host, "127.0.0.1:3000"), strings.Repeat("x", 1+i*i*10)
		clients.Go(func() error {
			_, err := io.WriteString(conn, text)
			return errors.Join(err, conn.(*net.TCPConn).CloseWrite())
		})
		clients.Go(func() error {
			got, err := io.ReadAll(conn)
			wantEqual(t, "bytes echoed", len(got), len(text))
			return err
		})
	}
	check(t, clients.Wait())
}

func TestHostPortDeliversWhatAnExitingCommandSent(t *testing.T) {
	h := newHost(t)
	handle, endings := sink()
	h.serve("127.0.0.1", 9000, handle)
	h.run("--host-port", "9000", "--", "probe", "send", "localhost:9000", "4000000").ok()
	end := receive(t, endings)
	check(t, end.err)
	wantEqual(t, "bytes delivered", len(end.data), 4000000)
}

func TestPortWithNoServerResetsItsClientAndLogsWhy(t *testing.T) {
	h := newHost(t)
	h.sandbox("--publish", "3000")
	if conn, err := h.Host.Dial("tcp", "127.0.0.1:3000"); !errors.Is(err, syscall.ECONNRESET) {
		check(t, err)
		defer conn.Close()
		wantPortReset(t, conn)
	}
	wantContains(t, h.logged("allow", "localhost", 3000).Error, "nothing listens on localhost:3000 in the sandbox")
}

func TestPortsCountAgainstTheConnectionLimit(t *testing.T) {
	h := newHost(t)
	h.limitDescriptors(256) // which leaves room for 64 connections
	s := h.sandbox("--publish", "3000")
	s.serveEcho("127.0.0.1:3000")
	for range 64 {
		wantEcho(t, dialFrom(t, h.Host, "127.0.0.1:3000"), "ping")
	}
	if conn, err := h.Host.Dial("tcp", "127.0.0.1:3000"); err == nil { // the reset can overtake connect
		defer conn.Close()
	}
	wantEqual(t, "reason", h.logged("deny", "localhost", 3000).Reason, "connection-limit")
}

func TestPortThatCannotBeOpenedStopsTheStart(t *testing.T) {
	h := newHost(t)
	h.serve("127.0.0.1", 3000, echo)
	h.serve("::1", 3001, echo)
	for flags, want := range map[string]string{
		"--publish 3000":                    "127.0.0.1:3000 is in use on the host",
		"--publish 3001":                    "[::1]:3001 is in use on the host",
		"--publish " + lab.FarIP + ":3000":  "is not an address of this machine",
		"--publish 4000 --host-port 4000":   "port 4000 inside is taken by --publish 4000",
		"--publish 4000:1 --publish 4000:2": "127.0.0.1:4000 is in use",
		"--publish 53/udp":                  "is UDP",
		"--host-port 70000":                 "is not a port",
	} {
		r := h.sh("echo ran", strings.Fields(flags)...).exits(125)
		wantContains(t, r.stderr, want, "hint: ")
		wantLacks(t, r.stdout, "ran")
	}
}

func TestPortsAreAddedAndDeletedWhileRunning(t *testing.T) {
	h := newHost(t)
	h.serve("127.0.0.1", 5432, echo)
	wantContains(t, h.sandboxd("port", "add", "3000").exits(1).stderr, "no sandbox is running")
	s := h.sandbox("--name", "dev")
	s.serveEcho("127.0.0.1:3000")
	s.serveEcho("127.0.0.1:3001")
	wantShut(t, h.Host.Dial, "127.0.0.1:3000")
	wantShut(t, s.Dial, "127.0.0.1:5432")

	h.sandboxd("port", "add", "http://localhost:3000/callback", "--host-port", "5432").ok()
	h.sandboxd("port", "add", "3000").ok()
	inward := dialFrom(t, h.Host, "127.0.0.1:3000")
	wantEcho(t, inward, "ping")
	outward, err := s.dialTCP("127.0.0.1:5432")
	check(t, err)
	wantEcho(t, outward, "ping")
	wantContains(t, h.sandboxd("port", "list").ok().stdout, "dev", "--publish 3000", "--host-port 5432")
	wantContains(t, h.sandboxd("port", "list", "--json").ok().stdout, `"kind":"publish","address":"localhost","host_port":3000`)

	wantContains(t, h.sandboxd("port", "add", "4001:3000", "--host-port", "3001").exits(1).stderr, "in use inside the sandbox")
	wantShut(t, h.Host.Dial, "127.0.0.1:4001")
	wantShut(t, h.Host.Dial, "127.0.0.1:3001")
	wantContains(t, h.sandboxd("port", "delete", "3000", "3001").exits(1).stderr, "has no --publish 3001")
	h.sandboxd("policy", "deny", other).ok() // a change of rules leaves grants alone
	wantEcho(t, inward, "still open")

	h.sandbox("--name", "second")
	wantContains(t, h.sandboxd("port", "delete", "3000").exits(1).stderr, "--agent", "dev, second")
	h.sandboxd("port", "delete", "--agent", "dev", "3000", "--host-port", "5432").ok()
	wantPortReset(t, inward)
	wantPortReset(t, outward)
	wantShut(t, h.Host.Dial, "127.0.0.1:3000")
	wantShut(t, s.Dial, "127.0.0.1:5432")
	h.sandboxd("port", "list").prints("")
}

func TestSandboxCannotGrantItselfAPort(t *testing.T) {
	h := newHost(t)
	wantContains(t, h.sh("sandboxd port add --host-port 5432").fails().stderr, "outside the sandbox")
}

func TestGrantedSocketLetsSSHUseTheAgent(t *testing.T) {
	h := newHost(t)
	h.need("ssh-agent", "ssh-add", "ssh-keygen")
	h.addUser()
	socket, key := h.root+"/agent.sock", h.root+"/key"
	h.start(h.command("ssh-agent", "-D", "-a", socket)).expect("Agent pid")
	h.symlink(socket, h.home+"/.ssh/agent")
	h.env = append(h.env, "SSH_AUTH_SOCK="+h.home+"/.ssh/agent")
	h.exec("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "the-key", "-f", key).ok()
	h.exec("ssh-add", key).ok()

	wantContains(t, h.sh("ssh-add -l", "--socket", socket).ok().stdout, "the-key")
	file := h.policyFile("[files]\nsockets = [\"$SSH_AUTH_SOCK\"]\n")
	wantContains(t, h.sh("ssh-add -l && test ! -e "+key, "--policy", file).ok().stdout, "the-key")
	h.sh(`test -z "$SSH_AUTH_SOCK" && ! SSH_AUTH_SOCK=` + socket + " ssh-add -l").ok()

	h.env = append(h.env, "SSH_AUTH_SOCK=")
	wantContains(t, h.sh("true", "--policy", file).ok().stderr, "names no running ssh-agent")
}

func TestOnlyASocketThatIsNotSandboxdsCanBeGranted(t *testing.T) {
	h := newHost(t)
	h.sandbox()
	var own string
	check(t, filepath.WalkDir(h.state, func(path string, e os.DirEntry, err error) error {
		if err == nil && e.Type() == os.ModeSocket {
			own = path
		}
		return err
	}))
	h.symlink(own, h.root+"/link")
	for path, want := range map[string]string{
		own:                   "sandboxd's own",
		h.root + "/link":      "sandboxd's own",
		h.home + "/notes.txt": "is not a socket",
		h.home + "/.ssh":      "is not a socket",
		h.root + "/missing":   "does not exist",
		"$SSH_AUTH_SOCK":      "names no running ssh-agent",
	} {
		wantContains(t, h.sh("true", "--socket", path).exits(125).stderr, want)
	}
}

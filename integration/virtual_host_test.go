package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sandboxd/integration/lab"
)

const virtualAPI = "api.internal"

func TestAnAgentReachesAVirtualHostOnAnotherMachine(t *testing.T) {
	f := newFleet(t)
	builder, laptop := f.join("builder"), f.join("laptop")
	laptop.need("curl")
	server := builder.serveHTTP("127.0.0.1", 8080, hello)
	builder.sandboxd("service", "register", "API", "--port", "8080", "--protocol", "http").ok()
	builder.sandboxd("virtual-host", "add", "Api.Internal.", "api").ok()
	laptop.awaitOutput(true, virtualAPI, "virtual-host", "list")

	laptop.sh("curl -sS http://api.internal/").fails()
	server.wantAccepts(0)
	laptop.sh("curl -sS http://API.internal/; echo; echo $SANDBOXD_MACHINE $SANDBOXD_WORKSPACE", "--name", "coder", "--allow", virtualAPI).
		prints(greeting + "\nlaptop default")
	server.wantAccepts(1)
	wantEqual(t, "DNS queries", len(laptop.DNS.Queries()), 0)

	sent := laptop.awaitRecord("the connection's end", func(r record) bool { return r.Agent == "coder" && r.DurationMS != nil })
	served := builder.awaitRecord("the connection's end", func(r record) bool { return r.Agent == "coder@laptop" && r.DurationMS != nil })
	wantEqual(t, "routes", sent.Route+" "+served.Route, "virtual served")
	wantEqual(t, "host", served.Host, virtualAPI)
	wantEqual(t, "bytes sent", served.BytesSent, int64(len(server.received())))
	wantEqual(t, "bytes on both machines", [2]int64{sent.BytesSent, sent.BytesReceived}, [2]int64{served.BytesSent, served.BytesReceived})

	wantContains(t, laptop.sandboxd("service", "probe", "api").ok().stdout, "on builder answered HTTP 200")
	laptop.exec("curl", "-sS", "--proxy", laptop.proxyURL().String(), "http://api.internal/").prints(greeting)
}

// echoPair is two machines, the first of which offers an echo server as api.internal.
func echoPair(t *testing.T) (builder, laptop *machine, server *mock) {
	t.Helper()
	f := newFleet(t)
	builder, laptop = f.join("builder"), f.join("laptop")
	server = builder.serve("127.0.0.1", 8080, echo)
	builder.offer("api", 8080, laptop)
	return builder, laptop, server
}

func (m *machine) mustDial(name string) *net.TCPConn {
	m.t.Helper()
	conn, err := m.dialVia(m.proxyURL(), name)
	check(m.t, err)
	return conn
}

func TestMachinesOfAFleetCannotReachEachOther(t *testing.T) {
	f := newFleet(t)
	first, second := f.stranger("first"), f.stranger("second")
	listener, err := first.Host.Listen("tcp", "10.79.1.2:80")
	check(t, err)
	defer listener.Close()
	conn, err := f.Host.Dial("tcp", "10.79.1.2:80")
	check(t, err)
	conn.Close()
	if _, err := second.Host.Dial("tcp", "10.79.1.2:80"); !errors.Is(err, syscall.EHOSTUNREACH) {
		t.Errorf("from the other machine: %v; want no route", err)
	}
}

func TestRelayedStreamsAreExactAndAnswerAfterAHalfClose(t *testing.T) {
	f := newFleet(t)
	builder, laptop := f.join("builder"), f.join("laptop")
	builder.serve("127.0.0.1", 8080, func(c *mockConn) {
		if all, err := io.ReadAll(c); err == nil {
			_, _ = c.Write(all) // the client judges the outcome
		}
	})
	builder.offer("api", 8080, laptop)
	data := noise(8<<20, 1)
	for way, conn := range map[string]*net.TCPConn{
		"from a sandbox":           laptop.sandbox("--allow", virtualAPI+":*").connect(virtualAPI, 1234),
		"from the endpoint":        laptop.mustDial(virtualAPI),
		"from its own machine too": builder.sandbox("--allow", virtualAPI).connect(virtualAPI, 80),
	} {
		if answer, err := converse(conn, data); err != nil || !bytes.Equal(answer, data) {
			t.Errorf("%s: %d of %d bytes came back, and %v", way, len(answer), len(data), err)
		}
	}
}

func TestConnectSucceedsOnlyIfTheServiceAccepted(t *testing.T) {
	needTUN(t)
	builder, laptop, server := echoPair(t)
	builder.offer("dead", 8081, laptop)
	s := laptop.sandbox("--allow", "*.internal")
	s.reaches(virtualAPI, 80)
	server.wantAccepts(1)
	if _, err := s.dial("dead.internal", 80); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a service with no server: %v; want a refusal", err)
	}
	s.cannotReach("unknown.internal", 80)
	wantContains(t, s.wait().stderr, "nothing listens for the service dead at 127.0.0.1:8081 on builder", "has no virtual host unknown.internal")
	wantContains(t, laptop.sandboxd("service", "probe", "dead").exits(1).stderr, "nothing listens", "hint: start its server")
}

func TestACutStreamIsAResetAtBothEnds(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(builder, laptop *machine){
		"the hub is killed":              func(b, _ *machine) { b.fleet.stopHub(syscall.SIGKILL) },
		"the service's daemon is killed": func(b, _ *machine) { b.stopDaemon(syscall.SIGKILL) },
		"the caller's daemon is killed":  func(_, l *machine) { l.stopDaemon(syscall.SIGKILL) },
		"the caller's daemon is stopped": func(_, l *machine) { l.stopDaemon(syscall.SIGTERM) },
		"the caller is deleted":          func(b, _ *machine) { b.sandboxd("machine", "delete", "laptop").ok() },
		"the caller is no longer listed": func(b, _ *machine) {
			b.sandboxd("service", "register", "api", "--port", "8080", "--allow-machine", "self").ok()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			wantCutToReset(t, f.join("builder"), f.join("laptop"), cut)
		})
	}
}

func TestALinkThatDropsEverythingIsAResetAtBothEndsAndComesBack(t *testing.T) {
	const impatient = "SANDBOXD_UPLINK_TIMEOUT=5s"
	f := newFleet(t)
	f.stopHub(syscall.SIGKILL)
	f.env = append(f.env, impatient)
	f.startHub()
	laptop := f.stranger("laptop")
	laptop.env = append(laptop.env, impatient)
	laptop.connect(f.key()).ok()
	laptop.startDaemon()
	wantCutToReset(t, f.join("builder"), laptop, func(_, l *machine) { l.setLink(false) })
	laptop.setLink(true)
	laptop.awaitOnline()
	wantRead(t, laptop.mustDial(virtualAPI), "the start")
}

// wantCutToReset connects from laptop to builder in every way, and cuts during the answers.
func wantCutToReset(t *testing.T, builder, laptop *machine, cut func(builder, laptop *machine)) {
	drain, endings := sink()
	builder.serve("127.0.0.1", 8080, func(c *mockConn) {
		_, _ = io.WriteString(c, "the start of an answer") // the client judges the outcome
		drain(c)
	})
	builder.offer("api", 8080, laptop)
	conns := []net.Conn{laptop.sandbox("--allow", virtualAPI).connect(virtualAPI, 80), laptop.mustDial(virtualAPI), laptop.forward(virtualAPI).dial()}
	for _, conn := range conns {
		wantRead(t, conn, "the start of an answer")
	}
	cut(builder, laptop)
	began := time.Now()
	for _, conn := range conns {
		wantCut(t, conn)
		if end := receive(t, endings); !errors.Is(end.err, syscall.ECONNRESET) {
			t.Errorf("the server read %v; want a reset", end.err)
		}
	}
	t.Logf("both ends knew after %v", time.Since(began))
}

func TestAVirtualHostFailsAtOnceWhileAnyPartIsAway(t *testing.T) {
	builder, laptop, _ := echoPair(t)
	laptop.site(80, echo)
	laptop.DNS.Set(virtualAPI, lab.FarIP)
	s := laptop.sandbox("--allow", virtualAPI, "--allow-private", api)
	direct := s.connect(api, 80)
	failsFor := func(cause string) {
		t.Helper()
		withinASecond(t, "failing", func() { s.cannotReach(virtualAPI, 80) })
		laptop.awaitRecord(cause, func(r record) bool { return r.Host == virtualAPI && strings.Contains(r.Error, cause) })
		wantEcho(t, direct, "still open")
		s.reaches(api, 80)
	}

	builder.stopDaemon(syscall.SIGKILL)
	laptop.awaitOutput(true, "offline", "machine", "list")
	failsFor("cannot reach the machine builder")
	builder.startDaemon()
	s.reaches(virtualAPI, 80)

	laptop.fleet.stopHub(syscall.SIGKILL)
	eventually(t, "the hub to be missed", func() bool { return !laptop.connected() })
	failsFor("not connected to its hub")
	laptop.sandboxd("service", "register", "new", "--port", "1").exits(75)
	laptop.fleet.startHub()
	laptop.awaitOnline()
	builder.awaitOnline()
	s.reaches(virtualAPI, 80)

	laptop.stopDaemon(syscall.SIGKILL)
	failsFor("the daemon is not running")
	laptop.startDaemon()
	s.reaches(virtualAPI, 80)
	for _, q := range laptop.DNS.Queries() {
		wantEqual(t, "a name that reached DNS", q.Name, api)
	}
}

func TestAServiceOnTheSameMachineNeedsNoHub(t *testing.T) {
	f := newFleet(t)
	m := f.join("builder")
	m.serve("127.0.0.1", 8080, echo)
	m.offer("api", 8080)
	m.stopDaemon(syscall.SIGTERM)
	f.stopHub(syscall.SIGKILL)
	m.sandboxd("daemon", "start").ok()
	m.sandbox("--allow", virtualAPI).reaches(virtualAPI, 80)
	wantContains(t, m.sandboxd("service", "probe", "api").ok().stdout, "accepted a connection")
}

func TestTheGateStillJudgesARelayedConnection(t *testing.T) {
	builder, laptop, server := echoPair(t)
	s := laptop.sandbox("--name", "coder", "--allow", virtualAPI)
	fronted := s.connect(virtualAPI, 80)
	send(t, fronted, "GET / HTTP/1.1\r\nHost: admin.internal\r\n\r\n")
	wantCut(t, fronted)
	wantLacks(t, server.received(), "\r\n\r\n")

	conn := s.connect(virtualAPI, 80)
	wantEcho(t, conn, "ping\n")
	laptop.sandboxd("policy", "deny", "--agent", "coder", virtualAPI).ok()
	wantCut(t, conn)
	builder.awaitRecord("the abort", func(r record) bool { return r.BytesSent == 5 && r.Error == "aborted" })
}

func TestAVirtualHostCannotCaptureANameThatWasAllowedDirectly(t *testing.T) {
	builder, laptop, relayed := echoPair(t)
	direct := laptop.site(80, echo)
	builder.sandboxd("virtual-host", "add", api, "api").ok()
	laptop.awaitOutput(true, api, "virtual-host", "list")
	laptop.sandbox("--allow-private", api).reaches(api, 80)
	direct.wantAccepts(1)
	relayed.wantAccepts(0)
	laptop.sandbox("--allow-virtual", api).reaches(api, 80)
	direct.wantAccepts(1)
	relayed.wantAccepts(1)
}

func TestAbandonedDownloadsLeaveNothingInTheDaemons(t *testing.T) {
	f := newFleet(t)
	builder, laptop := f.join("builder"), f.join("laptop")
	endless := make([]byte, 32<<10)
	builder.serve("127.0.0.1", 8080, func(c *mockConn) {
		for err := error(nil); err == nil; {
			_, err = c.Write(endless)
		}
	})
	builder.offer("api", 8080, laptop)
	sockets := func() (n int) {
		for _, m := range []*machine{builder, laptop} {
			links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", m.daemon.pid())) // the pattern is valid
			for _, link := range links {
				if target, _ := os.Readlink(link); strings.HasPrefix(target, "socket:") {
					n++
				}
			}
		}
		return n
	}
	s, before := laptop.sandbox("--allow", virtualAPI), sockets()
	for range 50 {
		conn := s.connect(virtualAPI, 80)
		wantRead(t, conn, string(endless))
		conn.Close()
	}
	const pairListener = 1
	eventually(t, "the daemons to close their sockets", func() bool { return before > 0 && sockets() <= before+pairListener })
}

// forwarder is a running `sandboxd forward`.
type forwarder struct {
	*process
	machine *machine
	address string
}

func (m *machine) forward(name string) *forwarder {
	m.t.Helper()
	p := m.start(m.command("sandboxd", "forward", "0", name))
	p.expect(" leads to ")
	return &forwarder{p, m, strings.Fields(p.stdout.String())[0]}
}

func (f *forwarder) dial() net.Conn {
	f.t.Helper()
	conn, err := f.machine.Host.Dial("tcp", f.address)
	check(f.t, err)
	f.t.Cleanup(func() { conn.Close() })
	check(f.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func TestTheEndpointNeedsASecretThatNoSandboxHas(t *testing.T) {
	_, laptop, server := echoPair(t)
	right := laptop.proxyURL()
	secret, _ := right.User.Password()
	for _, user := range []*url.Userinfo{nil, url.UserPassword("default", "guess")} {
		wrong := *right
		wrong.User = user
		if _, err := laptop.dialVia(&wrong, virtualAPI); err == nil {
			t.Errorf("%v was served", user)
		}
	}
	server.wantAccepts(0)
	direct := laptop.site(80, echo)
	if _, err := laptop.dialVia(right, api); err == nil {
		t.Error("the endpoint leads to more than virtual hosts")
	}
	direct.wantAccepts(0)

	inside := laptop.sh("env; sandboxd proxy-url; cat "+laptop.state+"/state/uplink/*", "--allow", virtualAPI)
	wantContains(t, inside.stderr, "outside the sandbox")
	wantLacks(t, inside.stdout+inside.stderr+laptop.sandboxd("log", "--json").stdout+laptop.daemon.stderr.String(), secret)

	laptop.stopDaemon(syscall.SIGKILL)
	laptop.startDaemon()
	conn, err := laptop.dialVia(right, virtualAPI)
	check(t, err)
	wantEcho(t, conn, "the URL outlasts a restart")
	conn.Close()

	laptop.stopDaemon(syscall.SIGTERM)
	squatter, err := laptop.Host.Listen("tcp", right.Host)
	check(t, err)
	defer squatter.Close()
	laptop.startDaemon()
	wantLacks(t, laptop.proxyURL().String(), secret, right.Host)
}

func TestForwardServesOnlyItsOwnersUID(t *testing.T) {
	_, laptop, server := echoPair(t)
	wantContains(t, laptop.sandboxd("forward", "0", "nothing.internal").exits(1).stderr, "no virtual host nothing.internal")
	f := laptop.forward("http://API.internal:80/")
	wantEcho(t, f.dial(), "ping")
	server.wantAccepts(1)
	if os.Getuid() != 0 { // only root can be somebody else
		return
	}
	stranger, err := lab.Within(laptop.Host.NetNS, func() (net.Conn, error) {
		_ = unix.Setfsuid(4242) // of this thread alone; a socket belongs to it
		return net.Dial("tcp", f.address)
	})
	if err == nil { // the reset may come before connect returns
		defer stranger.Close()
		wantCut(t, stranger)
	}
	f.expect("refused a client of the user 4242")
	server.wantAccepts(1)
}

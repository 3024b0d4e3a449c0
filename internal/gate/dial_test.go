package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"

	"sandboxd/internal/audit"
	"sandboxd/internal/hint"
	"sandboxd/policy"
)

// denies requires a denial that is logged with the given reason.
func (w *world) denies(host string, port uint16, reason policy.Reason) error {
	w.t.Helper()
	_, err := w.Dial(w.t.Context(), host, port)
	if !errors.Is(err, fs.ErrPermission) {
		w.t.Fatalf("%q gave %v, want a denial", host, err)
	}
	if r := w.lastRecord(); r.Verdict != audit.Deny || r.Reason != string(reason) || r.Detail == "" {
		w.t.Errorf("%q logged %+v, want %s", host, r, reason)
	}
	return err
}

// fails requires an allowed connection that is logged with its error.
func (w *world) fails(host string, port uint16) error {
	w.t.Helper()
	_, err := w.Dial(w.t.Context(), host, port)
	if err == nil || errors.Is(err, fs.ErrPermission) {
		w.t.Fatalf("%q gave %v, want a failure", host, err)
	}
	if r := w.lastRecord(); r.Verdict != audit.Allow || r.Host != host || r.Error != err.Error() {
		w.t.Errorf("%q logged %+v for %v", host, r, err)
	}
	return err
}

func TestTheCheckedNameIsTheOneResolvedAndLoggedBeforeDialReturns(t *testing.T) {
	w := newWorld(t, "allow *.example.com")
	w.connect("API.Example.com.")
	w.saw("api.example.com.", public4+":443")
	got := w.lastRecord()
	want := audit.Record{Version: 1, Time: got.Time, Kind: audit.Decision, Agent: "agent", AgentID: "id", Conn: 1,
		Host: "api.example.com", Port: 443, Verdict: audit.Allow, Reason: "allowed-by-rule", Count: 1,
		Rule: "*.example.com", Address: public4, Route: "direct"}
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestADeniedOrMalformedHostReachesNoResolverOrDialer(t *testing.T) {
	w := newWorld(t, "allow *.example.com", "deny bad.example.com")
	err := w.denies("other.test", 443, policy.ReasonNoRule)
	if text := err.Error(); !strings.Contains(text, "no rule allows other.test:443") || !strings.Contains(text, "--allow other.test") {
		t.Errorf("the error lacks the reason or the flag: %v", err)
	}
	_ = w.denies("a.example.com", 22, policy.ReasonNoRule)
	_ = w.denies(public4, 443, policy.ReasonNoRule)
	_ = w.denies("bad.example.com", 443, policy.ReasonDenied)
	_ = w.denies("a.example.com", 0, policy.ReasonMalformed)
	for _, host := range []string{"", "a\x00.example.com", "a\r\n\x1b.example.com", "u@a.example.com", "a..example.com", "127.1"} {
		if err := w.denies(host, 443, policy.ReasonMalformed); strings.ContainsAny(err.Error(), "\x00\r\n\x1b") {
			t.Errorf("raw text in %q", err)
		}
	}
	w.saw("", "")
}

func TestOnlyAddressesThatPassTheGuardAreDialled(t *testing.T) {
	w := newWorld(t, "allow *", "deny "+public4b)
	for addr, reason := range map[string]policy.Reason{
		"127.0.0.1": policy.ReasonLoopback, "::ffff:10.0.0.1": policy.ReasonPrivate, "64:ff9b::a00:1": policy.ReasonPrivate,
		"169.254.169.254": policy.ReasonMetadata, "fe80::1%lo": policy.ReasonLinkLocal,
		"198.18.0.9": policy.ReasonFake, public4b: policy.ReasonDenied,
	} {
		name := fmt.Sprintf("n%d.test", len(w.zone))
		w.zone[name+"."] = addr
		_ = w.denies(name, 443, reason)
	}
	w.asked = nil
	w.zone["mixed.test."] = "10.0.0.1 ::1 " + public4
	w.connect("mixed.test")
	w.connect("::ffff:" + public4)
	w.saw("mixed.test.", public4+":443 "+public4+":443")
}

func TestTheHostsFileAndARealSocketServeByDefault(t *testing.T) {
	if hosts, _ := os.ReadFile("/etc/hosts"); !strings.Contains(string(hosts), "localhost") {
		t.Skip("/etc/hosts has no localhost")
	}
	w := newWorld(t, "allow-private localhost:*")
	g := New(Config{Policy: w.policy.Load(), Log: w.log})
	defer g.Close()
	port := addrOf(w.server).Port()
	c, err := g.Dial(t.Context(), "localhost", port)
	must(t, err)
	send(t, accept(t, w.server), "hello")
	expect(t, c, "hello")

	w.server.Close()
	if _, err := g.Dial(t.Context(), "localhost", port); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a closed port gave %v", err)
	}
}

func TestAllowedButFailedIsLoggedWithItsError(t *testing.T) {
	w := newWorld(t, "allow *")
	w.zone["gone.test."], w.zone["shut.test."] = "", public6+" "+public4
	w.special[public6], w.special[public4] = failing(syscall.ENETUNREACH), failing(syscall.ECONNREFUSED)
	w.special[public4b] = failing(syscall.EACCES)
	if err := w.fails("gone.test", 443); !strings.Contains(err.Error(), "no such host") {
		t.Errorf("a missing name gave %v", err)
	}
	if err := w.fails("shut.test", 443); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a closed port gave %v", err)
	}
	_ = w.fails(public4b, 443)
	if list, _ := w.Denials(); len(list) > 0 {
		t.Errorf("failures are listed as denials: %v", list)
	}
}

func TestAVirtualHostFailsWithoutDNSAndNamesTheOtherFlag(t *testing.T) {
	w := newWorld(t, "allow db.internal:5432")
	err := w.fails("db.internal", 5432)
	w.saw("", "")
	const flag = "--allow-private db.internal:5432"
	if list, _ := w.Denials(); !strings.Contains(hint.Of(err), flag) || len(list) != 1 || list[0].Fix != flag {
		t.Errorf("hint %q, denials %v", hint.Of(err), list)
	}
}

func TestNothingIsDialledWhileTheLogCannotBeWritten(t *testing.T) {
	w := newWorld(t, "allow a.test")
	must(t, os.WriteFile(w.dir, nil, 0o600))
	if _, err := w.Dial(t.Context(), "a.test", 443); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), w.dir) {
		t.Errorf("got %v", err)
	}
	w.saw("", "")
	must(t, os.Remove(w.dir))
	w.connect("a.test")
}

func TestAConnectionWhoseRecordFailsIsAborted(t *testing.T) {
	w := newWorld(t, "allow a.test")
	w.special[public4] = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
		must(t, w.log.Close())
		return dialTCP(ctx, addrOf(w.server))
	}
	if _, err := w.Dial(t.Context(), "a.test", 443); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v", err)
	}
	if _, err := io.ReadAll(accept(t, w.server)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the server saw %v", err)
	}
}

func TestConnectionsPastTheLimitAreRefusedUntilOneEnds(t *testing.T) {
	w := newWorld(t, "allow a.test")
	w.limit = 2
	first, _ := w.connect("a.test")
	w.connect("a.test")
	_ = w.denies("a.test", 443, ReasonLimit)
	first.Close()
	w.connect("a.test")

	for descriptors, want := range map[uint64]int{1 << 63: MaxConns, 19_999: MaxConns, 4096: 1098, 1024: 256} {
		if got := connLimit(descriptors); got != want {
			t.Errorf("%d descriptors give %d connections, want %d", descriptors, got, want)
		}
	}
}

func TestDenialsAreCountedAndBounded(t *testing.T) {
	w := newWorld(t)
	for i := range maxDenials + 7 {
		_, _ = w.Dial(t.Context(), "again.test", 22)
		_ = w.Refuse(fmt.Sprint("198.18.0.", i), 80, ReasonUnassigned, "means no name")
	}
	list, unlisted := w.Denials()
	want := Denial{"again.test:22", policy.ReasonNoRule, "no rule allows again.test:22", "--allow again.test:22", maxDenials + 7}
	if len(list) != maxDenials || unlisted != 8 || list[0] != want || list[1].Reason != ReasonUnassigned {
		t.Errorf("%d listed and %d not, starting with %v", len(list), unlisted, list[:2])
	}
}

func TestCloseCancelsDialsAndRefusesNewOnes(t *testing.T) {
	w := newWorld(t, "allow a.test")
	closed := make(chan error)
	w.special[public4] = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
		go func() { closed <- w.Close() }()
		return dead(ctx, addr)
	}
	if err := w.fails("a.test", 443); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	must(t, <-closed)
	if _, err := w.Dial(t.Context(), "a.test", 443); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkDial is the gate's own cost for a connection, log included.
func BenchmarkDial(b *testing.B) {
	w := newWorld(b, "allow a.test")
	pipe, _ := net.Pipe()
	w.dial = func(context.Context, netip.AddrPort) (net.Conn, error) { return pipe, nil }
	b.ReportAllocs()
	for b.Loop() {
		c, err := w.Dial(b.Context(), "a.test", 443)
		must(b, err)
		c.Close()
	}
}

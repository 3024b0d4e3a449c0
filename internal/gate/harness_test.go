package gate

import (
	"context"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"sandboxd/internal/audit"
	"sandboxd/internal/duplex"
	"sandboxd/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// These addresses only ever reach the recording dialer, which connects to a
// loopback server in their place.
const (
	public4  = "93.184.216.34"
	public4b = "93.184.216.35"
	public6  = "2606:2800:220:1::1"
	public6b = "2606:2800:220:1::2"
)

const patient = 30 * time.Second

// world is a gate, with a resolver and a dialer that record what they are asked.
type world struct {
	*Gate
	t      testing.TB
	dir    string
	server *net.TCPListener

	mu      sync.Mutex
	zone    map[string]string   // a query's addresses, separated by spaces; public4 if absent
	special map[string]DialFunc // addresses that do not lead to server
	asked   []string
	dialled []string
}

// newWorld takes rules as flags without their dashes: "allow a.test".
func newWorld(t testing.TB, rules ...string) *world {
	w := &world{t: t, dir: filepath.Join(t.TempDir(), "log"), server: listen(t),
		zone: map[string]string{}, special: map[string]DialFunc{}}
	log := audit.New(w.dir, "id", "agent")
	w.Gate = New(Config{Policy: compile(t, rules), Log: log, Pool: netip.MustParsePrefix("198.18.0.0/15"),
		Lookup: w.recordLookup, Dial: w.recordDial})
	t.Cleanup(func() {
		must(t, w.Close())
		must(t, log.Close())
		if w.places != 0 || len(w.sideAttempts) != 0 {
			t.Errorf("%d places and %d side attempts were not given back", w.places, len(w.sideAttempts))
		}
	})
	return w
}

func compile(t testing.TB, rules []string) *policy.Policy {
	var parsed []policy.Rule
	for _, rule := range rules {
		kind, list, _ := strings.Cut(rule, " ")
		some, err := policy.ParseRules(policy.Kind(kind), list, policy.Origin{Source: "--" + kind})
		must(t, err)
		parsed = append(parsed, some...)
	}
	return policy.Compile(parsed)
}

func (w *world) recordLookup(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = append(w.asked, host)
	text, ok := w.zone[host]
	if !ok {
		text = public4
	}
	for field := range strings.FieldsSeq(text) {
		addrs = append(addrs, netip.MustParseAddr(field))
	}
	if addrs == nil {
		return nil, &net.DNSError{IsNotFound: true}
	}
	return addrs, nil
}

func (w *world) recordDial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	w.mu.Lock()
	w.dialled = append(w.dialled, addr.String())
	special := w.special[addr.Addr().String()]
	w.mu.Unlock()
	if special != nil {
		return special(ctx, addr)
	}
	return dialTCP(ctx, addrOf(w.server))
}

func dead(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func failing(err error) DialFunc {
	return func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, err }
}

// saw checks all that the resolver and the dialer have been asked.
func (w *world) saw(asked, dialled string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.asked, strings.Fields(asked)) || !slices.Equal(w.dialled, strings.Fields(dialled)) {
		w.t.Errorf("resolved %q and dialled %q; want %q and %q", w.asked, w.dialled, asked, dialled)
	}
}

// connect returns both ends of an allowed connection.
func (w *world) connect(host string) (duplex.Wrapper, *net.TCPConn) {
	w.t.Helper()
	c, err := w.Dial(w.t.Context(), host, 443)
	must(w.t, err)
	must(w.t, c.SetDeadline(time.Now().Add(patient)))
	return c.(duplex.Wrapper), accept(w.t, w.server)
}

// carried is connect with the joined socket that a sandbox would hold.
func (w *world) carried(host string) (client, server *net.TCPConn) {
	outer, server := w.connect(host)
	ln := listen(w.t)
	client, err := net.DialTCP("tcp", nil, ln.Addr().(*net.TCPAddr))
	must(w.t, err)
	must(w.t, client.SetDeadline(time.Now().Add(patient)))
	inner := accept(w.t, ln)
	var joined sync.WaitGroup
	joined.Go(func() { duplex.Join(inner, outer) })
	w.t.Cleanup(func() {
		client.Close()
		outer.Close()
		joined.Wait()
	})
	return client, server
}

func (w *world) records() (records []audit.Record) {
	w.t.Helper()
	must(w.t, audit.NewReader(w.dir, audit.Filter{}).Read(context.Background(), func(e *audit.Entry) error {
		records = append(records, e.Record)
		return nil
	}))
	return records
}

func (w *world) lastRecord() audit.Record {
	w.t.Helper()
	records := w.records()
	if len(records) == 0 {
		w.t.Fatal("the log is empty")
	}
	return records[len(records)-1]
}

func listen(t testing.TB) *net.TCPListener {
	ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { ln.Close() })
	return ln
}

func addrOf(ln *net.TCPListener) netip.AddrPort { return netip.MustParseAddrPort(ln.Addr().String()) }

func accept(t testing.TB, ln *net.TCPListener) *net.TCPConn {
	t.Helper()
	must(t, ln.SetDeadline(time.Now().Add(patient)))
	c, err := ln.AcceptTCP()
	must(t, err)
	must(t, c.SetDeadline(time.Now().Add(patient)))
	t.Cleanup(func() { c.Close() })
	return c
}

func send(t testing.TB, c net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(c, text)
	must(t, err)
}

func expect(t testing.TB, c net.Conn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != want {
		t.Fatalf("read %.80q, %v; want %.80q", got, err, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

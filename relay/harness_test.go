package relay

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

// must is for steps that are not under test. It may run on any goroutine.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) || errors.Is(err, io.EOF) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(b)
	return b
}

// faults acts on the client's socket.
type faults struct {
	stalled atomic.Bool  // nothing passes either way
	pace    atomic.Int64 // if set, 2 KiB are written per so many nanoseconds
}

type faultyConn struct {
	net.Conn
	*faults
	closed atomic.Bool
}

func (c *faultyConn) wait() {
	for c.stalled.Load() && !c.closed.Load() {
		time.Sleep(time.Millisecond)
	}
}

func (c *faultyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.wait()
	return n, err
}

func (c *faultyConn) Write(p []byte) (written int, err error) {
	for n := 0; written < len(p) && err == nil; written += n {
		c.wait()
		time.Sleep(time.Duration(c.pace.Load()))
		n, err = c.Conn.Write(p[written:min(len(p), written+2<<10)])
	}
	return written, err
}

// Close tells the peer nothing while the link is stalled.
func (c *faultyConn) Close() error {
	c.closed.Store(true)
	if c.stalled.Load() {
		return c.SetDeadline(time.Unix(0, 1))
	}
	return c.Conn.Close()
}

// A server accepts links over TLS.
type server struct {
	*httptest.Server
	t      testing.TB
	config Config
	links  chan *Link
}

func newServer(t testing.TB, config Config) *server {
	s := &server{t: t, config: config, links: make(chan *Link, 256)}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l, err := Accept(w, r, config); err == nil {
			s.links <- l
		}
	}))
	s.Listener = Listener(s.Listener)
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

func (s *server) dialer(f *faults) *Dialer {
	d := &Dialer{Config: s.config, URL: s.URL, TLS: s.Client().Transport.(*http.Transport).TLSClientConfig}
	d.Budget = nil
	if f != nil {
		d.DialContext = func(_ context.Context, network, address string) (net.Conn, error) {
			c := must(net.Dial(network, address))
			s.t.Cleanup(func() { c.Close() })
			return &faultyConn{Conn: c, faults: f}, nil
		}
	}
	return d
}

func (s *server) connect(f *faults) (client, server *Link) {
	client, server = must(s.dialer(f).Dial(context.Background())), receive(s.t, s.links)
	s.t.Cleanup(func() {
		client.Close()
		server.Close()
	})
	return client, server
}

func serve(t testing.TB, l *Link, handle func(*Stream)) {
	var wg sync.WaitGroup
	wg.Go(func() { _ = l.Serve(handle) })
	t.Cleanup(func() {
		l.Close()
		wg.Wait()
	})
}

// streams serves l, and returns the streams that its peer opens.
func streams(t testing.TB, l *Link) <-chan *Stream {
	opened := make(chan *Stream, 16384)
	serve(t, l, func(s *Stream) { opened <- s })
	return opened
}

func echo(c net.Conn) {
	defer c.Close()
	_, _ = io.Copy(c, c)
}

func roundTrip(t testing.TB, c net.Conn) {
	t.Helper()
	got := make([]byte, 4)
	_, _ = c.Write([]byte("ping"))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != "ping" {
		t.Errorf("the echo was %q, %v", got, err)
	}
}

// A world is a hub that joins the streams of machine a to machine b.
type world struct {
	t      testing.TB
	server *server
	a, b   *machine
	join   func(from, to *Stream)
	opens  atomic.Int64 // streams that the hub has joined
}

type machine struct {
	*Endpoint
	key       ed25519.PrivateKey
	link, hub atomic.Pointer[Link]
	distrust  atomic.Bool
}

var errWrongKey = errors.New("not the pinned key")

// newWorld has b answer with handle. a keeps so many spare lanes.
func newWorld(t testing.TB, spare int, handle func(context.Context, *Request)) *world {
	w := &world{t: t, server: newServer(t, Config{}), a: &machine{}, b: &machine{}}
	w.join = func(from, to *Stream) { Join(from, to) }
	for m, other := range map[*machine]*machine{w.a: w.b, w.b: w.a} {
		_, m.key, _ = ed25519.GenerateKey(nil)
		m.Endpoint = must(NewEndpoint(EndpointConfig{
			Key: m.key, Spare: spare, Handle: handle,
			Open: func(context.Context, string) (*Stream, error) { return m.link.Load().Open(nil) },
			Verify: func(_ string, key ed25519.PublicKey) error {
				if m.distrust.Load() || !key.Equal(other.key.Public()) {
					return errWrongKey
				}
				return nil
			},
		}))
		t.Cleanup(func() { m.Close() })
	}
	w.reconnect(w.a, nil)
	w.reconnect(w.b, nil)
	return w
}

// reconnect gives m a new link, and leaves any old one as it is.
func (w *world) reconnect(m *machine, f *faults) {
	link, hub := w.server.connect(f)
	m.link.Store(link)
	m.hub.Store(hub)
	serve(w.t, link, func(s *Stream) { _ = m.Serve(context.Background(), "a", s) })
	serve(w.t, hub, func(from *Stream) {
		if to, err := w.b.hub.Load().Open(nil); err != nil {
			_ = from.Refuse(Unreachable, "offline")
		} else {
			w.opens.Add(1)
			w.join(from, to)
		}
	})
}

func (w *world) dial(request string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return w.a.Dial(ctx, "b", []byte(request))
}

func (w *world) waitIdle(lanes int) {
	w.t.Helper()
	eventually(w.t, "the lanes are idle", func() bool {
		w.a.mu.Lock()
		defer w.a.mu.Unlock()
		return len(w.a.peers["b"].idle) == lanes
	})
}

func acceptAndEcho(_ context.Context, r *Request) {
	if c, err := r.Accept(); err == nil {
		echo(c)
	}
}

type duplexConn interface {
	net.Conn
	CloseWrite() error
	Abort() error
}

// eachKind runs test on both ends of a stream, of two joined streams and of a
// connection. cut ends a link on the way.
func eachKind(t *testing.T, test func(t *testing.T, near, far duplexConn, cut func())) {
	t.Run("stream", func(t *testing.T) {
		client, server := newServer(t, Config{}).connect(nil)
		test(t, must(server.Open(nil)), receive(t, streams(t, client)), func() { server.raw.Close() })
	})
	t.Run("joined", func(t *testing.T) {
		s := newServer(t, Config{})
		a, hubA := s.connect(nil)
		b, hubB := s.connect(nil)
		serve(t, hubA, func(from *Stream) { Join(from, must(hubB.Open(nil))) })
		test(t, must(a.Open(nil)), receive(t, streams(t, b)), func() { b.raw.Close() })
	})
	t.Run("connection", func(t *testing.T) {
		accepted := make(chan *Conn, 1)
		w := newWorld(t, -1, func(_ context.Context, r *Request) { accepted <- must(r.Accept()) })
		near, far := must(w.dial("")), receive(t, accepted)
		defer near.Close()
		defer far.Close()
		test(t, near, far, func() { w.b.link.Load().raw.Close() })
	})
}

func wantAll(t testing.TB, from io.Reader, want []byte) {
	t.Helper()
	if got, err := io.ReadAll(from); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes, %v; want exactly the %d that were sent", len(got), err, len(want))
	}
}

// fill writes to c until an error, which it delivers.
func fill(c net.Conn) <-chan error {
	failed := make(chan error, 1)
	go func() {
		var err error
		for chunk := make([]byte, 64<<10); err == nil; {
			_, err = c.Write(chunk)
		}
		failed <- err
	}()
	return failed
}

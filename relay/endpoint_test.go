package relay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// meddle makes the hub pass a's bytes through copyUp.
func (w *world) meddle(copyUp func(to, from *Stream)) {
	w.join = func(from, to *Stream) {
		var back sync.WaitGroup
		back.Go(func() {
			_, _ = io.Copy(from, to)
			from.Close()
		})
		copyUp(to, from)
		to.Close()
		back.Wait()
	}
}

func TestTheHubSeesNeitherRequestNorPayload(t *testing.T) {
	const marker = "a-marker-that-must-stay-secret"
	w, seen := newWorld(t, -1, acceptAndEcho), make(chan []byte, 1)
	w.meddle(func(to, from *Stream) {
		var all bytes.Buffer
		_, _ = io.Copy(io.MultiWriter(&all, to), from)
		seen <- all.Bytes()
	})
	c, payload := must(w.dial(marker)), []byte(strings.Repeat(marker, 1000))
	must(c.Write(payload))
	_ = c.CloseWrite()
	wantAll(t, c, payload)
	_ = c.Abort()
	if all := receive(t, seen); len(all) < len(payload) || bytes.Contains(all, []byte(marker)) {
		t.Errorf("the hub handled %d bytes, and the marker is at %d", len(all), bytes.Index(all, []byte(marker)))
	}
}

func TestTheHubCannotForgeAnEndOrAByte(t *testing.T) {
	for name, forge := range map[string]func(to *Stream, chunk []byte){
		"end":  func(*Stream, []byte) {},
		"byte": func(to *Stream, chunk []byte) { chunk[len(chunk)-1]++; _, _ = to.Write(chunk) },
	} {
		t.Run(name, func(t *testing.T) {
			result := make(chan error, 1)
			w := newWorld(t, -1, func(_ context.Context, r *Request) {
				c := must(r.Accept())
				defer c.Close()
				_, err := io.ReadAll(c)
				result <- err
			})
			var open atomic.Bool
			w.meddle(func(to, from *Stream) {
				for chunk := make([]byte, 8<<10); ; {
					n, err := from.Read(chunk)
					if err != nil {
						return
					} else if open.Load() {
						forge(to, chunk[:n])
						return
					}
					must(to.Write(chunk[:n]))
				}
			})
			c := must(w.dial(""))
			defer c.Close()
			open.Store(true)
			must(c.Write([]byte("payload")))
			if err := receive(t, result); err == nil {
				t.Error("the acceptor saw a clean end")
			}
		})
	}
}

func TestEitherSideCanRejectTheOthersKey(t *testing.T) {
	var handled atomic.Int64
	w := newWorld(t, -1, func(ctx context.Context, r *Request) {
		handled.Add(1)
		acceptAndEcho(ctx, r)
	})
	for m, want := range map[*machine]error{w.a: errWrongKey, w.b: fs.ErrPermission} {
		must(w.dial("")).Close()
		w.waitIdle(1)
		m.distrust.Store(true)
		for range 2 { // with the idle lane, and without
			_, err := w.dial("")
			wantError(t, err, want)
		}
		m.distrust.Store(false)
	}
	if handled.Load() != 2 {
		t.Errorf("%d requests were handled, of 2 that were trusted", handled.Load())
	}
}

func TestRequestsAreAnsweredOnOneReusedStream(t *testing.T) {
	requests := make(chan *Request, 1)
	w := newWorld(t, -1, func(ctx context.Context, r *Request) {
		requests <- r
		switch string(r.Body) {
		case "echo":
			acceptAndEcho(ctx, r)
		case "closed":
			r.Refuse(Refused, "nothing listens")
		}
	})
	for range 5 {
		for request, want := range map[string]error{"echo": nil, "closed": syscall.ECONNREFUSED, "ignored": fs.ErrPermission} {
			c, err := w.dial(request)
			if wantError(t, err, want); err == nil {
				roundTrip(t, c)
				c.Close()
				_, err = c.Write([]byte("into the next connection"))
				wantError(t, errors.Join(err, c.Abort()), net.ErrClosed)
			}
			if r := receive(t, requests); r.Peer != "a" || !r.Key.Equal(w.a.key.Public()) {
				t.Errorf("the request came from %q with the key %x", r.Peer, r.Key)
			}
			w.waitIdle(1)
		}
	}
	if w.opens.Load() != 1 {
		t.Errorf("the hub joined %d streams", w.opens.Load())
	}
}

func TestCancellingADialEndsItsHandlersContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	w := newWorld(t, -1, func(ctx context.Context, _ *Request) {
		cancel()
		<-ctx.Done()
		close(ended)
	})
	_, err := w.a.Dial(ctx, "b", nil)
	wantError(t, err, context.Canceled)
	receive(t, ended)
}

func TestAnOfflinePeerIsUnreachable(t *testing.T) {
	w := newWorld(t, 2, acceptAndEcho)
	must(w.dial("")).Close()
	w.waitIdle(3)
	w.b.hub.Load().Close()
	_, err := w.dial("")
	wantError(t, err, syscall.EHOSTUNREACH)
}

func TestAStaleStreamNeitherFailsNorRepeatsAConnection(t *testing.T) {
	var handled atomic.Int64
	w := newWorld(t, 2, func(ctx context.Context, r *Request) {
		handled.Add(1)
		acceptAndEcho(ctx, r)
	})
	const rounds = 20
	for range rounds {
		var f faults
		w.a.Drop("b")
		w.reconnect(w.b, &f)
		must(w.dial("")).Close()
		w.waitIdle(3)
		// b comes back on a new link while its old one still looks alive, and
		// the hub closes that only once a request has vanished into it.
		f.stalled.Store(true)
		old := w.b.hub.Load()
		w.reconnect(w.b, nil)
		sent := old.Stats().Sent
		go func() {
			eventually(t, "the request is sent", func() bool { return old.Stats().Sent > sent+int64(MaxRequest) })
			old.Close()
		}()
		c := must(w.dial(strings.Repeat("x", MaxRequest)))
		f.stalled.Store(false) // the first request turns up after all
		roundTrip(t, c)
		c.Close()
	}
	if handled.Load() != 2*rounds {
		t.Errorf("%d requests were handled for %d dials", handled.Load(), 2*rounds)
	}
}

func TestARequestWhoseAnswerIsLostIsNotHandledTwice(t *testing.T) {
	arrived := make(chan struct{}, 2)
	w := newWorld(t, -1, func(ctx context.Context, r *Request) {
		if string(r.Body) == "once" {
			arrived <- struct{}{}
			<-ctx.Done()
		}
	})
	_, _ = w.dial("")
	w.waitIdle(1)
	failed := make(chan error)
	go func() {
		_, err := w.dial("once")
		failed <- err
	}()
	receive(t, arrived)
	var lanes []*lane
	w.a.mu.Lock()
	for l := range w.a.peers["b"].lanes {
		lanes = append(lanes, l)
	}
	w.a.mu.Unlock()
	_ = lanes[0].under.Abort()
	if wantError(t, receive(t, failed), syscall.EHOSTUNREACH); len(arrived) > 0 {
		t.Error("the request was handled again")
	}
}

func TestDropEndsEverythingWithAPeer(t *testing.T) {
	for name, drop := range map[string]func(*world){
		"dialler":  func(w *world) { w.a.Drop("b") },
		"acceptor": func(w *world) { w.b.Drop("a") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 4, acceptAndEcho)
			c := must(w.dial(""))
			w.waitIdle(4)
			drop(w)
			if _, err := io.ReadAll(c); err == nil {
				t.Error("the connection ended cleanly")
			}
			c.Close()
			eventually(t, "no stream is left", func() bool {
				return w.a.hub.Load().Stats().Streams+w.b.hub.Load().Stats().Streams == 0
			})
		})
	}
}

func TestConnectionsThatShareStreamsNeverMixTheirBytes(t *testing.T) {
	w := newWorld(t, 2, acceptAndEcho)
	var clients sync.WaitGroup
	for seed := range uint64(8) {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 40 {
				c, sent := must(w.dial("")), noise(random.IntN(1<<random.IntN(20)))
				var writer sync.WaitGroup
				writer.Go(func() {
					_, _ = c.Write(sent)
					_ = c.CloseWrite()
				})
				switch random.IntN(6) {
				case 0:
					_ = c.Abort()
				case 1: // closed with the echo unread
				default:
					wantAll(t, c, sent)
				}
				c.Close()
				writer.Wait()
			}
		})
	}
	clients.Wait()
}

package handoff

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/localsock"
	"sandboxd/socks"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, dial func(context.Context, Request) (net.Conn, error)) dirs.Dirs {
	d := dirs.Dirs{State: t.TempDir()}
	must(t, os.Mkdir(d.Daemon(), 0o700))
	listener, err := localsock.Listen(SocketPath(d))
	must(t, err)
	var pairs Pairs
	var serving sync.WaitGroup
	serving.Go(func() { _ = Serve(t.Context(), listener, &pairs, dial) })
	t.Cleanup(func() {
		serving.Wait()
		pairs.Close()
	})
	return d
}

func TestAFailureKeepsItsKindCauseAndHint(t *testing.T) {
	for _, cause := range []error{fs.ErrPermission, syscall.ECONNREFUSED, io.ErrNoProgress} {
		want := Request{Agent{"id", "child", "founder"}, "research", "api.internal", 443}
		d := serve(t, func(_ context.Context, got Request) (net.Conn, error) {
			if got != want {
				t.Errorf("got the request %v", got)
			}
			return nil, hint.Wrap(cause, "mend it")
		})
		_, err := Dial(t.Context(), d, want)
		if err.Error() != cause.Error() || hint.Of(err) != "mend it" {
			t.Errorf("%v came as %v, with the hint %q", cause, err, hint.Of(err))
		}
		for _, kind := range []error{fs.ErrPermission, syscall.ECONNREFUSED} {
			if errors.Is(err, kind) != errors.Is(cause, kind) {
				t.Errorf("%v and %v differ in being %v", cause, err, kind)
			}
		}
	}
}

func TestGivingUpEndsTheDaemonsDial(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	ended := make(chan struct{})
	d := serve(t, func(ctx context.Context, _ Request) (net.Conn, error) {
		defer close(ended)
		giveUp()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	if _, err := Dial(ctx, d, Request{Host: "api.internal"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-ended
}

func TestPairsNeverTakeAStrangerForAnEnd(t *testing.T) {
	var pairs Pairs
	defer pairs.Close()
	for i := range byte(50) {
		a, b, err := pairs.Make(t.Context())
		must(t, err)
		if stranger, err := net.Dial("tcp", a.RemoteAddr().String()); err == nil {
			if _, err := stranger.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("a stranger read %v", err)
			}
			stranger.Close()
		}
		_, err = a.Write([]byte{i})
		must(t, errors.Join(err, a.Close()))
		if got, err := io.ReadAll(b); err != nil || !bytes.Equal(got, []byte{i}) {
			t.Errorf("pair %d carried %v, %v", i, got, err)
		}
		b.Close()
	}
}

func FuzzGreeting(f *testing.F) {
	f.Add(socks.Request("id name founder", "default", "api.internal", 80))
	f.Add(socks.Request("  ", "", "", 0))
	f.Fuzz(func(t *testing.T, sent []byte) {
		read := func(sent []byte) (Request, error) {
			pipe, _ := net.Pipe()
			return greet(t.Context(), recorded{pipe, bytes.NewReader(sent)})
		}
		r, err := read(sent)
		if err != nil {
			return
		}
		again, err := read(socks.Request(r.Agent.ID+" "+r.Agent.Name+" "+r.Agent.Founder, r.Workspace, r.Host, r.Port))
		if err != nil || again != r {
			t.Errorf("%v was read again as %v, %v", r, again, err)
		}
	})
}

// recorded is a client that has said all that it will.
type recorded struct {
	net.Conn
	said io.Reader
}

func (r recorded) Read(p []byte) (int, error)  { return r.said.Read(p) }
func (r recorded) Write(p []byte) (int, error) { return len(p), nil }

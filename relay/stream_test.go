package relay

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"sandboxd/internal/duplex"
)

func TestTheAnswerArrivesAfterAHalfClose(t *testing.T) {
	eachKind(t, func(t *testing.T, near, far duplexConn, _ func()) {
		question, answer := noise(8<<20), noise(1<<20+1)
		go func() {
			must(near.Write(question))
			_ = near.CloseWrite()
		}()
		wantAll(t, far, question)
		go func() {
			must(far.Write(answer))
			far.Close()
		}()
		wantAll(t, near, answer)
		_, err := near.Write([]byte("late"))
		wantError(t, err, syscall.EPIPE)
	})
}

func TestAnAbortIsAnErrorBehindTheBytesBeforeIt(t *testing.T) {
	eachKind(t, func(t *testing.T, near, far duplexConn, _ func()) {
		must(far.Write([]byte("parting words")))
		_ = far.Abort()
		got, err := io.ReadAll(near)
		if wantError(t, err, ErrAborted); string(got) != "parting words" {
			t.Errorf("read %q", got)
		}
	})
}

func TestACutLinkIsAnErrorAtBothEnds(t *testing.T) {
	eachKind(t, func(t *testing.T, near, far duplexConn, cut func()) {
		must(far.Write([]byte("half a response")))
		cut()
		for _, end := range []duplexConn{near, far} {
			_, err := io.ReadAll(end)
			wantError(t, err, syscall.ECONNRESET)
			wantError(t, receive(t, fill(end)), syscall.ECONNRESET)
		}
	})
}

func TestAWriterFailsOnceItsReaderHasGone(t *testing.T) {
	for name, leave := range map[string]func(duplexConn) error{"abort": duplexConn.Abort, "close": duplexConn.Close} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachKind(t, func(t *testing.T, near, far duplexConn, _ func()) {
				failed := fill(far)
				must(near.Read(make([]byte, 1)))
				_ = leave(near)
				wantError(t, receive(t, failed), ErrAborted)
			})
		})
	}
}

func TestACloseThatInterruptsAWriteIsAnAbort(t *testing.T) {
	eachKind(t, func(t *testing.T, near, far duplexConn, _ func()) {
		failed := make(chan error)
		go func() {
			_, err := near.Write(make([]byte, 8<<20))
			failed <- err
		}()
		must(far.Read(make([]byte, 1)))
		near.Close()
		wantError(t, receive(t, failed), net.ErrClosed)
		_, err := io.ReadAll(far)
		wantError(t, err, ErrAborted)
	})
}

func TestReadingGoesOnAfterADeadline(t *testing.T) {
	eachKind(t, func(t *testing.T, near, far duplexConn, _ func()) {
		_ = near.SetReadDeadline(time.Now().Add(time.Millisecond))
		_, err := near.Read(make([]byte, 1))
		wantError(t, err, os.ErrDeadlineExceeded)
		_ = near.SetReadDeadline(time.Time{})
		must(far.Write([]byte("late")))
		far.Close()
		wantAll(t, near, []byte("late"))
	})
}

func TestACutLinkResetsATCPClientThatIsJoinedToIt(t *testing.T) {
	eachKind(t, func(t *testing.T, near, far duplexConn, cut func()) {
		ln := must(net.Listen("tcp", "127.0.0.1:0"))
		defer ln.Close()
		client := must(net.Dial("tcp", ln.Addr().String()))
		defer client.Close()
		go duplex.Join(must(ln.Accept()), near)
		_ = duplex.CloseWrite(client)
		wantAll(t, far, nil)
		must(far.Write([]byte("x")))
		must(client.Read(make([]byte, 1)))
		cut()
		_, err := io.ReadAll(client)
		wantError(t, err, syscall.ECONNRESET)
	})
}

func TestAStreamIsANetConn(t *testing.T) {
	client, server := newServer(t, Config{}).connect(nil)
	opened := streams(t, server)
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		near, far := must(client.Open(nil)), <-opened
		return near, far, func() { _, _ = near.Abort(), far.Abort() }, nil
	})
	eventually(t, "both ends forget the streams", func() bool { return client.Stats().Streams+server.Stats().Streams == 0 })
}

func TestARefusalKeepsItsReasonThroughAJoin(t *testing.T) {
	s := newServer(t, Config{})
	a, hubA := s.connect(nil)
	b, hubB := s.connect(nil)
	serve(t, hubA, func(from *Stream) { Join(from, must(hubB.Open(from.Header()))) })
	serve(t, b, func(s *Stream) { _ = s.Refuse(Reason(s.Header()[0]), "no\x1b[2J\nway"+strings.Repeat(" ", 2*maxText)) })
	for reason, want := range []error{Denied: fs.ErrPermission, Refused: syscall.ECONNREFUSED, Unreachable: syscall.EHOSTUNREACH} {
		_, err := io.ReadAll(must(a.Open([]byte{byte(reason)})))
		wantError(t, err, want)
		if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Text != "no [2J way" {
			t.Errorf("got %q", err)
		}
	}
}

func TestAStreamMayEndBeforeItIsAccepted(t *testing.T) {
	client, server := newServer(t, Config{}).connect(nil)
	s := must(client.Open(nil))
	must(s.Write([]byte("early")))
	_ = s.CloseWrite()
	eventually(t, "the half-close arrives", func() bool {
		server.mu.Lock()
		defer server.mu.Unlock()
		return server.streams[s.id] != nil && server.streams[s.id].finReceived
	})
	serve(t, server, func(s *Stream) { echo(s) })
	wantAll(t, s, []byte("early"))
}

func TestShutdownDeliversWhatWasWritten(t *testing.T) {
	client, server := newServer(t, Config{}).connect(nil)
	opened, last := streams(t, client), noise(100<<10)
	s := must(server.Open([]byte("leave")))
	far := receive(t, opened)
	must(s.Write(last))
	s.Close()
	server.Shutdown(context.Background())
	wantAll(t, far, last)
	if sent, received := server.Stats().Sent, client.Stats().Received; sent != received || sent < int64(len(last)) {
		t.Errorf("counted %d bytes sent and %d received", sent, received)
	}
}

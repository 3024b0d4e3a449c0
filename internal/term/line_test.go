package term

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func socketPair() (ends [2]net.Conn) {
	for i, fd := range must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)) {
		f := os.NewFile(uintptr(fd), "socket")
		ends[i] = must(net.FileConn(f))
		f.Close()
	}
	return ends
}

func TestALineWaitsForRoomAndForDataUntilItIsClosed(t *testing.T) {
	ends := socketPair()
	a, b := asLine(ends[0]).(*line), asLine(ends[1]).(*line)
	defer b.Close()
	sent, done := []byte(numbered(0, 300000)), make(chan error)
	go func() {
		must(a.Write(sent))
		_, err := a.Write(sent) // which no one reads
		done <- err
	}()
	go func() {
		_, err := a.Read(make([]byte, 1))
		done <- err
	}()
	got := make([]byte, len(sent))
	if must(io.ReadFull(b, got)); !bytes.Equal(got, sent) {
		t.Error("the data changed")
	}
	a.Close()
	if first, second := <-done, <-done; first == nil || second == nil {
		t.Error("a closed line was read or written")
	}
}

func TestAWriteThatCannotWaitIsWholeOrNothing(t *testing.T) {
	ends := socketPair()
	defer ends[1].Close()
	l := asLine(ends[0]).(*line)
	defer l.Close()
	if err := unix.SetsockoptInt(l.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1); err != nil {
		t.Fatal(err)
	}
	for n, err := 0, error(nil); err == nil; {
		if n, err = (atOnce{l}).Write(make([]byte, maxAtOnce)); err != nil && (n != 0 || !errors.Is(err, io.ErrShortWrite)) {
			t.Errorf("wrote %d: %v", n, err)
		}
	}
}

func TestALocalViewerGetsEachEchoOnceAndInOrder(t *testing.T) {
	term, ends, done := start(t, rawEcho), socketPair(), make(chan error)
	shows(t, term, "ready")
	go func() { done <- term.Serve(t.Context(), ends[0], false) }()
	defer func() { _, _ = ends[1].Close(), <-done }()
	c := must(NewClient(ends[1], Hello{}))
	until(c, "ready")
	for i := range 200 {
		keys := strings.Repeat(string(rune('a'+i%26)), 1+i%3*maxAtOnce) + "."
		must(c.Write([]byte(keys)))
		if got := until(c, "."); got != keys {
			t.Fatalf("typed %d bytes and got %d: %.40q", len(keys), len(got), got)
		}
	}
}

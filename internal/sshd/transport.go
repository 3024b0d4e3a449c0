package sshd

import (
	"bufio"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"sandboxd/internal/duplex"
)

const (
	batchSize     = 256 << 10
	closePatience = 5 * time.Second // for what is still to be sent
)

// transport carries package ssh's bytes. That reads and writes a packet of at
// most 32 KiB at a time, and each write would cross four processes alone, so
// they are merged while the one before is on its way.
type transport struct {
	net.Conn
	reader *bufio.Reader
	// ended is set before package ssh shows every channel an io.EOF.
	ended atomic.Bool

	mu      sync.Mutex
	changed sync.Cond
	waiting []byte
	err     error // of a write, or net.ErrClosed
	sending sync.WaitGroup
}

func newTransport(conn net.Conn) *transport {
	t := &transport{Conn: conn, reader: bufio.NewReaderSize(conn, batchSize)}
	t.changed.L = &t.mu
	t.sending.Go(t.send)
	return t
}

func (t *transport) Read(p []byte) (int, error) {
	n, err := t.reader.Read(p)
	if err != nil && !t.ended.Swap(true) && !errors.Is(err, io.EOF) {
		_ = duplex.Abort(t.Conn) // or package ssh would close it cleanly
	}
	return n, err
}

func (t *transport) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.waiting) >= batchSize && t.err == nil {
		t.changed.Wait()
	}
	if t.err != nil {
		return 0, t.err
	}
	t.waiting = append(t.waiting, p...)
	t.changed.Broadcast()
	return len(p), nil
}

func (t *transport) send() {
	var batch []byte
	for {
		t.mu.Lock()
		for len(t.waiting) == 0 && t.err == nil {
			t.changed.Wait()
		}
		batch, t.waiting = t.waiting, batch[:0]
		t.changed.Broadcast()
		t.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		if _, err := t.Conn.Write(batch); err != nil {
			t.fail(err)
			return
		}
	}
}

func (t *transport) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.err = err
	t.changed.Broadcast()
}

// Close sends what is waiting first. It may be called twice.
func (t *transport) Close() error {
	t.fail(net.ErrClosed)
	_ = t.SetWriteDeadline(time.Now().Add(closePatience)) // fails only if it is closed
	t.sending.Wait()
	return t.Conn.Close()
}

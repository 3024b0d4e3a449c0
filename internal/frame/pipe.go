package frame

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// ErrCut is what a Pipe reads when its peer aborted or died. It matches syscall.ECONNRESET.
var ErrCut = fmt.Errorf("the stream was cut: %w", syscall.ECONNRESET)

const (
	maxPiece      = 1 << 30
	closePatience = 5 * time.Second
)

// A Pipe gives a unix socket, on which a peer that died looks like one that
// finished, a half-close and an abort. Bytes travel in pieces, each after four
// bytes of length (big-endian), and an empty piece is the clean end. Bulk is
// not copied on the way.
type Pipe struct {
	net.Conn

	reading sync.Mutex
	r       *bufio.Reader
	left    int // of the piece being read
	ended   atomic.Bool

	writing  sync.Mutex
	writeErr error
}

// NewPipe takes conn over, and reads it through r. Its peer must be a Pipe too.
func NewPipe(conn net.Conn, r *bufio.Reader) *Pipe { return &Pipe{Conn: conn, r: r} }

// Read returns io.EOF only after the peer's CloseWrite or Close.
func (p *Pipe) Read(b []byte) (int, error) {
	p.reading.Lock()
	defer p.reading.Unlock()
	if p.left == 0 && !p.ended.Load() {
		header, err := p.r.Peek(4)
		if err != nil {
			return 0, cut(err)
		}
		p.left = int(min(binary.BigEndian.Uint32(header), maxPiece))
		p.ended.Store(p.left == 0)
		_, _ = p.r.Discard(len(header)) // they are in the buffer
	}
	if p.ended.Load() {
		return 0, io.EOF
	}
	n, err := io.ReadFull(p.r, b[:min(len(b), p.left)]) // the rest of a piece is already on its way
	p.left -= n
	return n, cut(err)
}

func cut(err error) error {
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
		return err
	}
	return ErrCut
}

// Write sends b. After an error the pipe can only end in an abort.
func (p *Pipe) Write(b []byte) (sent int, err error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	for sent < len(b) && p.writeErr == nil {
		n := min(len(b)-sent, maxPiece)
		if p.writeErr = p.send(b[sent : sent+n]); p.writeErr == nil {
			sent += n
		}
	}
	return sent, p.writeErr
}

func (p *Pipe) send(piece []byte) error {
	parts := net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(piece)))}
	if len(piece) > 0 {
		parts = append(parts, piece)
	}
	_, err := parts.WriteTo(p.Conn)
	return cut(err)
}

// CloseWrite tells the peer that no more bytes follow.
func (p *Pipe) CloseWrite() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	return p.end()
}

func (p *Pipe) end() error {
	if p.writeErr == nil {
		// A peer that has ended cleanly need not wait for our end.
		if p.writeErr = p.send(nil); p.writeErr == nil || p.ended.Load() {
			p.writeErr = syscall.EPIPE
		}
	}
	if errors.Is(p.writeErr, syscall.EPIPE) {
		return nil
	}
	return p.writeErr
}

// Close ends the pipe cleanly. One that interrupts a Write is an Abort.
func (p *Pipe) Close() error {
	if p.writing.TryLock() {
		_ = p.SetWriteDeadline(time.Now().Add(closePatience)) // both fail only if the peer sees an abort
		_ = p.end()
		p.writing.Unlock()
	}
	return p.Conn.Close()
}

// Abort ends the pipe so that the peer reads ErrCut.
func (p *Pipe) Abort() error { return p.Conn.Close() }

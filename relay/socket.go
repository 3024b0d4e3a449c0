package relay

import (
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// unsentLimit keeps bulk out of the kernel's queue, where nothing can overtake it.
const unsentLimit = 128 << 10

// Listener wraps the listener of an HTTP server that calls Accept, beneath any
// TLS. Links work without it, but then make a system call for each TLS record.
func Listener(ln net.Listener) net.Listener { return listener{ln} }

type listener struct{ net.Listener }

func (ln listener) Accept() (net.Conn, error) {
	c, err := ln.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &socket{Conn: c}, nil
}

// A socket lies beneath TLS, and turns its many reads and writes into few.
type socket struct {
	net.Conn

	// The reader's.
	ahead *buffer
	taken int  // of ahead
	busy  bool // the last read suggests that more is waiting

	mu       sync.Mutex
	holding  bool
	gathered *buffer
}

func (s *socket) NetConn() net.Conn { return s.Conn }

func (s *socket) Read(p []byte) (int, error) {
	if s.ahead == nil {
		if !s.busy {
			n, err := s.Conn.Read(p)
			s.busy = n == len(p) && n > smallWrite
			return n, err
		}
		b := borrow(bufferSize)
		n, err := s.Conn.Read(b.b[:maxBatch])
		if s.busy = n > smallWrite; n == 0 {
			b.release()
			return 0, err
		}
		b.b, s.ahead, s.taken = b.b[:n], b, 0
	}
	n := copy(p, s.ahead.b[s.taken:])
	if s.taken += n; s.taken == len(s.ahead.b) {
		s.ahead.release()
		s.ahead = nil
	}
	return n, nil
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holding {
		return s.Conn.Write(p)
	}
	s.gathered = s.gathered.add(p)
	return len(p), nil
}

// gather sends all that write writes, about size bytes, in one call.
func (s *socket) gather(size int, write func() error) error {
	s.mu.Lock()
	s.holding, s.gathered = true, borrow(size+size/64+64)
	s.mu.Unlock()
	err := write()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		_, err = s.Conn.Write(s.gathered.b)
	}
	s.gathered.release()
	s.holding, s.gathered = false, nil
	return err
}

// unwrap returns the lowest connection beneath c, and the socket on the way, if any.
func unwrap(c net.Conn) (raw net.Conn, batching *socket) {
	for {
		if s, ok := c.(*socket); ok && batching == nil {
			batching = s
		}
		wrapper, ok := c.(interface{ NetConn() net.Conn })
		if !ok {
			return c, batching
		}
		c = wrapper.NetConn()
	}
}

// limitUnsent is best effort: without it, small messages only wait longer.
func limitUnsent(c net.Conn) {
	if c, ok := c.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentLimit)
			})
		}
	}
}

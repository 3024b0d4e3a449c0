package relay

import (
	"io"
	"sync"
)

// bufferSize holds the largest batch of frames with its overhead.
const bufferSize = maxBatch + 2*maxFrame

// A buffer is borrowed only while bytes are in it, so whatever is idle holds none.
type buffer struct{ b []byte }

var (
	frameBuffers = sync.Pool{New: func() any { return &buffer{make([]byte, 0, frameHeaderSize+maxFrame)} }}
	batchBuffers = sync.Pool{New: func() any { return &buffer{make([]byte, 0, bufferSize)} }}
	smallBuffers = sync.Pool{New: func() any { return &buffer{make([]byte, 0, smallWrite)} }}
	// messageBuffers belongs to gorilla/websocket, which fills it with a type of its own.
	messageBuffers sync.Pool
)

func poolFor(size int) *sync.Pool {
	switch {
	case size <= smallWrite:
		return &smallBuffers
	case size <= frameHeaderSize+maxFrame:
		return &frameBuffers
	}
	return &batchBuffers
}

// borrow returns an empty buffer with room for size bytes, up to bufferSize.
func borrow(size int) *buffer { return poolFor(size).Get().(*buffer) }

func (b *buffer) release() {
	if b != nil && cap(b.b) <= bufferSize {
		b.b = b.b[:0]
		poolFor(cap(b.b)).Put(b)
	}
}

// add appends p to b, which may be nil, and returns the buffer that holds both.
func (b *buffer) add(p []byte) *buffer {
	if b == nil {
		b = borrow(len(p))
	} else if size := len(b.b) + len(p); size > cap(b.b) && size <= bufferSize {
		larger := borrow(size)
		larger.b = append(larger.b, b.b...)
		b.release()
		b = larger
	}
	b.b = append(b.b, p...)
	return b
}

func (b *buffer) size() int {
	if b == nil {
		return 0
	}
	return len(b.b)
}

// A gatherer lies beneath crypto/tls, which writes each record by itself.
type gatherer struct {
	to io.Writer

	mu       sync.Mutex // TLS's reader writes too, though rarely
	gathered *buffer
}

func (g *gatherer) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.gathered == nil {
		return g.to.Write(p)
	}
	g.gathered = g.gathered.add(p)
	return len(p), nil
}

// gather passes on all that write writes, which is size bytes and their overhead, in one call.
func (g *gatherer) gather(size int, write func() error) error {
	g.mu.Lock()
	g.gathered = borrow(size + size/256 + 64)
	g.mu.Unlock()
	err := write()
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		_, err = g.to.Write(g.gathered.b)
	}
	g.gathered.release()
	g.gathered = nil
	return err
}

package gate

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"sandboxd/internal/audit"
	"sandboxd/internal/duplex"
	"sandboxd/policy"
)

var (
	errAborted = errors.New("aborted")
	errPartial = errors.New("cut part way through its opening bytes")
)

// conn is an allowed connection. It embeds only net.Conn's methods, so that
// io.Copy finds no way round Write.
type conn struct {
	net.Conn
	socket  *net.TCPConn // the same connection, if it is one
	gate    *Gate
	grounds grounds
	record  audit.Record // of its decision
	began   time.Time

	sent, received atomic.Int64
	claimed        atomic.Bool // somebody is carrying it
	watching       atomic.Bool // the name inside is not yet checked and sent
	writeClosed    atomic.Bool
	closed         atomic.Bool
	revoked        atomic.Bool                     // the policy has ceased to allow it
	inner          atomic.Pointer[[]policy.Target] // the other hosts that it named inside
	onRevoke       atomic.Pointer[func()]
	transfers      sync.RWMutex // read-locked until a Read or Write has been counted

	// opening keeps the sniffer's view and the server's in the same order.
	opening sync.Mutex
	sniffer *policy.Sniffer // nil once it has nothing more to say
	spoilt  error           // why nothing more may be sent, not even a FIN
}

var _ duplex.Wrapper = (*conn)(nil)

func newConn(g *Gate, outer net.Conn, why grounds, record audit.Record) *conn {
	c := &conn{Conn: outer, gate: g, grounds: why, record: record, began: time.Now()}
	c.socket, _ = outer.(*net.TCPConn)
	if target := why.decision.Target; target.Name() != "" || target.Addr().IsValid() && g.inspected.Any() {
		c.sniffer = policy.NewSniffer(target.Port())
		c.watching.Store(true)
	}
	return c
}

func (c *conn) Socket() *net.TCPConn {
	c.claimed.Store(true)
	return c.socket
}

func (c *conn) Watching() bool { return c.watching.Load() }

func (c *conn) Count(written, read int64) {
	c.sent.Add(written)
	c.received.Add(read)
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.transfer(c.Conn.Read, p, &c.received)
	if err := c.Admit(); err != nil {
		return 0, err
	}
	return n, err
}

func (c *conn) transfer(move func([]byte) (int, error), p []byte, total *atomic.Int64) (int, error) {
	c.claimed.Store(true)
	c.transfers.RLock()
	defer c.transfers.RUnlock()
	n, err := move(p)
	total.Add(int64(n))
	return n, err
}

// Write withholds the bytes that complete a TLS hello or an HTTP request head
// until the name inside has been checked.
func (c *conn) Write(p []byte) (int, error) {
	if err := c.Admit(); err != nil {
		return 0, err
	}
	if !c.Watching() {
		return c.transfer(c.Conn.Write, p, &c.sent)
	}
	c.opening.Lock()
	defer c.opening.Unlock()
	if c.sniffer != nil {
		c.judge(c.sniffer.Feed(p))
	}
	if c.spoilt != nil {
		return 0, c.cut()
	}
	n, err := c.transfer(c.Conn.Write, p, &c.sent)
	if err != nil {
		// The server has not seen what the sniffer has, and a part of an
		// allowed name can be another name.
		c.sniffer, c.spoilt = nil, errPartial
	} else if c.sniffer == nil {
		c.watching.Store(false)
	}
	return n, err
}

// judge acts on a finding. The caller holds c.opening.
func (c *conn) judge(finding policy.Finding) {
	if finding.Outcome != policy.SniffPending {
		c.sniffer, c.spoilt = nil, c.gate.checkInner(c, finding)
	}
}

// cut aborts a spoilt connection, and returns why.
func (c *conn) cut() error {
	_ = c.end(c.spoilt) // fails only if it has ended already
	return c.spoilt
}

// endOpening comes before any FIN, which a server may take for the end of a
// request head. The caller holds c.opening.
func (c *conn) endOpening() error {
	if c.sniffer != nil && !c.closed.Load() {
		c.judge(c.sniffer.End())
	}
	if c.spoilt != nil {
		return c.cut()
	}
	return nil
}

func (c *conn) CloseWrite() error {
	if err := c.Admit(); err != nil {
		return err
	}
	c.opening.Lock()
	defer c.opening.Unlock()
	if err := c.endOpening(); err != nil {
		return err
	}
	err := duplex.CloseWrite(c.Conn)
	if err == nil {
		c.writeClosed.Store(true)
	}
	return err
}

func (c *conn) Close() error {
	if c.Watching() && !c.writeClosed.Load() {
		if !c.opening.TryLock() { // a Write may be blocked part way
			return c.end(errPartial)
		}
		defer c.opening.Unlock()
		if err := c.endOpening(); err != nil {
			return err
		}
	}
	return c.end(nil)
}

func (c *conn) Abort() error { return c.end(errAborted) }

// end closes the connection, with a reset if there is a cause, and logs that once.
func (c *conn) end(cause error) (err error) {
	if c.closed.Swap(true) {
		return net.ErrClosed
	}
	record := c.record
	if cause == nil {
		err = c.Conn.Close()
	} else {
		record.Error, err = cause.Error(), duplex.Abort(c.Conn)
	}
	c.transfers.Lock()
	record.Usage = &audit.Usage{
		BytesSent:     c.sent.Load(),
		BytesReceived: c.received.Load(),
		DurationMS:    time.Since(c.began).Milliseconds(),
	}
	c.transfers.Unlock()
	c.gate.retire(c, record)
	return err
}

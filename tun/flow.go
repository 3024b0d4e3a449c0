package tun

import (
	"bytes"
	"context"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"sandboxd/internal/duplex"
)

const (
	// maxHeld bounds the flows between SYN and accept. Further SYNs are
	// dropped, as by a full backlog, and their senders try again.
	maxHeld = 4096
	// holdTime is just short of the 127 seconds after which a client gives up.
	holdTime = 125 * time.Second
	// acceptTime bounds the handshake that follows a released SYN.
	acceptTime = 5 * time.Second
	// maxSYN bounds a held frame. A SYN with more data is sent again without it.
	maxSYN = 2048
	// maxRepeating bounds the flows whose ICMP error is still being repeated.
	maxRepeating = 4096
)

type limits struct {
	held         int
	hold, accept time.Duration
}

// A server is the state of one call of Serve.
type server struct {
	path      Path
	dial      DialFunc
	limits    limits
	rejects   *rate.Limiter
	tun       *os.File
	listeners []net.Listener
	running   sync.WaitGroup // one for each flow; added to under mu

	mu        sync.Mutex
	flows     map[pair]*flow // the latest flow of each pair
	held      int            // flows that are dialling or released
	repeating int            // flows that are refused
	stopped   bool
}

type state uint8

const (
	dialling state = iota // the SYN is held
	released              // dialled, and the SYN is on its way to the listener
	refused               // the dial failed, and the answer is being repeated
	joined                // accepted, and carrying bytes
	ended
)

// A flow is one attempt to connect. The server's mutex guards it.
type flow struct {
	pair   pair
	seq    uint32 // tells a retransmitted SYN from a new use of the pair
	state  state
	syn    packet             // dialling: the latest one
	cancel context.CancelFunc // dialling
	answer packet             // refused
	conn   net.Conn           // released
	expiry *time.Timer        // released
}

// hold takes a SYN from a client.
func (s *server) hold(ctx context.Context, syn *packet) {
	if syn.flags()&(flagACK|flagRST) != 0 || len(syn.frame) > maxSYN {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.flows[syn.pair]
	if f != nil && f.seq == syn.seq() {
		s.retransmitted(f, syn)
		return
	}
	if f != nil {
		s.abandon(f)
	}
	if s.stopped || s.held >= s.limits.held {
		return
	}
	dialCtx, cancel := context.WithTimeout(ctx, s.limits.hold)
	f = &flow{pair: syn.pair, seq: syn.seq(), cancel: cancel}
	f.keep(syn)
	s.flows[f.pair] = f
	s.held++
	s.running.Add(1)
	go func() {
		conn, err := s.dial(dialCtx, f.pair.dst)
		cancel()
		if err != nil {
			s.refuse(ctx, f, err)
		} else {
			s.release(f, conn)
		}
	}()
}

func (f *flow) keep(syn *packet) {
	f.syn = *syn
	f.syn.frame = bytes.Clone(syn.frame)
}

func (s *server) retransmitted(f *flow, syn *packet) {
	switch f.state {
	case dialling:
		f.keep(syn) // the client measures its round trip from this one's timestamp
	case released:
		s.pass(syn)
	case refused:
		s.write(&f.answer)
	}
}

// release lets the SYN of a flow whose dial succeeded go on to the listener.
func (s *server) release(f *flow, conn net.Conn) {
	s.mu.Lock()
	syn, wanted := f.syn, s.flows[f.pair] == f
	f.state, f.conn, f.syn, f.cancel = released, conn, packet{}, nil
	f.expiry = time.AfterFunc(s.limits.accept, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.abandon(f)
	})
	if !wanted {
		s.abandon(f)
	}
	s.mu.Unlock()
	if wanted {
		s.pass(&syn)
	}
}

// refuse answers a flow whose dial failed.
//
// The kernel only makes a note of an ICMP error that finds the socket locked,
// as it is until connect has returned from sending the SYN. The client would
// then wait a second to try again, so the error is repeated. A reset is queued
// for a locked socket, and needs no such help.
func (s *server) refuse(ctx context.Context, f *flow, cause error) {
	s.mu.Lock()
	f.state, f.answer = refused, refusal(&f.syn, cause)
	s.held--
	s.repeating++
	repeat := f.answer.protocol != unix.IPPROTO_TCP && s.repeating <= maxRepeating
	s.mu.Unlock()

	s.write(&f.answer)
	for pause := time.Millisecond; repeat && pause <= 256*time.Millisecond; pause *= 4 {
		select {
		case <-time.After(pause):
			s.write(&f.answer)
		case <-ctx.Done():
			repeat = false
		}
	}

	s.mu.Lock()
	s.repeating--
	s.mu.Unlock()
	s.finish(f)
}

// clientGone takes a bare reset, which is how the kernel answers a SYN-ACK for
// a socket that has been closed.
func (s *server) clientGone(rst *packet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.flows[rst.pair]; f != nil && rst.seq() == f.seq+1 {
		s.abandon(f)
	}
}

// abandon gives up a flow that has not been accepted. The caller holds mu.
func (s *server) abandon(f *flow) {
	switch f.state {
	case dialling:
		delete(s.flows, f.pair)
		f.cancel()
	case released:
		conn := s.claim(f, ended)
		go func() {
			_ = duplex.Abort(conn)
			s.finish(f)
		}()
	}
}

// claim takes the connection from a released flow. The caller holds mu.
func (s *server) claim(f *flow, next state) net.Conn {
	conn := f.conn
	f.expiry.Stop()
	f.state, f.conn, f.expiry = next, nil, nil
	s.held--
	return conn
}

// join hands an accepted socket to its flow, and reports false if it has none.
func (s *server) join(ctx context.Context, client net.Conn) bool {
	ends, ok := s.pairOf(client)
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.flows[ends]
	if !ok || f == nil || f.state != released {
		return false
	}
	conn := s.claim(f, joined)
	// A new goroutine, since the dial's has grown a stack that an idle connection would keep.
	go func() {
		duplex.JoinContext(ctx, client, conn)
		s.finish(f)
	}()
	return true
}

func (s *server) finish(f *flow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flows[f.pair] == f {
		delete(s.flows, f.pair)
	}
	s.running.Done()
}

// waitForFlows admits no more flows, and waits for those there are.
func (s *server) waitForFlows() {
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	s.running.Wait()
}

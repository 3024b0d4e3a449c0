package tun

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"sandboxd/internal/duplex"
)

// rejectRate is how many packets a second, other than SYNs, get an ICMP
// error. The rest are dropped.
const rejectRate = 10000

// A DialFunc decides on a connection to dst and makes it. It is called
// concurrently, once for each connection. ctx covers the dial only, and ends
// when the SYN has been held too long or Serve is stopping.
//
// An error that matches fs.ErrPermission is answered with ICMP
// "administratively prohibited", ECONNREFUSED with a reset, and any other with
// ICMP "unreachable". The connection needs a CloseWrite method, and then
// belongs to Serve; closing it from elsewhere resets the client.
type DialFunc = func(ctx context.Context, dst netip.AddrPort) (net.Conn, error)

// Serve carries the namespace's connections until ctx ends, and then returns
// nil. Only one call may run at a time.
//
// When ctx ends, every connection is reset. A client may exit before its last
// bytes have been carried: to deliver those, first wait for CloseWrite or Close
// on what dial returned. Serve waits for all its goroutines, including calls of dial.
func (d *Device) Serve(ctx context.Context, dial DialFunc) error {
	return d.serve(ctx, dial, limits{maxHeld, holdTime, acceptTime})
}

func (d *Device) serve(ctx context.Context, dial DialFunc, limits limits) error {
	if dial == nil {
		return errors.New("serve a TUN device: a dial function is required")
	}
	s := &server{
		path: d.info.Path, dial: dial, limits: limits,
		rejects: rate.NewLimiter(rejectRate, rejectRate), flows: map[pair]*flow{},
	}
	defer s.detach()
	if err := s.attach(d); err != nil {
		return fmt.Errorf("serve a TUN device: %w", err)
	}
	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return s.readPackets(ctx) })
	for _, l := range s.listeners {
		loops.Go(func() error { return s.accept(ctx, l) })
	}
	<-ctx.Done()
	s.waitForFlows() // which need the loops to the last
	err := s.tun.SetReadDeadline(time.Now())
	for _, l := range s.listeners {
		l.Close()
	}
	return errors.Join(err, loops.Wait())
}

// attach takes non-blocking copies of the device's files.
func (s *server) attach(d *Device) error {
	raw, err := d.tun.SyscallConn()
	if err != nil {
		return err
	}
	if s.tun, err = duplicate(raw); err != nil {
		return err
	}
	for _, file := range d.listeners {
		l, err := net.FileListener(file)
		if err != nil {
			return err
		}
		s.listeners = append(s.listeners, l)
	}
	return nil
}

func (s *server) detach() {
	s.tun.Close()
	for _, l := range s.listeners {
		l.Close()
	}
}

func (s *server) readPackets(ctx context.Context) error {
	frame := make([]byte, maxFrame)
	for {
		n, err := s.tun.Read(frame)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return s.readQueued(ctx, frame)
		} else if err != nil {
			return err
		}
		s.handle(ctx, frame[:n])
	}
}

// readQueued handles what the device still holds when Serve ends. On the
// rewrite path, that includes the resets that tell clients so.
func (s *server) readQueued(ctx context.Context, frame []byte) error {
	raw, err := s.tun.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) {
		for range queueLen {
			n, err := unix.Read(int(fd), frame)
			if err != nil {
				return
			}
			s.handle(ctx, frame[:n])
		}
	})
}

func (s *server) handle(ctx context.Context, frame []byte) {
	parsed, ok := parse(frame)
	if !ok {
		return
	}
	p := &parsed
	if p.protocol != unix.IPPROTO_TCP {
		s.reject(p)
		return
	}
	if client, ok := p.reverse().toClient(); ok && s.path == Rewrite {
		p.readdress(client.reverse())
		s.write(p)
		return
	}
	switch {
	case p.src.Addr() != familyOf(p.src.Addr()).local:
		s.reject(p)
	case p.flags()&flagSYN != 0:
		s.hold(ctx, p)
	default:
		if p.flags()&(flagRST|flagACK) == flagRST {
			s.clientGone(p)
		}
		// Without a SYN it opens nothing: the kernel finds its socket or resets it.
		s.pass(p)
	}
}

// pass sends a client's packet to the listener, changing p on the way.
func (s *server) pass(p *packet) {
	if s.path == Rewrite {
		p.readdress(p.toListener())
	}
	s.write(p)
}

func (s *server) reject(p *packet) {
	if answerable(p) && s.rejects.Allow() {
		answer := unreachable(p, prohibited)
		s.write(&answer)
	}
}

// write ignores errors: a packet may be lost, and a broken device fails to read too.
func (s *server) write(p *packet) { _, _ = s.tun.Write(p.frame) }

func (s *server) accept(ctx context.Context, l net.Listener) error {
	for {
		client, err := duplex.Accept(context.WithoutCancel(ctx), l)
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil:
			return err
		case !s.join(ctx, client):
			_ = duplex.Abort(client)
		}
	}
}

// pairOf returns the ends of an accepted connection as its client sees them.
func (s *server) pairOf(c net.Conn) (pair, bool) {
	end := func(a net.Addr) netip.AddrPort {
		tcp, _ := a.(*net.TCPAddr)
		addr := tcp.AddrPort()
		return netip.AddrPortFrom(addr.Addr().Unmap().WithZone(""), addr.Port())
	}
	ends := pair{end(c.RemoteAddr()), end(c.LocalAddr())}
	if s.path == Rewrite {
		return ends.toClient()
	}
	return ends, true
}

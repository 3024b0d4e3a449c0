package relay

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// A gate is a condition to wait on, with a deadline. Its lock guards it.
type gate struct {
	sync.Cond
	expired bool
	timer   *time.Timer
}

func (g *gate) set(deadline time.Time) {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
	if g.expired = false; deadline.IsZero() {
		return
	}
	wait := time.Until(deadline)
	if wait <= 0 {
		g.expired = true
		g.Broadcast()
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		g.L.Lock()
		defer g.L.Unlock()
		if g.timer == timer {
			g.expired = true
			g.Broadcast()
		}
	})
	g.timer = timer
}

// SetDeadline sets both deadlines.
func (s *Stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

// SetReadDeadline is as for any net.Conn. On a stream that is closed, or broke
// before the peer's bytes were complete, its error matches net.ErrClosed: so a
// copier that is blocked elsewhere can learn of that without reading.
func (s *Stream) SetReadDeadline(t time.Time) error { return s.setDeadline(&s.readable, t) }

// SetWriteDeadline is as SetReadDeadline.
func (s *Stream) SetWriteDeadline(t time.Time) error { return s.setDeadline(&s.writable, t) }

func (s *Stream) setDeadline(g *gate, t time.Time) error {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	g.set(t)
	if s.err != nil && (!s.finReceived || s.unread == 0) {
		return fmt.Errorf("%w: %w", net.ErrClosed, s.err)
	}
	return nil
}

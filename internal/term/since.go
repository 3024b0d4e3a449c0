package term

import (
	"bytes"
	"context"
	"fmt"

	"sandboxd/internal/hint"
)

// Stretch is output without its escape sequences and control characters, but for line feeds and tabs.
type Stretch struct {
	Text  string `json:"text"`
	Next  uint64 `json:"next"`  // the number of the byte that follows
	Gap   bool   `json:"gap"`   // it starts later than was asked
	Ended bool   `json:"ended"` // nothing follows
}

// Since returns the output from a number on. With wait, it waits for there to be some, or for the end.
func (t *Terminal) Since(ctx context.Context, from uint64, wait bool) (Stretch, error) {
	v := viewer{Terminal: t, wake: make(chan struct{}, 1)}
	if !v.join() {
		return Stretch{}, hint.Wrap(fmt.Errorf("the terminal has %d viewers, which is its limit", maxViewers), "detach one")
	}
	defer v.part()
	for {
		if s := t.since(from); s.Next != from || s.Ended || !wait {
			return s, nil
		}
		select {
		case <-v.wake:
		case <-t.ended:
		case <-ctx.Done():
			return Stretch{}, ctx.Err()
		}
	}
}

func (t *Terminal) since(from uint64) Stretch {
	s := Stretch{Ended: t.hasEnded()} // first, so that the last output comes with it
	t.mu.Lock()
	s.Next, s.Gap = t.end, !t.holds(from)
	raw := t.output(nil, min(max(from, t.oldest()), t.end), ringSize)
	t.mu.Unlock()
	if s.Gap { // it may start within a sequence or a character
		raw = raw[bytes.IndexByte(raw, '\n')+1:]
	}
	text := raw[:0]
	for p := range pieces(raw) {
		if p[0] == esc {
			continue
		}
		for _, c := range p {
			if c >= ' ' && c != 0x7f || c == '\n' || c == '\t' {
				text = append(text, c)
			}
		}
	}
	s.Text = string(text)
	return s
}

func (t *Terminal) hasEnded() bool {
	select {
	case <-t.ended:
		return true
	default:
		return false
	}
}

// oldest is the number of the first byte that the ring holds. It needs mu.
func (t *Terminal) oldest() uint64 { return max(t.first, t.end-min(t.end, ringSize)) }

// refill gives a loaded terminal the output that came just before its end.
func (t *Terminal) refill(tail []byte) {
	if n := uint64(len(tail)); n > 0 && n <= min(t.end, ringSize) {
		t.first, t.ring = t.end-n, make([]byte, min(t.end, ringSize))
		copy(t.ring, tail[copy(t.ring[t.first%ringSize:], tail):])
	}
}

package secret

import (
	"bytes"
	"errors"
	"io"
)

// A Stream masks bytes that come in chunks. It holds back the end of a chunk
// only if that is the start of a value, and longer than the start that the
// stand-in shares, so other data is never delayed.
type Stream struct {
	mask *Mask
	// slack is how long a start of a value may be and still not wait.
	slack int
	tail  []byte // the end of the last chunk, if it may start a value
	held  int    // how much of tail has not been given out
}

// Stream starts one.
func (m *Mask) Stream() *Stream { return &Stream{mask: m} }

// Feed masks the next chunk, perhaps in place, and returns what can go out now.
func (s *Stream) Feed(chunk []byte) []byte {
	given := len(s.tail) - s.held
	if len(s.tail) > 0 {
		chunk = append(s.tail[:len(s.tail):len(s.tail)], chunk...)
	}
	s.mask.Bytes(chunk)
	begun, hold := 0, 0
	for _, f := range s.mask.forms {
		n := overlap(chunk, f.value)
		begun, hold = max(begun, n), max(hold, n-max(f.common, s.slack))
	}
	s.held = min(hold, len(chunk)-given)
	s.tail = append(s.tail[:0], chunk[len(chunk)-max(begun, s.held):]...)
	return chunk[given : len(chunk)-s.held]
}

// Held counts the bytes that were fed and not given out.
func (s *Stream) Held() int { return s.held }

// End returns them, once no more can follow, and leaves s ready for other data.
func (s *Stream) End() []byte {
	rest := s.tail[len(s.tail)-s.held:]
	s.tail, s.held = nil, 0
	return rest
}

// overlap returns the length of the longest end of data that is a part of value's start.
func overlap(data, value []byte) int {
	end := data[max(0, len(data)-len(value)+1):]
	for {
		at := bytes.IndexByte(end, value[0])
		if at < 0 {
			return 0
		}
		if end = end[at:]; bytes.HasPrefix(value, end) {
			return len(end)
		}
		end = end[1:]
	}
}

// Reader masks all that r gives. After an error, what was held back is dropped.
func (m *Mask) Reader(r io.Reader) io.Reader { return &reader{source: r, stream: Stream{mask: m}} }

// FrameReader is Reader for binary messages, which end in any bytes and may
// need an answer before more comes. Three bytes that start a value are common
// by chance, so they do not wait; if the rest follows, only that is masked.
func (m *Mask) FrameReader(r io.Reader) io.Reader {
	return &reader{source: r, stream: Stream{mask: m, slack: 3}}
}

type reader struct {
	source io.Reader
	stream Stream
	ready  []byte
	err    error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.source.Read(p)
		// If this is longer than p it is no part of p, and can wait for the next call.
		if r.ready = r.stream.Feed(p[:n]); errors.Is(r.err, io.EOF) {
			r.ready = append(r.ready[:len(r.ready):len(r.ready)], r.stream.End()...)
		}
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}

package inspect

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"sandboxd/internal/secret"
)

// The parts of a frame's first two bytes (RFC 6455, section 5.2).
const (
	finalBit    = 0x80
	reserved    = 0x70
	controlBit  = 0x08
	maskedBit   = 0x80
	length16    = 126
	length64    = 127
	maxControl  = 125
	socketPiece = 16 << 10
)

var errFrame = errors.New("the server sent a WebSocket frame that cannot be searched")

// maskedSocket masks the messages from a WebSocket's server, also across their
// fragments. A message is never held back beyond its own end.
type maskedSocket struct {
	io.WriteCloser
	source *bufio.Reader
	mask   *secret.Mask
	stream *secret.Stream

	head  byte  // the first byte of the present frame
	left  int64 // of its payload
	out   []byte
	ready []byte // the end of out
}

func newMaskedSocket(socket io.ReadWriteCloser, mask *secret.Mask) *maskedSocket {
	return &maskedSocket{WriteCloser: socket, source: bufio.NewReaderSize(socket, socketPiece), mask: mask, stream: mask.Stream()}
}

func (s *maskedSocket) Read(p []byte) (int, error) {
	for len(s.ready) == 0 {
		s.out = s.out[:0]
		if err := s.advance(); err != nil {
			return 0, err
		}
		s.ready = s.out
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	return n, nil
}

// advance takes the next piece of payload. A message's last frame keeps its
// place, and also takes the bytes held back from those before. Each piece of an
// earlier one becomes a fragment, as only then is its length known.
func (s *maskedSocket) advance() error {
	if s.left == 0 {
		if err := s.readHead(); err != nil {
			return err
		}
		if s.head&controlBit != 0 {
			payload := make([]byte, s.left)
			_, err := io.ReadFull(s.source, payload)
			s.mask.Bytes(payload)
			s.out, s.left = append(appendHead(s.out, s.head, s.left), payload...), 0
			return err
		}
		if s.head&finalBit != 0 {
			s.out = appendHead(s.out, s.head, s.left+int64(s.stream.Held()))
		}
	}
	if _, err := s.source.Peek(int(min(s.left, 1))); err != nil {
		return err
	}
	piece, _ := s.source.Peek(int(min(s.left, int64(s.source.Buffered())))) // it is there
	_, _ = s.source.Discard(len(piece))
	s.left -= int64(len(piece))
	piece = s.stream.Feed(piece)
	if s.head&finalBit == 0 {
		s.out, s.head = appendHead(s.out, s.head, int64(len(piece))), 0 // 0 continues a message
	}
	if s.out = append(s.out, piece...); s.head&finalBit != 0 && s.left == 0 {
		s.out = append(s.out, s.stream.End()...)
	}
	return nil
}

func (s *maskedSocket) readHead() error {
	var head [2]byte
	if _, err := io.ReadFull(s.source, head[:]); err != nil {
		return err
	}
	var length [8]byte
	extended := length[8:]
	switch head[1] {
	case length16:
		extended = length[6:]
	case length64:
		extended = length[:]
	default:
		length[7] = head[1]
	}
	if _, err := io.ReadFull(s.source, extended); err != nil {
		return err
	}
	size := binary.BigEndian.Uint64(length[:])
	if head[0]&reserved != 0 || head[1]&maskedBit != 0 || size > math.MaxInt64/2 || head[0]&controlBit != 0 && size > maxControl {
		return errFrame
	}
	s.head, s.left = head[0], int64(size)
	return nil
}

func appendHead(out []byte, head byte, size int64) []byte {
	switch {
	case size < length16:
		return append(out, head, byte(size))
	case size <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(out, head, length16), uint16(size))
	}
	return binary.BigEndian.AppendUint64(append(out, head, length64), uint64(size))
}

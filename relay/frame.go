package relay

import "encoding/binary"

// Version is the version of the protocol. Both ends of a link must have the same.
const Version = 1

// Limits of the protocol.
const (
	// MaxHeader is the size of the largest stream header.
	MaxHeader = 4 << 10
	// MaxRequest is the size of the largest request to an Endpoint.
	MaxRequest = 16 << 10
	// maxFrame holds 64 KiB of a connection's bytes with their TLS overhead.
	maxFrame = 65 << 10
)

// A yamux frame is a version (0), a type, 16 bits of flags, a 32-bit stream id
// and a 32-bit length. Only a data frame has a body.
const frameHeaderSize = 12

const (
	typeData   = iota // length is the size of the body
	typeWindow        // length is more credit for the stream's sender
	typePing          // length is echoed

	flagSYN = 1 // opens a stream, or asks for an echo
	flagACK = 2 // acknowledges either
	flagFIN = 4 // half-close
	flagRST = 8 // abort; a body, if any, is a refusal
)

type frame struct {
	kind           uint8
	flags          uint16
	stream, length uint32
}

func decodeFrame(b []byte) frame {
	return frame{b[1], binary.BigEndian.Uint16(b[2:]), binary.BigEndian.Uint32(b[4:]), binary.BigEndian.Uint32(b[8:])}
}

// parseFrame decodes a peer's frame header and checks all that needs no state.
func parseFrame(b []byte) (frame, error) {
	f := decodeFrame(b)
	switch {
	case b[0] != 0 || f.kind > typePing || f.flags >= 2*flagRST:
		return f, violation("a frame that begins % x", b[:4])
	case (f.kind == typePing) != (f.stream == 0):
		return f, violation("a frame of type %d for stream %d", f.kind, f.stream)
	case f.bodySize() > maxFrame:
		return f, violation("a frame of %d bytes, where the limit is %d", f.length, maxFrame)
	}
	return f, nil
}

func (f frame) has(flags uint16) bool { return f.flags&flags != 0 }

func (f frame) bodySize() uint32 {
	if f.kind == typeData {
		return f.length
	}
	return 0
}

func (f frame) append(b []byte) []byte {
	b = binary.BigEndian.AppendUint16(append(b, 0, f.kind), f.flags)
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(b, f.stream), f.length)
}

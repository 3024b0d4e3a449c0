package term

import (
	"encoding/binary"
	"errors"

	"sandboxd/internal/frame"
)

// The viewers' protocol. Integers are big-endian. A size is columns and rows, of
// two bytes each, and a number is that of a byte of output, in eight. Both ends
// ignore kinds that they do not know.
const (
	wireVersion = 1

	// From the viewer, which starts with a hello.
	kindHello  frame.Kind = 'H' // version (1), flags (1), size, the number to resume from
	kindInput  frame.Kind = 'I' // keys
	kindResize frame.Kind = 'R' // size

	// To the viewer.
	kindScreen  frame.Kind = 'S' // the next number, size, 1 if output was skipped, and what paints the screen
	kindOutput  frame.Kind = 'O' // the next bytes
	kindSize    frame.Kind = 'Z' // size
	kindNotice  frame.Kind = 'N' // text: why input was dropped
	kindExit    frame.Kind = 'X' // the program's exit status (1); the last frame
	kindRefusal frame.Kind = 'F' // text: why the viewer is not served; the last frame

	flagReadOnly, flagResume = 1, 2

	sizeBytes    = 4
	helloBytes   = 2 + sizeBytes + 8
	screenHeader = 8 + sizeBytes + 1
	maxScreen    = 48 << 20 // both screens at the largest size, with every cell at its longest
)

var errProtocol = errors.New("the other end does not speak the terminal's protocol")

// Append adds the size as it goes on the wire.
func (s Size) Append(b []byte) []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(b, uint16(s.Cols)), uint16(s.Rows))
}

// SizeFrom reads what Append adds.
func SizeFrom(b []byte) Size {
	return Size{Cols: int(binary.BigEndian.Uint16(b)), Rows: int(binary.BigEndian.Uint16(b[2:]))}
}

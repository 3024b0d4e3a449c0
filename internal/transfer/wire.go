package transfer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sandboxd/internal/hint"
)

// The copy protocol runs between a sender and a receiver. The caller opens with
// a hello that gives the server one role, and then either plays the other or
// joins two servers. A message is a byte of kind, four of length, a fixed head
// and a text. Numbers are big-endian, and names are bytes.
//
// The sender offers entries without waiting, depth first, and the receiver
// answers each file. The sender then settles the files that were not declined,
// in order: with same, with withdraw, or with start, data and end. So a tree
// costs two round trips for each window, and not several for each file.
const protocolVersion = 1

type kind byte

const (
	kindHello    kind = iota + 1 // JSON
	kindFatal                    // either way: a cause, NUL and a hint
	kindFinish                   // from the sender, and then from the receiver
	kindFile                     // an offer, and a name
	kindFolder                   // likewise; its entries follow, and then a leave
	kindLeave                    //
	kindAnswer                   // an answer
	kindSame                     // the digest of the answer is the source's
	kindWithdraw                 // the file could not be read; a report follows
	kindStart                    // a start
	kindData                     // bytes
	kindEnd                      // the digest of the whole file
	kindReport                   // a report: a path, NUL, a cause, NUL and a hint
	kindProgress                 // from the receiver: a Progress
)

const (
	window     = 4096                 // files and leaves that are offered and not settled
	chunk      = 256<<10 - headerSize // of data, so that no scrap is left over in the buffers on the way
	maxHello   = 8 << 20
	maxSources = 1024 // in one hello
	headerSize = 5
)

// hello starts a session. Paths are bytes, since JSON would mend those that are not UTF-8.
type hello struct {
	Version   int      `json:"version"`
	Receive   bool     `json:"receive,omitempty"`
	Sources   []source `json:"sources"`
	Target    []byte   `json:"target,omitempty"`
	Several   bool     `json:"several,omitempty"` // the command names more than one source
	Recursive bool     `json:"recursive,omitempty"`
	DryRun    bool     `json:"dry_run,omitempty"`
	Force     bool     `json:"force,omitempty"`
}

type source struct {
	Path []byte `json:"path,omitempty"` // for the sender only
	Name []byte `json:"name"`           // a name, a pattern, or "." for a folder's contents
}

type offer struct {
	attributes
	Source   uint32 // at the top: its place in the hello
	Identity uint64 // of a folder at the top
}

type wish byte

const (
	wishNothing wish = iota
	wishRest         // the receiver holds Length bytes with this Digest, perhaps none
	wishCompare      // likewise, and they are the target itself
)

type answer struct {
	Wish   wish
	Length int64
	Digest uint64
}

type start struct {
	attributes // as they are now
	Offset     int64
}

type report struct {
	Outcome  Outcome
	AtSource bool
	Size     int64
	Offset   int64
}

// A wire may have one goroutine reading and another writing.
type wire struct {
	in   *bufio.Reader
	body []byte

	to  io.Writer
	out []byte
	err error // of the first write that failed
}

func newWire(conn io.ReadWriter) *wire {
	return &wire{in: bufio.NewReaderSize(conn, 32<<10), to: conn}
}

// send queues a message without a head.
func (w *wire) send(k kind, text string) { send(w, k, struct{}{}, text) }

func send[Head any](w *wire, k kind, head Head, text string) {
	at := len(w.out)
	w.out, _ = binary.Append(append(w.out, byte(k), 0, 0, 0, 0), binary.BigEndian, head) // every head has a fixed size
	w.out = append(w.out, text...)
	w.seal(at)
}

// sendData has fill put size bytes straight into the queue.
func (w *wire) sendData(size int, fill func([]byte) error) error {
	at := len(w.out)
	w.out = append(slices.Grow(w.out, headerSize+size), byte(kindData))[:at+headerSize+size]
	if err := fill(w.out[at+headerSize:]); err != nil {
		w.out = w.out[:at]
		return err
	}
	w.seal(at)
	return nil
}

func (w *wire) seal(at int) {
	binary.BigEndian.PutUint32(w.out[at+1:], uint32(len(w.out)-at-headerSize))
	if len(w.out) >= chunk/4 {
		w.flush()
	}
}

// flush leaves its failure in w.err.
func (w *wire) flush() {
	if w.err == nil && len(w.out) > 0 {
		_, err := w.to.Write(w.out)
		w.err = lost(err)
	}
	w.out = w.out[:0]
}

// ready reports whether a whole message can be read without waiting.
func (w *wire) ready() bool {
	if w.in.Buffered() < headerSize {
		return false
	}
	header, _ := w.in.Peek(headerSize) // it is buffered
	return int64(w.in.Buffered()) >= headerSize+int64(binary.BigEndian.Uint32(header[1:]))
}

// next returns a body that is valid until the next call. A fatal message is an error.
func (w *wire) next(limit int) (kind, []byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(w.in, header[:]); err != nil {
		return 0, nil, lost(err)
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > uint32(limit) {
		return 0, nil, violation("a message of %d bytes", size)
	}
	w.body = slices.Grow(w.body[:0], int(size))[:size]
	if _, err := io.ReadFull(w.in, w.body); err != nil {
		return 0, nil, lost(err)
	}
	if kind(header[0]) == kindFatal {
		return 0, nil, parseError(string(w.body))
	}
	return kind(header[0]), w.body, nil
}

func parse[Head any](body []byte) (head Head, text string, err error) {
	n, err := binary.Decode(body, binary.BigEndian, &head)
	if err != nil {
		return head, "", violation("a message that is too short")
	}
	return head, string(body[n:]), nil
}

func formatError(err error) string {
	return strings.ReplaceAll(cause(err).Error(), "\x00", `\x00`) + "\x00" + hint.Of(err)
}

func parseError(text string) error {
	const most = 16 << 10
	text, advice, _ := strings.Cut(text[:min(len(text), most)], "\x00")
	return hint.Wrap(errors.New(text), "%s", advice)
}

func violation(format string, args ...any) error {
	return hint.Wrap(fmt.Errorf("the other side broke the copy protocol: "+format, args...), "check that both machines run a genuine sandboxd")
}

var errLost = errors.New("the connection was lost")

func lost(err error) error {
	if err == nil {
		return nil
	}
	return hint.Wrap(fmt.Errorf("%w: %w", errLost, err), "run the same command again: it skips what is complete and resumes a large file")
}

package netns

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The caller and init are the same binary, and talk in gob over a unix stream
// socket. Each request gets one reply; events come between them. Unlike JSON,
// gob keeps paths and arguments that are not UTF-8.

// request has exactly one field set. The first is Begin and the second Mounts,
// and one reply answers both.
type request struct {
	Begin    *beginRequest
	Mounts   []Mount
	Terminal bool
	Start    *startRequest
	Signal   *signalRequest
	Sockets  int // their address family
	Protect  *Protection
}

type beginRequest struct {
	Hostname string
	Nested   bool
	Setup    []byte
	Timeout  time.Duration
}

type reply struct {
	Err    *Error
	Data   []byte
	PID    int  // of the process that was started, or that an event is about
	Event  bool // the process stopped or ended
	Status syscall.WaitStatus
	// TimedOut says that the time limit ran out before the event.
	TimedOut bool
}

type envelope[T any] struct {
	Body  T
	Files int // how many descriptors came with the first byte
}

const maxFiles = 32

type wire struct {
	*net.UnixConn

	sending sync.Mutex
	enc     *gob.Encoder
	buf     bytes.Buffer

	// Owned by the one goroutine that receives.
	dec      *gob.Decoder
	received []*os.File
}

// newWire takes ownership of fd.
func newWire(fd int) (*wire, error) {
	f := os.NewFile(uintptr(fd), "control")
	defer f.Close()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	w := &wire{UnixConn: conn.(*net.UnixConn)}
	w.enc, w.dec = gob.NewEncoder(&w.buf), gob.NewDecoder(w)
	return w, nil
}

func send[T any](w *wire, body T, files []*os.File) error {
	w.sending.Lock()
	defer w.sending.Unlock()
	defer runtime.KeepAlive(files)
	rights, err := rightsOf(files)
	if err != nil {
		return err
	}
	defer func() { w.buf = bytes.Buffer{} }()
	if err := w.enc.Encode(envelope[T]{body, len(files)}); err != nil {
		return err
	}
	n, _, err := w.WriteMsgUnix(w.buf.Bytes(), rights, nil)
	if err == nil && n < w.buf.Len() {
		_, err = w.Write(w.buf.Bytes()[n:])
	}
	return err
}

// rightsOf avoids File.Fd, which would make the files blocking.
func rightsOf(files []*os.File) ([]byte, error) {
	if len(files) == 0 {
		return nil, nil
	}
	fds := make([]int, len(files))
	for i, f := range files {
		raw, err := f.SyscallConn()
		if err != nil {
			return nil, err
		}
		if err := raw.Control(func(fd uintptr) { fds[i] = int(fd) }); err != nil {
			return nil, err
		}
	}
	return unix.UnixRights(fds...), nil
}

func receive[T any](w *wire) (T, []*os.File, error) {
	var e envelope[T]
	if err := w.dec.Decode(&e); err != nil {
		return e.Body, nil, err
	}
	if e.Files > len(w.received) {
		return e.Body, nil, errors.New("descriptors were lost on the way")
	}
	files := w.received[:e.Files:e.Files]
	w.received = w.received[e.Files:]
	return e.Body, files, nil
}

// Read feeds the decoder, and keeps the descriptors that come with the bytes.
func (w *wire) Read(p []byte) (int, error) {
	oob := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, oobn, _, _, err := w.ReadMsgUnix(p, oob)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(oob[:oobn])
	if err != nil {
		return 0, err
	}
	for i := range messages {
		fds, err := unix.ParseUnixRights(&messages[i])
		if err != nil {
			return 0, err
		}
		for _, fd := range fds {
			w.received = append(w.received, os.NewFile(uintptr(fd), fmt.Sprint("sandbox:", fd)))
		}
	}
	return n, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

package term

import (
	"io"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// directly returns rw with its reads and writes hidden from the scheduler, if
// they cannot block. Telling it wakes its monitor thread for every keystroke.
func directly(rw io.ReadWriter) io.ReadWriter {
	conn, ok := rw.(syscall.Conn)
	if !ok {
		return rw
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return rw
	}
	var flags int
	if raw.Control(func(fd uintptr) { flags, err = unix.FcntlInt(fd, unix.F_GETFL, 0) }) != nil || err != nil || flags&unix.O_NONBLOCK == 0 {
		return rw
	}
	return direct{raw}
}

type direct struct{ raw syscall.RawConn }

func transfer(call, fd uintptr, b []byte) (int, unix.Errno) {
	for {
		n, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)))
		if errno == 0 {
			return int(n), 0
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

func (d direct) Read(b []byte) (n int, err error) {
	var errno unix.Errno
	err = d.raw.Read(func(fd uintptr) bool {
		n, errno = transfer(unix.SYS_READ, fd, b)
		return errno != unix.EAGAIN
	})
	switch {
	case err != nil:
		return 0, err
	case errno != 0:
		return 0, os.NewSyscallError("read", errno)
	case n == 0 && len(b) > 0:
		return 0, io.EOF
	}
	return n, nil
}

func (d direct) Write(b []byte) (sent int, err error) {
	var errno unix.Errno
	err = d.raw.Write(func(fd uintptr) bool {
		for errno = 0; errno == 0 && sent < len(b); {
			var n int
			n, errno = transfer(unix.SYS_WRITE, fd, b[sent:])
			sent += n
		}
		return errno != unix.EAGAIN
	})
	if err == nil && errno != 0 {
		err = os.NewSyscallError("write", errno)
	}
	return sent, err
}

// writeNow writes what a non-blocking file takes at once.
func writeNow(f *os.File, b []byte) (n int) {
	_ = control(f, func(fd int) error {
		n, _ = transfer(unix.SYS_WRITE, uintptr(fd), b)
		return nil
	})
	return n
}

// reopen returns a non-blocking copy of f, if that is a terminal that the user
// may open, and otherwise f. The flag cannot be set on f, which the shell shares.
func reopen(f *os.File, access int) (own *os.File, closeOwn func()) {
	own, closeOwn = f, func() {}
	_ = control(f, func(fd int) error {
		if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err != nil {
			return err
		}
		again, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(fd), access|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
		if err == nil {
			own, closeOwn = again, func() { again.Close() }
		}
		return err
	})
	return own, closeOwn
}

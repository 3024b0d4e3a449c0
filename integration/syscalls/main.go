// Command syscalls prints how the kernel answers calls that a sandbox should
// refuse. None of them does anything if it is let through. It is apart from the
// probe so that building it for a second architecture is quick.
package main

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

func main() {
	try := func(name string, number, a, b uintptr) {
		_, _, errno := unix.Syscall(number, a, b, 0)
		fmt.Printf("%s=%s\n", name, unix.ErrnoName(errno))
	}
	const badFD = 999
	try("tiocsti", unix.SYS_IOCTL, badFD, unix.TIOCSTI)
	try("tioclinux", unix.SYS_IOCTL, badFD, unix.TIOCLINUX)
	if high := uint64(1) << 32; unsafe.Sizeof(uintptr(0)) == 8 {
		try("tiocsti-high", unix.SYS_IOCTL, badFD, uintptr(high|unix.TIOCSTI))
	}
	try("other-ioctl", unix.SYS_IOCTL, badFD, unix.TIOCGWINSZ)
	try("io_uring", unix.SYS_IO_URING_SETUP, 0, 0)
	try("keyctl", unix.SYS_KEYCTL, 1<<20, 0)
	try("vsock", unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM)
	try("inet", unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM)
}

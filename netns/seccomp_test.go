package netns

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// The end-to-end tests ask the real kernel. This covers the conventions that
// one machine cannot run, with numbers from the kernel's tables.
func TestFilterCoversEveryConvention(t *testing.T) {
	const errno, allowed = unix.SECCOMP_RET_ERRNO, unix.SECCOMP_RET_ALLOW
	for _, c := range []struct {
		name, goarch             string
		arch, number, arg0, arg1 uint32
		want                     uint32
	}{
		{"x32 read", "amd64", unix.AUDIT_ARCH_X86_64, x32Bit, 0, 0, errno | uint32(unix.ENOSYS)},
		{"i386 socketcall socket", "amd64", unix.AUDIT_ARCH_I386, 102, 1, 0, errno | uint32(unix.ENOSYS)},
		{"i386 socketcall connect", "amd64", unix.AUDIT_ARCH_I386, 102, 3, 0, allowed},
		{"foreign", "amd64", unix.AUDIT_ARCH_AARCH64, 0, 0, 0, unix.SECCOMP_RET_KILL_PROCESS},
		{"arm64 TIOCSTI", "arm64", unix.AUDIT_ARCH_AARCH64, 29, 0, unix.TIOCSTI, errno | uint32(unix.EPERM)},
		{"arm64 vsock", "arm64", unix.AUDIT_ARCH_AARCH64, 198, unix.AF_VSOCK, 0, errno | uint32(unix.EAFNOSUPPORT)},
		{"arm64 ptrace", "arm64", unix.AUDIT_ARCH_AARCH64, 117, 0, 0, allowed},
		{"arm inet", "arm64", unix.AUDIT_ARCH_ARM, 281, unix.AF_INET, 0, allowed},
		{"arm io_uring", "arm64", unix.AUDIT_ARCH_ARM, 425, 0, 0, errno | uint32(unix.ENOSYS)},
	} {
		vm, err := bpf.NewVM(filter(abis(c.goarch)))
		if err != nil {
			t.Fatal(err)
		}
		data := make([]byte, 64) // this VM loads words as a network filter does, big-endian
		for offset, word := range map[int]uint32{offsetArch: c.arch, offsetNumber: c.number, offsetArg0: c.arg0, offsetArg1: c.arg1} {
			binary.BigEndian.PutUint32(data[offset:], word)
		}
		if got, err := vm.Run(data); err != nil || uint32(got) != c.want {
			t.Errorf("%s: got %#x, %v; want %#x", c.name, got, err, c.want)
		}
	}
}

package agent

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A stamp is the eight bytes of a supervisor's lock file, which change
// whenever its policy has. The supervisor has them mapped, so it can look
// before every decision and every chunk at no cost. That is how one that was
// stopped, and so took no request, learns of a change before it carries on.
type stamp []byte

const stampSize = 8

func mapStamp(lock *os.File) (stamp, error) {
	// A hole would need room on the disk when it is first read.
	if _, err := lock.Write(make([]byte, stampSize)); err != nil {
		return nil, err
	}
	mapped, err := unix.Mmap(int(lock.Fd()), 0, stampSize, unix.PROT_READ, unix.MAP_SHARED)
	return mapped, os.NewSyscallError("mmap", err)
}

func (s stamp) value() uint64 { return atomic.LoadUint64((*uint64)(unsafe.Pointer(&s[0]))) }

// restamp writes a random value, so that racing commands need no lock.
func (e Entry) restamp() error {
	file, err := os.OpenFile(filepath.Join(e.folder, lockFile), os.O_WRONLY, 0)
	if os.IsNotExist(err) {
		return ErrEnded
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(rand.Text()[:stampSize])
	return errors.Join(err, file.Close())
}

package written

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// ReadStart returns up to limit bytes of an ordinary file that a sandbox may
// have replaced. It never waits for a pipe, and the file itself may be no link.
func ReadStart(path string, limit int64) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: cmp.Or(err, errors.New("not an ordinary file"))}
	}
	return io.ReadAll(io.LimitReader(file, limit))
}

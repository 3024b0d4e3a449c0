package transfer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

// Temporary files lie beside their targets, since a rename cannot leave a file system.
const (
	temporaryPrefix = ".sandboxd-"
	scratchSuffix   = ".tmp"  // of no use once its session has ended
	partialSuffix   = ".part" // a later session may resume it
	temporaryDigits = 16
)

func temporaryName(id uint64, suffix string) string {
	return fmt.Sprintf("%s%0*x%s", temporaryPrefix, temporaryDigits, id, suffix)
}

func partialName(path string) string {
	return temporaryName(xxhash.Sum64String(filepath.Base(path)), partialSuffix)
}

func isTemporary(name string) bool {
	rest, ok := strings.CutPrefix(name, temporaryPrefix)
	suffix := strings.TrimLeft(rest, "0123456789abcdef")
	return ok && len(rest)-len(suffix) == temporaryDigits && (suffix == scratchSuffix || suffix == partialSuffix)
}

// A draft is a file on its way to a path. End it with commit, discard or keep.
type draft struct {
	*os.File
	store *store
	dir   *node
	name  string
	path  string
}

// replaceable says why no file may be put at path, or returns the one that is there, if any.
func (s *store) replaceable(path string) (*node, error) {
	old, err := s.stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &old, old.want(unix.S_IFREG)
}

// newDraft has open make or find the temporary file, once the ledger knows of it.
func (s *store) newDraft(path, name string, open func(dir int) (*os.File, error)) (*draft, error) {
	dir, err := s.parent(path)
	if err != nil {
		return nil, err
	}
	d := &draft{store: s, dir: dir, name: name, path: path}
	if err = s.guardFile(path); err == nil {
		err = s.ledger.add(filepath.Join(filepath.Dir(path), name))
	}
	if err == nil {
		d.File, err = open(dir.fd)
	}
	if err != nil {
		dir.close()
		return nil, err
	}
	return d, nil
}

func createAt(dir int, name string, mode uint32) (*os.File, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode&permissions)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), ""), nil
}

// scratch starts an empty draft. No two that are open at once may have the same id.
func (s *store) scratch(path string, id uint64, mode uint32) (*draft, error) {
	name := temporaryName(id, scratchSuffix)
	return s.newDraft(path, name, func(dir int) (*os.File, error) { return createAt(dir, name, mode) })
}

// partial takes up the draft that an earlier session left for path, or starts one that a later session can.
func (s *store) partial(path string) (*draft, error) {
	name := partialName(path)
	return s.newDraft(path, name, func(dir int) (*os.File, error) {
		if f, err := createAt(dir, name, 0o600); err == nil {
			f.Close()
		}
		return claim(dir, name)
	})
}

// claim opens and locks a partial file that nobody is writing. It must be the
// user's own and have no second name, or writing it would change another file.
func claim(dir int, name string) (*os.File, error) {
	n, err := nodeAt(dir, name)
	if err != nil {
		return nil, err
	}
	defer n.close()
	f, err := n.open(unix.S_IFREG, unix.O_RDWR)
	if err != nil {
		return nil, err
	}
	var now unix.Stat_t
	if err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		err = unix.Fstatat(dir, name, &now, unix.AT_SYMLINK_NOFOLLOW) // its last holder may have committed it
	}
	if err == nil && (now.Ino != n.Ino || now.Nlink != 1 || int(now.Uid) != os.Geteuid()) {
		err = errReserved
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// commit puts the draft in its target's place, or else discards it.
func (d *draft) commit() error {
	// Some file systems report a failed write at close. Closing a copy keeps our lock.
	fd, err := unix.FcntlInt(d.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.Close(fd)
	}
	if err == nil {
		err = d.store.guardFile(d.path) // what git would make of it may have changed
	}
	if err == nil {
		err = unix.Renameat(d.dir.fd, d.name, d.dir.fd, filepath.Base(d.path))
	}
	if err != nil {
		d.discard()
		return err
	}
	d.release()
	return nil
}

func (d *draft) discard() {
	if err := unix.Unlinkat(d.dir.fd, d.name, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.store.ledger.leftovers = true
	}
	d.release()
}

// keep leaves a partial file for a later session, and discards any other draft.
func (d *draft) keep() {
	if !strings.HasSuffix(d.name, partialSuffix) {
		d.discard()
		return
	}
	d.store.ledger.leftovers = true
	d.release()
}

func (d *draft) release() {
	d.Close()
	d.dir.close()
}

func partialPath(path string) string { return filepath.Join(filepath.Dir(path), partialName(path)) }

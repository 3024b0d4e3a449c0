package worktree

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// lfsObjects is where Git LFS keeps contents, as AB/CD/ABCD... It looks beside alternates too.
const lfsObjects = "lfs/objects"

// borrow gives the worktree its own name for each of the user's object files.
// They take no room, and no gc or prune can then take one away. sibling is
// another worktree's folder, whose copies serve where links cannot reach.
func (t *Tree) borrow(sibling string) error {
	link := func(from, to string) error {
		return linkAll(from, filepath.Join(t.folder, borrowed, to), filepath.Join(sibling, borrowed, to))
	}
	for _, objects := range append([]string{t.Common + "/objects"}, t.Alternates...) {
		// Packs come last: a gc that removes loose objects has packed them first.
		for _, folder := range append(subfolders(objects), "pack") {
			if err := link(filepath.Join(objects, folder), "objects/"+folder); err != nil {
				return err
			}
		}
	}
	for _, folder := range lfsFolders(t.Common) {
		if err := link(filepath.Join(t.Common, lfsObjects, folder), filepath.Join(lfsObjects, folder)); err != nil {
			return err
		}
	}
	return nil
}

func entries(path string) []fs.DirEntry {
	dir, err := openFolder(path)
	if err != nil {
		return nil // git could not read it either
	}
	defer dir.Close()
	list, _ := dir.ReadDir(-1)
	return list
}

// subfolders lists those named by the first byte of a hash.
func subfolders(path string) (names []string) {
	for _, e := range entries(path) {
		if e.IsDir() && len(e.Name()) == 2 && isHex(e.Name()) {
			names = append(names, e.Name())
		}
	}
	return names
}

func lfsFolders(gitDir string) (folders []string) {
	for _, outer := range subfolders(filepath.Join(gitDir, lfsObjects)) {
		for _, inner := range subfolders(filepath.Join(gitDir, lfsObjects, outer)) {
			folders = append(folders, outer+"/"+inner)
		}
	}
	return folders
}

func isObjectFile(e fs.DirEntry) bool {
	return e.Type().IsRegular() && (isHex(e.Name()) ||
		e.Name()[0] != '.' && slices.Contains([]string{".pack", ".idx", ".rev", ".promisor", ".mtimes"}, filepath.Ext(e.Name())))
}

// linkAll links or copies one folder's object files, and lists it again if one goes meanwhile.
func linkAll(from, to, spare string) error {
	dir, err := openFolder(from)
	if missing(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	list, err := dir.ReadDir(-1)
	if err != nil && !missing(err) {
		return err
	}
	for _, e := range list {
		if !isObjectFile(e) {
			continue
		}
		name := "/" + e.Name()
		err := unix.Linkat(int(dir.Fd()), e.Name(), unix.AT_FDCWD, to+name, 0)
		if err != nil && !errors.Is(err, fs.ErrExist) && os.Link(spare+name, to+name) != nil {
			err = copyFile(from+name, to+name)
			if missing(err) {
				return linkAll(from, to, spare)
			} else if err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := openFile(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// sendLFS copies home the large files that the agent added, each checked against its name.
func (t *Tree) sendLFS() error {
	git := filepath.Join(t.folder, gitFolder)
	for _, folder := range lfsFolders(git) {
		for _, e := range entries(filepath.Join(git, lfsObjects, folder)) {
			name := filepath.Join(lfsObjects, folder, e.Name())
			if _, err := os.Lstat(filepath.Join(t.Common, name)); err == nil || !isObjectID(e.Name()) {
				continue
			}
			if err := sendChecked(git, t.Common, name); err != nil {
				return fmt.Errorf("the Git LFS object %s: %w", e.Name(), err)
			}
		}
	}
	return nil
}

func sendChecked(from, to, name string) error {
	source, err := openFile(filepath.Join(from, name))
	if err != nil {
		return err
	}
	defer source.Close()
	dir, err := makeFolders(to, filepath.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	at, id := int(dir.Fd()), filepath.Base(name)
	draft := fmt.Sprintf("incoming-%d", os.Getpid())
	_ = unix.Unlinkat(at, draft, 0) // left by a kill
	fd, err := unix.Openat(at, draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Unlinkat(at, draft, 0) }()
	target, sum := os.NewFile(uintptr(fd), draft), sha256.New()
	const largest = 5 << 30 // which also bounds what a sparse file can cost
	_, err = io.Copy(io.MultiWriter(target, sum), io.LimitReader(source, largest))
	if err = errors.Join(err, target.Close()); err != nil {
		return err
	}
	if fmt.Sprintf("%x", sum.Sum(nil)) != id {
		return fmt.Errorf("it does not match its name, or is over %d GiB", largest>>30)
	}
	return unix.Renameat(at, draft, at, id)
}

// makeFolders opens a folder below top, which it makes without following a link.
func makeFolders(top, path string) (*os.File, error) {
	dir, err := openFolder(top)
	for name := range strings.SplitSeq(path, "/") {
		if err != nil {
			break
		}
		parent := dir
		_ = unix.Mkdirat(int(parent.Fd()), name, 0o755) // open says what is wrong
		dir, err = open(int(parent.Fd()), name, unix.O_DIRECTORY)
		parent.Close()
	}
	return dir, err
}

package worktree

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// lfsObjects is where Git LFS keeps contents, as AB/CD/ABCD... It looks beside alternates too.
const lfsObjects = "lfs/objects"

// borrow gives the worktree its own name for each of the user's object files.
// They take no room, and no gc or prune can then take one away. Where links
// cannot reach, it shares the copies of another worktree in place.
func (t *Tree) borrow(place string) error {
	sibling := t.folder
	for _, e := range entries(place) {
		if other := filepath.Join(place, e.Name()); other != t.folder {
			sibling = other
		}
	}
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

// ownRemote is the remote by which an agent fetches the user's branches.
const ownRemote = "sandboxd"

// refresh lets that remote show the user's repository as it is now.
func (t *Tree) refresh(ctx context.Context) error {
	h, err := t.helper(ctx, t.homeMounts(false)...)
	if err != nil {
		return err
	}
	defer h.Close()
	refs, err := h.run(ctx, t.atHome(script(refsScript)))
	if err != nil || refs == "" {
		return err
	}
	return t.edit(func() error {
		if err := t.borrow(filepath.Dir(t.folder)); err != nil {
			return err
		}
		return replace(filepath.Join(t.folder, borrowed, "packed-refs"), []byte(refs+"\n"))
	})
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
		if err != nil && !errors.Is(err, fs.ErrExist) {
			err = os.Link(spare+name, to+name)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			if err = copyFile(from+name, to+name); missing(err) {
				return linkAll(from, to, spare)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func copyFile(from, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return nil
	}
	source, err := openFile(from)
	if err != nil {
		return err
	}
	defer source.Close()
	draft := filepath.Join(filepath.Dir(to), "tmp_copy")
	target, err := os.Create(draft)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err = errors.Join(err, target.Close()); err != nil {
		return err
	}
	return os.Rename(draft, to)
}

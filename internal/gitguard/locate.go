package gitguard

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"sandboxd/internal/dirs"
	"sandboxd/internal/written"
)

// Repository is the one that holds a working folder. Its paths hold no links.
type Repository struct {
	Top    string // of the checkout; "" if there is none
	GitDir string
	Common string // objects and refs; it is or holds GitDir
	// Doubt, if set, says why Common must not be shared unless the user asks.
	Doubt string
	// Lent is set when the sandbox has a repository of its own, over this one's objects.
	Lent bool
}

// enclosing returns the nearest folder at or above dir that has a .git of the user's own.
func enclosing(dir string) string {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir + "/.git"); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
			return dir
		}
	}
	return ""
}

// Locate finds the repository of a real path. Call it before that path is
// added to the record, which tells whose word a .git pointer is.
func Locate(work string, d dirs.Dirs, record *written.Record) (Repository, error) {
	top := enclosing(work)
	if top == "" {
		return Repository{}, nil
	}
	pointer := top + "/.git"
	target := pointer
	switch stat(pointer).kind {
	case unix.S_IFDIR:
		if !stat(pointer + "/HEAD").exists() {
			return Repository{}, nil
		}
		return Repository{Top: top, GitDir: pointer, Common: pointer}, nil
	case unix.S_IFREG:
		target = readPointer(pointer, "gitdir: ")
	}
	gitDir := realPath(target)
	if gitDir == "" || !stat(gitDir+"/HEAD").exists() {
		return Repository{}, nil
	}
	// The commondir file is never asked: a worktree's place says the same.
	r := Repository{Top: top, GitDir: gitDir, Common: commonOf(gitDir)}
	memo := filepath.Join(d.State, "git", "linked", digest(top, r.Common))
	if stat(memo).exists() {
		return r, nil
	}
	holder := record.Holder(top)
	_, err := record.Resolve(target)
	switch {
	case err != nil:
		r.Doubt = "the way there is a link that a sandbox may have made"
	case !pointsBack(r) || !stat(r.Common+"/objects").exists():
		r.Doubt = "it does not name this folder as its checkout"
	case holder != "" && !written.Within(r.Common, holder) && record.Holder(gitDir) != "":
		r.Doubt = fmt.Sprintf("a sandbox may have written both %s and the pointer back to it", pointer)
	default:
		// After this run both ends will have been writable.
		if err := os.MkdirAll(filepath.Dir(memo), 0o700); err != nil {
			return r, err
		}
		return r, os.WriteFile(memo, []byte("1\n"+top+"\n"+r.Common+"\n"), 0o600)
	}
	return r, nil
}

// realPath returns "" for a path that does not exist.
func realPath(path string) string {
	if to, err := written.Follow(path); err == nil && to.Info != nil {
		return to.Path
	}
	return ""
}

// commonOf returns the repository of a linked worktree's git folder, or else that folder.
func commonOf(gitDir string) string {
	if parent := filepath.Dir(gitDir); filepath.Base(parent) == "worktrees" && stat(gitDir+"/commondir").exists() {
		return filepath.Dir(parent)
	}
	return gitDir
}

func pointsBack(r Repository) bool {
	if r.GitDir != r.Common {
		return realPath(readPointer(r.GitDir+"/gitdir", "")) == r.Top+"/.git"
	}
	for _, name := range []string{"/config", "/config.worktree"} {
		data, _, _ := readFile(r.GitDir + name) // no config is no evidence
		entries, _ := parseConfig(data)
		for _, e := range entries {
			if e.name() == "core.worktree" && realPath(from(r.GitDir, e.value)) == r.Top {
				return true
			}
		}
	}
	return false
}

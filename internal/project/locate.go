package project

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"syscall"

	"sandboxd/internal/dirs"
	"sandboxd/internal/written"
)

// FileName is the name of a project's policy.
const FileName = "sandboxd.toml"

// Root returns the folder of the project that dir belongs to: the nearest that
// has a sandboxd.toml or is the top of a git checkout, or else dir. Whether
// that file is trusted makes no difference.
func Root(d dirs.Dirs, dir string) (string, error) {
	at, err := locate(d, dir)
	return at.root, err
}

type location struct {
	folder, root string
	file         string // the nearest sandboxd.toml that exists or is trusted, if any
}

// locate looks for the file past the top of a checkout, or an agent could hide
// a policy from a subfolder by putting a .git there.
func locate(d dirs.Dirs, dir string) (at location, err error) {
	if at.folder, err = filepath.EvalSymlinks(dir); err != nil {
		return at, fmt.Errorf("the working folder: %w", err)
	}
	home, _ := filepath.EvalSymlinks(d.Home) // there may be none
	for dir := range upward(at.folder) {
		file := filepath.Join(dir, FileName)
		// A stranger's file in a folder such as /tmp must not stop every start below it.
		info, err := os.Lstat(file)
		found := err == nil && (dir == at.folder || int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()) ||
			exists(trustPath(d, file))
		// A home that is kept in git is not one project.
		if at.root == "" && !written.Within(home, dir) && (found || exists(filepath.Join(dir, ".git"))) {
			at.root = dir
		}
		if found {
			at.file = file
			break
		}
	}
	if at.root == "" {
		at.root = at.folder
	}
	return at, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// upward yields dir and then each folder above it.
func upward(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(dir) && dir != "/" {
			dir = filepath.Dir(dir)
		}
	}
}

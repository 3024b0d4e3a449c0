package project

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"

	"sandboxd/internal/dirs"
	"sandboxd/internal/written"
)

// Root returns the folder of the project that dir belongs to: the nearest with
// a trusted sandboxd.toml, or else the top of its git checkout, or else dir.
func Root(d dirs.Dirs, dir string) (string, error) {
	_, root, err := locate(d, dir)
	return root, err
}

func locate(d dirs.Dirs, dir string) (folder, root string, err error) {
	if folder, err = filepath.EvalSymlinks(dir); err != nil {
		return "", "", fmt.Errorf("the working folder: %w", err)
	}
	home, _ := filepath.EvalSymlinks(d.Home) // there may be none
	for dir := range upward(folder) {
		if written.Within(home, dir) { // a home kept in git is not one project
			break
		}
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return folder, dir, nil
		}
	}
	return folder, folder, nil
}

// upward yields dir and then each folder above it.
func upward(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(dir) && dir != "/" {
			dir = filepath.Dir(dir)
		}
	}
}

// Package written remembers which folders a sandbox has ever been able to
// write, and follows symbolic links without trusting those found there.
package written

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sandboxd/internal/hint"
)

// Record is a folder with one file for each written path, named by its hash,
// so a look-up costs the same however many there are. It caches what it finds
// and is for one goroutine.
type Record struct {
	dir   string
	known map[string]bool
}

// Open does no I/O; dir need not exist.
func Open(dir string) *Record { return &Record{dir: dir, known: map[string]bool{}} }

func (r *Record) entry(path string) string {
	sum := sha256.Sum256([]byte(path))
	return filepath.Join(r.dir, hex.EncodeToString(sum[:16]))
}

// Add records a path that holds no links. Call it before a sandbox can write there.
func (r *Record) Add(path string) error {
	if _, err := os.Lstat(r.entry(path)); err != nil {
		if err := os.MkdirAll(r.dir, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(r.entry(path), []byte(path+"\n"), 0o600); err != nil {
			return err
		}
	}
	r.known[path] = true
	return nil
}

// Holder returns the innermost recorded folder that is or holds path, or "".
func (r *Record) Holder(path string) string {
	for ; path != "/"; path = filepath.Dir(path) {
		recorded, ok := r.known[path]
		if !ok {
			_, err := os.Lstat(r.entry(path))
			recorded = !errors.Is(err, fs.ErrNotExist) // in doubt, it was written
			r.known[path] = recorded
		}
		if recorded {
			return path
		}
	}
	return ""
}

// Exposure returns a recorded folder that holds an absolute path or a link on
// the way to it, or "" if no sandbox can have had a say in what it leads to.
func (r *Record) Exposure(path string) (string, error) {
	to, err := Follow(path)
	if err != nil {
		return "", err
	}
	steps := to.left // a sandbox could turn one of these into a link
	for _, link := range to.Links {
		steps = append(steps, link.Path)
	}
	for _, step := range steps {
		if holder := r.Holder(filepath.Dir(step)); holder != "" {
			return holder, nil
		}
	}
	return r.Holder(to.Path), nil
}

// Link is a symbolic link on the way to a path.
type Link struct {
	Path string // where the link really is
	Text string
	Rest string // what was left to resolve below it
}

// Resolved is a path with its links followed.
type Resolved struct {
	Path  string
	Links []Link
	Info  fs.FileInfo // nil if the path does not exist

	left []string // folders that the path enters, and leaves by ".."
}

// Resolve is Follow, but refuses a link that a sandbox may have written unless
// it leads to somewhere in the folder that this sandbox already had.
func (r *Record) Resolve(path string) (Resolved, error) {
	to, err := Follow(path)
	if err != nil {
		return to, err
	}
	for _, link := range to.Links {
		if holder := r.Holder(filepath.Dir(link.Path)); holder != "" && !Within(to.Path, holder) {
			return Resolved{}, hint.Wrap(
				fmt.Errorf("%s is a symbolic link that leads out of %s, where a sandbox may have made it", link.Path, holder),
				"if you mean %s, name that path itself", to.Path)
		}
	}
	return to, nil
}

// maxLinks is the kernel's own limit.
const maxLinks = 40

// Follow resolves an absolute path as far as it exists, and reports the links on the way.
func Follow(path string) (Resolved, error) {
	to := Resolved{Path: "/"}
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		if name == ".." {
			to.left = append(to.left, to.Path)
		}
		next := filepath.Join(to.Path, name)
		info, err := os.Lstat(next)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			to.Path, to.Info = filepath.Join(next, rest), nil
			return to, nil
		case err != nil:
			return Resolved{}, err
		case info.Mode().Type() != fs.ModeSymlink:
			to.Path, to.Info = next, info
			continue
		case len(to.Links) == maxLinks:
			return Resolved{}, &fs.PathError{Op: "resolve", Path: path, Err: unix.ELOOP}
		}
		text, err := os.Readlink(next)
		if err != nil {
			return Resolved{}, err
		}
		to.Links = append(to.Links, Link{Path: next, Text: text, Rest: rest})
		if rest = text + "/" + rest; filepath.IsAbs(text) {
			to.Path = "/"
		}
	}
	return to, nil
}

// Within reports whether path is dir or lies below it. Both must be clean and absolute.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

package transfer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sandboxd/internal/hint"
	"sandboxd/internal/written"
)

// A Location is a path on this machine, or on the named one.
type Location struct{ Machine, Path string }

// parseLocation reads MACHINE:PATH or PATH. As in scp, a colon after a slash is part of a local name.
func parseLocation(text string) (Location, error) {
	machine, path, remote := strings.Cut(text, ":")
	switch {
	case text == "":
		return Location{}, errors.New("a path is empty")
	case !remote || machine == "" || strings.Contains(machine, "/"):
		return Location{Path: text}, nil
	case strings.HasPrefix(path, "//"), strings.Contains(machine, "@"):
		return Location{}, hint.Wrap(fmt.Errorf("%q is not of the form MACHINE:PATH", text),
			"leave out any scheme and user; a local name with a colon starts with ./")
	}
	return Location{machine, path}, nil
}

func (l Location) String() string {
	if l.Machine == "" {
		return l.Path
	}
	return l.Machine + ":" + l.Path
}

// name is what a source is called in a folder that it is copied into.
func (l Location) name() string {
	if name := filepath.Base(l.Path); validName(name) && (l.Machine == "" || strings.TrimRight(l.Path, "/") != "~") {
		return name
	}
	return "."
}

// resolve follows the links in a path that the user named, except those by which
// a sandbox may be leading us out of its folder. It keeps a trailing slash.
func resolve(record *written.Record, path string, followLast bool) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = dir + "/" + path
	}
	dir, name := filepath.Split(path)
	if name != "" && (followLast || !validName(name)) {
		to, err := record.Resolve(path)
		return to.Path, err
	}
	to, err := record.Resolve(dir)
	return to.Path + "/" + name, err
}

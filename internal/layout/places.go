package layout

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/written"
)

// places are the real paths that must not be shared lightly.
type places struct {
	home       written.Resolved
	ownFolders []string // sandboxd's configuration and state
	own        []string // those, the links on the way to them, and where links in them lead
	hidden     []string // where links among the home's hidden folders lead
}

func findPlaces(d dirs.Dirs) (places, error) {
	var p places
	var err error
	if p.home, err = written.Follow(d.Home); err != nil {
		return p, fmt.Errorf("the home folder: %w", err)
	}
	if p.home.Path == "/" || p.home.Info != nil && !p.home.Info.IsDir() {
		return p, hint.Wrap(fmt.Errorf("HOME is %s, where no private home can be put", p.home.Path), "set HOME to another folder")
	}
	for _, dir := range d.Own() {
		to, err := p.addOwn(dir)
		if err != nil {
			continue // out of the user's reach, and so of the sandbox's
		}
		p.ownFolders = append(p.ownFolders, to)
		if dir != d.Config {
			continue
		}
		// Dotfile managers link single files into place.
		_ = filepath.WalkDir(to, func(path string, e fs.DirEntry, err error) error {
			if err == nil && e.Type() == fs.ModeSymlink {
				_, _ = p.addOwn(path)
			}
			return nil
		})
	}
	entries, _ := os.ReadDir(p.home.Path) // there may be no home
	for _, e := range entries {
		if e.Type() == fs.ModeSymlink && strings.HasPrefix(e.Name(), ".") {
			if to, err := written.Follow(filepath.Join(p.home.Path, e.Name())); err == nil && to.Info != nil && to.Info.IsDir() {
				p.hidden = append(p.hidden, to.Path)
			}
		}
	}
	return p, nil
}

func (p *places) addOwn(path string) (string, error) {
	to, err := written.Follow(path)
	if err != nil {
		return "", err
	}
	p.own = append(p.own, to.Path)
	for _, link := range to.Links {
		p.own = append(p.own, link.Path)
	}
	return to.Path, nil
}

// use is why a path would be shared.
type use int

const (
	asWorkDir  use = iota // writable, though nobody asked for it
	asPrograms            // read-only, though nobody asked for it
	asWrite
	asRead
)

// unfit says why a real path must not be shared for a use, or returns "".
func (p places) unfit(path string, u use) string {
	inside := func(dirs ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return written.Within(path, dir) })
	}
	holds := func(paths ...string) bool {
		return slices.ContainsFunc(paths, func(other string) bool { return written.Within(other, path) })
	}
	asked := u == asWrite || u == asRead
	switch {
	case path == "/":
		return "it is the whole machine"
	case inside("/proc") || path == "/dev" || path == "/etc" || u != asRead && inside("/sys"):
		return "the sandbox has its own"
	case inside(p.ownFolders...):
		return "it is sandboxd's own configuration or state"
	case !asked && holds(p.home.Path):
		return "it is or holds the home folder"
	case (u == asWrite || u == asWorkDir) && (holds(p.own...) || inside(p.own...)):
		return "it holds sandboxd's own configuration or state"
	case asked:
		return ""
	}
	// A program folder may lie in a hidden folder, as ~/.local/bin does, but not be one.
	rest, inHome := strings.CutPrefix(path, p.home.Path+"/")
	if inHome && rest[0] == '.' && (u == asWorkDir || !strings.Contains(rest, "/")) ||
		holds(p.hidden...) || u == asWorkDir && inside(p.hidden...) {
		return "it belongs to the home's hidden folders, which hold keys and settings"
	}
	switch {
	case holds("/tmp", "/var/tmp", "/var/lib", "/run/user", "/dev/shm", "/opt", "/usr/local", "/home", "/mnt", "/media"),
		filepath.Dir(path) == "/run/user":
		return "other programs keep their files and sockets there"
	case u == asWorkDir && !inHome &&
		inside("/etc", "/dev", "/boot", "/run", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix", "/snap") &&
		!inside("/run/media", "/dev/shm", "/usr/src", "/usr/local/src"):
		return "it is a system folder"
	}
	return ""
}

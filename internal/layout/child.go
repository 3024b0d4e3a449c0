package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/written"
	"sandboxd/netns"
)

// ThrowawayHome is the home of the child with this id. No other home has its suffix.
func ThrowawayHome(d dirs.Dirs, id string) string { return filepath.Join(d.Homes(), id+".throwaway") }

// RemoveHome removes a home that no sandbox uses, read-only folders included.
func RemoveHome(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(dir string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() {
			_ = os.Chmod(dir, 0o700) // what is left over is reported below
		}
		return nil
	})
	return os.RemoveAll(path)
}

// Narrow is Plan for a child, with home for its HOME and variables from inside
// its parent. It starts from the mounts that the parent was given, and only
// drops them or makes them read-only, so no path in the request, and nothing
// that has been put at one, can add to them.
func Narrow(parent Layout, home string, inside Environ, req Request) (Layout, error) {
	p := &planner{Request: req, written: written.Open(req.Dirs.Written()), tree: newTree(parent.Mounts)}
	theirs, _ := filepath.EvalSymlinks(parent.Home) // in the state folder, which no sandbox writes
	i := slices.IndexFunc(parent.Mounts, func(m netns.Mount) bool { return m.Kind == netns.Bind && m.Source == theirs })
	if i < 0 {
		return Layout{}, hint.Wrap(errors.New("the parent's home is the host's own, so a child cannot have a throwaway one"), "start the parent without sharing it")
	}
	p.places.home.Path = parent.Mounts[i].Target
	if err := p.mountHome(home); err != nil {
		return Layout{}, err
	}
	for _, m := range p.mounts {
		if m.Kind == netns.Bind && m.Source == theirs { // under another of its names
			m.Source = p.home.Source
		} else if m.Kind == netns.Bind && req.ReadOnly && !p.isHome(m) {
			m.Writable = false
		}
		p.put(m)
	}

	var sockets []string
	for _, writable := range []bool{false, true} { // what stays writable is checked last
		for _, s := range req.Shares {
			if s.Writable != writable {
				continue
			}
			path, err := p.narrowShare(s, parent.Sockets)
			if err != nil {
				return Layout{}, fmt.Errorf("%s: %w", s.Origin, err)
			}
			if s.Socket {
				sockets = append(sockets, path)
			}
		}
	}
	maps.DeleteFunc(p.mounts, func(_ string, m netns.Mount) bool {
		return m.Kind == netns.Bind && slices.Contains(parent.Sockets, m.Source) && !slices.Contains(sockets, m.Source)
	})

	dir := filepath.Clean(req.WorkDir) // which is entered from inside
	if dir != parent.Dir && !p.shows(dir) {
		p.notices = append(p.notices, fmt.Sprintf("%s is the parent's own, so the command starts in %s", dir, parent.Dir))
		dir = parent.Dir
	}
	// The files that these name are read outside the sandbox, so they stay the owner's choice.
	names := func(v string) bool { return slices.Contains(trustVariables(), strings.SplitN(v, "=", 2)[0]) }
	p.Environ = slices.Concat(slices.DeleteFunc(slices.Clone(inside), names),
		slices.DeleteFunc(slices.Clone(req.Environ), func(v string) bool { return !names(v) }))
	return Layout{Mounts: p.list(), Dir: dir, Environ: p.inherited(dir), Notices: p.notices, Home: home, Sockets: sockets, planner: p}, nil
}

// narrowShare returns the real path. Its errors tell nothing of what the parent cannot see.
func (p *planner) narrowShare(s Share, sockets []string) (string, error) {
	to, err := written.Follow(s.Path)
	lacks := func(what string) (string, error) {
		return "", hint.Wrap(fmt.Errorf("a child cannot have %s, which is not %s", s.Path, what),
			"a child has its parent's folders, but for the home and /tmp, and --ro makes any of them read-only")
	}
	switch {
	case s.Socket && (err != nil || !slices.Contains(sockets, to.Path)):
		return lacks("a socket that its parent was given")
	case s.Socket:
		return to.Path, nil
	case !p.shows(s.Path) || err != nil || to.Info == nil || !p.shows(to.Path):
		return lacks("shared with its parent")
	case s.Writable && !p.cover(to.Path).Writable:
		return lacks("left writable")
	case s.Writable:
		return to.Path, nil
	}
	for _, m := range p.list() {
		switch {
		case m.Kind != netns.Bind || !m.Writable || p.isHome(m):
		case written.Within(m.Source, to.Path):
			m.Writable = false
			p.put(m)
		case written.Within(to.Path, m.Source):
			// Init follows no link, so one that is swapped in now fails the start.
			if target := m.Target + strings.TrimPrefix(to.Path, m.Source); p.cover(target).Target == m.Target {
				p.pin(target)
				p.put(netns.Mount{Source: to.Path, Target: target})
			}
		}
	}
	return to.Path, nil
}

package layout

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/written"
	"sandboxd/netns"
)

// tree is a root being planned.
type tree struct {
	mounts map[string]netns.Mount // by target
	home   netns.Mount            // the private home
	shared []string               // the working folder, and what the user named
}

func newTree(system []netns.Mount) tree {
	t := tree{mounts: make(map[string]netns.Mount, len(system))}
	for _, m := range system {
		t.put(m)
	}
	return t
}

func (t *tree) put(m netns.Mount) { t.mounts[m.Target] = m }

func (t *tree) list() []netns.Mount {
	return slices.SortedFunc(maps.Values(t.mounts), func(a, b netns.Mount) int { return strings.Compare(a.Target, b.Target) })
}

// cover returns the deepest entry at or above path. It has no target if that is the root itself.
func (t *tree) cover(path string) netns.Mount {
	for ; path != "/"; path = filepath.Dir(path) {
		if m, ok := t.mounts[path]; ok {
			return m
		}
	}
	return netns.Mount{Kind: netns.Tmpfs}
}

func (t *tree) isHome(m netns.Mount) bool { return m.Kind == netns.Bind && m.Source == t.home.Source }

// shows reports whether the host's path can be seen inside.
func (t *tree) shows(path string) bool {
	m := t.cover(path)
	return m.Kind == netns.Symlink || m.Kind == netns.Mirror || m.Kind == netns.Bind && !t.isHome(m)
}

// bind shows a path at its real place, and makes the links on the way there work too.
func (t *tree) bind(to written.Resolved, m netns.Mount) {
	m.Source, m.Target = to.Path, to.Path
	t.replace(m)
	t.relink(to, m)
}

func (t *tree) relink(to written.Resolved, m netns.Mount) {
	for _, link := range to.Links {
		switch {
		case t.shows(link.Path):
		case t.isHome(t.cover(link.Path)):
			// A link made here would outlast the run, so mount the path again instead.
			if m.Target = filepath.Join(link.Path, link.Rest); !t.shows(m.Target) {
				t.replace(m)
			}
			return
		default:
			t.put(netns.Mount{Kind: netns.Symlink, Target: link.Path, Source: link.Text})
		}
	}
}

// replace adds a bind, and drops the links and files below it, which it brings itself.
func (t *tree) replace(m netns.Mount) {
	maps.DeleteFunc(t.mounts, func(target string, old netns.Mount) bool {
		return (old.Kind == netns.Symlink || old.Kind == netns.File) && written.Within(target, m.Target)
	})
	t.put(m)
}

// pin mounts the writable folders above path on themselves. A mount point
// cannot be renamed, so nothing else can be put at that path.
func (t *tree) pin(path string) {
	above := t.cover(path)
	if above.Kind != netns.Bind || !above.Writable || t.isHome(above) {
		return
	}
	for dir := filepath.Dir(path); len(dir) > len(above.Target); dir = filepath.Dir(dir) {
		t.put(netns.Mount{Source: dir, Target: dir, Writable: true})
	}
}

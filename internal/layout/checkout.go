package layout

import (
	"fmt"
	"slices"

	"sandboxd/internal/dirs"
	"sandboxd/internal/gitguard"
	"sandboxd/internal/written"
	"sandboxd/netns"
)

// Checkout is a worktree, which a sandbox has in place of the working folder.
// It is the one part of sandboxd's state that is ever shared.
type Checkout struct {
	Dir    string // where the command starts
	Mounts []netns.Mount
}

// freeze notes the folders that this sandbox must not change, whatever is shared.
func (p *planner) freeze(work string, repo gitguard.Repository) {
	if p.Checkout == nil && !p.ReadOnly {
		return
	}
	for _, path := range []string{work, p.Project, repo.Top, repo.Common} {
		if path != "" && !written.Within(p.places.home.Path, path) {
			p.frozen = append(p.frozen, path)
		}
	}
}

// mayWrite reports whether a share can be writable, and says so if not.
func (p *planner) mayWrite(s Share, path string) bool {
	if !s.Writable || s.Socket || !slices.ContainsFunc(p.frozen, func(dir string) bool { return written.Within(path, dir) || written.Within(dir, path) }) {
		return s.Writable
	}
	p.notices = append(p.notices, fmt.Sprintf("%s: %s is read-only, since this sandbox must not change your checkout", s.Origin, path))
	return false
}

func (p *planner) addCheckout() error {
	for _, m := range p.Checkout.Mounts {
		if m.Kind == netns.Tmpfs {
			if err := p.written.Add(m.Target); err != nil {
				return dirs.StateError(err)
			}
		}
		m.Writable = m.Writable && !p.ReadOnly
		p.put(m)
	}
	return nil
}

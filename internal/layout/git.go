package layout

import (
	"fmt"
	"path/filepath"

	"sandboxd/internal/dirs"
	"sandboxd/internal/gitguard"
	"sandboxd/internal/printable"
	"sandboxd/internal/written"
)

// findGit finds the working folder's repository, and adds the user's git settings to etc.
func (p *planner) findGit(work string, etc map[string][]byte) (gitguard.Repository, error) {
	repo, err := gitguard.Locate(work, p.Dirs, p.written)
	if err != nil {
		return repo, dirs.StateError(err)
	}
	repo.Lent = p.Checkout != nil
	files, notices := gitguard.User{Home: p.Dirs.Home, Getenv: p.Environ.Get}.Settings(p.WorkDir, repo, p.written)
	p.notices = append(p.notices, notices...)
	for path, data := range files {
		etc[filepath.Base(path)] = data
	}
	return repo, nil
}

// addGit shares the parts of the repository that lie outside the working folder.
func (p *planner) addGit(repo gitguard.Repository, work string) error {
	if repo.Top == "" || repo.Lent || !p.sharedByUser(work) {
		return nil
	}
	if !p.sharedByUser(repo.Top) && p.places.unfit(repo.Top, asWorkDir) != "" {
		return nil // such as a repository that tracks the whole home
	}
	if !p.sharedByUser(repo.Common) {
		if repo.Doubt == "" {
			repo.Doubt = p.places.unfit(repo.Common, asWorkDir)
		}
		if repo.Doubt != "" {
			p.notices = append(p.notices, fmt.Sprintf("git will not work: %s is not shared, because %s. If it is this folder's repository, add --rw %s",
				repo.Common, repo.Doubt, printable.Word(repo.Common)))
			return nil
		}
		if err := p.share(written.Resolved{Path: repo.Common}, p.cover(work).Writable); err != nil {
			return err
		}
	}
	if p.sharedByUser(repo.Top) {
		return nil
	}
	// Without the rest of the checkout, git would take its files for deleted.
	if !p.ReadOnly {
		p.notices = append(p.notices, fmt.Sprintf("the rest of the repository is read-only; to change it too, add --rw %s", printable.Word(repo.Top)))
	}
	return p.share(written.Resolved{Path: repo.Top}, false)
}

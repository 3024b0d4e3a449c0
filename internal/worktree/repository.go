package worktree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/gitguard"
	"sandboxd/internal/hint"
	"sandboxd/internal/written"
	"sandboxd/policy"
)

var errNoRepository = errors.New("is not in a git repository")

// locate returns the repository of a folder, and that folder's real path. A bare one is its own Top.
func (s Store) locate(dir string) (gitguard.Repository, string, error) {
	record := written.Open(s.Dirs.Written())
	work, err := record.Resolve(dir)
	if err != nil {
		return gitguard.Repository{}, "", fmt.Errorf("the working folder: %w", err)
	}
	repo, err := gitguard.Locate(work.Path, s.Dirs, record)
	if err != nil {
		return repo, "", err
	}
	home, _ := filepath.EvalSymlinks(s.Dirs.Home) // there may be none
	if repo.Top != "" && written.Within(home, repo.Top) {
		repo = gitguard.Repository{} // a home that is kept in git is never shared
	}
	if repo.Top == "" && isBare(work.Path) {
		repo = gitguard.Repository{Top: work.Path, GitDir: work.Path, Common: work.Path}
	}
	switch {
	case repo.Top == "":
		return repo, "", hint.Wrap(fmt.Errorf("%s %w", work.Path, errNoRepository), "change to a checkout, or run 'git init' first")
	case repo.Doubt != "" && !written.Within(repo.Common, repo.Top):
		return repo, "", hint.Wrap(fmt.Errorf("%s cannot be taken for this folder's repository, because %s", repo.Common, repo.Doubt),
			"start in that repository's main checkout, with --from")
	}
	return repo, work.Path, nil
}

func isBare(dir string) bool {
	return !slices.ContainsFunc([]string{"HEAD", "objects", "refs"}, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err != nil
	})
}

// alternates lists the folders that a repository borrows objects from. One
// that a sandbox may have named must be among those that the policy shows.
func (s Store) alternates(common string, files policy.Files) ([]string, error) {
	const most = 32
	record := written.Open(s.Dirs.Written())
	shown := func(path string) bool {
		return slices.ContainsFunc(slices.Concat(files.Read, files.Write), func(p policy.Path) bool {
			to, err := record.Resolve(p.Expand(s.Dirs.Home))
			return err == nil && written.Within(path, to.Path)
		})
	}
	found := []string{common + "/objects"}
	for i := 0; i < len(found); i++ {
		list := found[i] + "/info/alternates"
		data, err := readFile(list)
		if err != nil {
			return nil, err
		}
		for line := range strings.SplitSeq(string(data), "\n") {
			if line == "" || line[0] == '#' {
				continue
			}
			if !filepath.IsAbs(line) {
				line = found[i] + "/" + line
			}
			to, err := record.Resolve(line)
			switch {
			case err != nil:
				return nil, err
			case to.Info == nil || slices.Contains(found, to.Path):
			case len(found) > most:
				return nil, hint.Wrap(fmt.Errorf("%s borrows objects from over %d places", common, most), "run 'git repack -a' and remove %s", list)
			case record.Holder(list) != "" && !shown(to.Path):
				return nil, hint.Wrap(fmt.Errorf("the repository borrows objects from %s, and a sandbox may have written that in %s", to.Path, list),
					"if it is right, add --ro %q", to.Path)
			default:
				found = append(found, to.Path)
			}
		}
	}
	return found[1:], nil
}

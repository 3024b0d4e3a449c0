package gitguard

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sandboxd/internal/written"
)

// gitSettings is what config says about other places to look. Every value of a
// key counts, and every include, whatever its condition.
type gitSettings struct {
	hooks, templates, worktrees []string
	included                    []string
	sha256                      bool
}

// checkout visits a folder that is, or may become, the top of a checkout.
func (s *survey) checkout(path string, user gitSettings) {
	top, st := s.resolve(path)
	if !st.isFolder() || !s.first("checkout", top) {
		return
	}
	if s.writable(top) {
		s.toolConfig(top)
	}
	gitDir, st := s.follow(top+"/.git", top+"/.git")
	if st.kind == unix.S_IFREG {
		pointer := gitDir
		s.obeyed = append(s.obeyed, pointer)
		data, _, _ := s.read(pointer) // git cannot follow it either
		if target := pointerIn(data, top, "gitdir: "); target != "" {
			gitDir, st = s.follow(pointer, target)
		}
	}
	if st.isFolder() {
		s.gitDir(gitDir, top, user)
	} else {
		s.obeyed = append(s.obeyed, gitDir)
	}
	// Without a sound .git, git takes the folder itself for a repository.
	if _, head := s.resolve(top + "/HEAD"); head.exists() && (stat(top+"/objects").exists() || stat(top+"/commondir").exists()) {
		s.gitDir(top, "", user)
	}
}

func (s *survey) toolConfig(top string) {
	for name := range strings.FieldsSeq(toolConfig) {
		if path := top + "/" + name; stat(path).exists() && !slices.Contains(s.named, path) {
			s.tools = append(s.tools, path)
			if path, st := s.resolve(path); !s.holdsCheckout(path) {
				s.seal(path, st)
			}
		}
	}
}

func (s *survey) holdsCheckout(dir string) bool {
	return slices.ContainsFunc(s.Checkouts, func(top string) bool { return written.Within(top, dir) })
}

// gitDir visits a real git folder. top is its checkout, or "" if that is unknown.
func (s *survey) gitDir(dir, top string, user gitSettings) {
	if !s.first("git", dir+"\x00"+top) {
		return
	}
	common := s.commonDir(dir)
	own := gitSettings{hooks: slices.Clone(user.hooks)}
	s.config(common+"/config", 0, &own)
	s.config(dir+"/config.worktree", 0, &own)
	s.hooks(common+"/hooks", user.templates)
	for _, path := range own.hooks {
		inMain := []string{expand(path, filepath.Dir(common), s.home)}
		// Hooks run in the checkout, except those of a push that is received.
		for _, base := range []string{top, dir} {
			if base != "" {
				s.hooks(expand(path, base, s.home), inMain)
			}
		}
	}
	for _, path := range own.worktrees {
		if path, st := s.resolve(from(dir, path)); st.isFolder() && s.writable(path) && dir == common {
			s.checkout(path, user)
			s.gitDir(dir, path, user)
		}
	}
	if top != "" {
		s.submodules(dir, top, own.sha256, user)
	}
	if !s.writable(dir) || !s.first("below", dir) {
		return
	}
	s.rebase(dir)
	s.modules(dir+"/modules", user)
	if common != dir {
		s.gitDir(common, "", user)
	} else {
		s.worktrees(dir, user)
	}
}

func (s *survey) commonDir(dir string) string {
	file, st := s.follow(dir+"/commondir", dir+"/commondir")
	if !st.exists() {
		return dir
	}
	data, st, err := s.read(file)
	if missing(err) || err == nil && len(data) == 0 {
		return dir // git is writing or removing it
	}
	common, to := dir, status{}
	if target := pointerIn(data, dir, ""); target != "" {
		common, to = s.resolve(target)
	}
	if !to.isFolder() || common+"/worktrees" != filepath.Dir(dir) {
		link := dir + "/commondir"
		s.flagFile(link, "makes git read config and hooks from another folder", stat(link))
		if !to.isFolder() || s.started && !s.Accepted[digest(link, fmt.Sprint(st.stamp))] {
			return dir
		}
	}
	return common
}

func (s *survey) worktrees(common string, user gitSettings) {
	folder, st := s.resolve(common + "/worktrees")
	if !st.isFolder() {
		return
	}
	for _, name := range s.list(folder) {
		dir, st := s.resolve(folder + "/" + name)
		if !st.isFolder() {
			continue
		}
		top := ""
		if back := readPointer(dir+"/gitdir", ""); back != "" {
			top = filepath.Dir(realPath(back))
		}
		switch {
		case s.writable(top):
			s.checkout(top, user)
		case !s.started && !s.holdsCheckout(dir) && !slices.Contains(s.inUse, dir) || s.Intact[dir] == st.ID:
			// Git inside cannot see its checkout, and would prune it.
			s.seal(dir, st)
			if !stat(dir + "/config.worktree").exists() {
				continue
			}
		}
		s.gitDir(dir, "", user)
	}
}

// modules visits submodules' git folders, whose names may hold slashes.
func (s *survey) modules(path string, user gitSettings) {
	dir, st := s.resolve(path)
	if !st.isFolder() || !s.writable(dir) || !s.first("modules", dir) {
		return
	}
	names := s.list(dir)
	if slices.Contains(names, "HEAD") && (slices.Contains(names, "objects") || slices.Contains(names, "commondir")) {
		s.gitDir(dir, "", user)
		return
	}
	for _, name := range names {
		s.modules(dir+"/"+name, user)
	}
}

// rebase notes the commands that "git rebase --continue" would run.
func (s *survey) rebase(dir string) {
	todo := dir + "/rebase-merge/git-rebase-todo"
	if !stat(todo).exists() {
		return
	}
	data, _, err := readFile(realPath(todo))
	runs := err != nil && !errors.Is(err, fs.ErrNotExist)
	for line := range strings.Lines(string(data)) {
		words := strings.Fields(line)
		runs = runs || len(words) > 0 && listed("exec x", words[0])
	}
	if runs {
		s.todos = append(s.todos, todo)
	}
}

package gitguard

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
)

// config visits a config file and those that it includes.
func (s *survey) config(path string, depth int, into *gitSettings) {
	file, st := s.follow(path, path)
	s.obeyed = append(s.obeyed, file)
	if !st.exists() || file == "/dev/null" || depth > maxIncludeDepth {
		return
	}
	dir, _ := filepath.Split(path)
	if depth > 0 {
		// Its own includes start at the folder in which it was named.
		visit := fmt.Sprint(depth, realPath(dir), file)
		if slices.Contains(into.included, visit) {
			return
		}
		if into.included = append(into.included, visit); len(into.included) > maxConfigs {
			s.fail(fmt.Errorf("includes lead to over %d files, such as %s", maxConfigs, file))
			return
		}
	}
	entries, st, err := s.parsed(file)
	if missing(err) {
		return
	}
	if err != nil {
		s.unread = fmt.Errorf("%s cannot be checked: %w", file, err)
	}
	if err != nil && s.writable(file) {
		s.broken = s.unread
		s.flagFile(file, "cannot be checked, because "+err.Error(), stat(file))
	}
	scope := file
	if filepath.Base(file) == "config.worktree" { // git copies it to each new worktree
		scope = commonOf(filepath.Dir(file))
	}
	for _, e := range entries {
		if !harmless(e) && (e.name() != "core.worktree" || !s.fitsAsCheckout(dir, e.value)) {
			r := risk{path: file, what: "sets " + e.name(), mark: digest(scope, e.name(), e.value), status: st, setting: &e}
			if s.flag(r); s.writable(file) && !s.Accepted[r.mark] {
				continue // it will be gone, and must not lead us to the owner's files
			}
		}
		switch {
		case e.isInclude():
			s.config(expand(e.value, dir, s.home), depth+1, into)
		case e.name() == "core.hookspath":
			into.hooks = append(into.hooks, e.value)
		case e.name() == "core.worktree":
			into.worktrees = append(into.worktrees, e.value)
		case e.name() == "init.templatedir":
			into.templates = append(into.templates, expand(e.value, dir, s.home)+"/hooks")
		case e.name() == "extensions.objectformat":
			into.sha256 = e.value == "sha256"
		}
	}
}

// parsedFile is the last good reading of a config file.
type parsedFile struct {
	data    []byte
	entries []entry
}

func (s *survey) parsed(file string) ([]entry, status, error) {
	data, st, err := s.read(file)
	if last, ok := s.configs[file]; err == nil && (!ok || !bytes.Equal(last.data, data)) {
		var entries []entry
		if entries, err = parseConfig(data); err == nil {
			err = s.remember(file, parsedFile{data, entries})
		}
	}
	if err != nil {
		return nil, st, err
	}
	return s.configs[file].entries, st, nil
}

func (g *Guard) remember(file string, p parsedFile) error {
	const most = 4 * maxFile
	held := g.configBytes + len(p.data) - len(g.configs[file].data)
	if held > most {
		return fmt.Errorf("the repository has over %d MiB of config", most>>20)
	}
	g.configBytes, g.configs[file] = held, p
	return nil
}

// fitsAsCheckout reports whether a core.worktree gives git no new folder to write in.
func (s *survey) fitsAsCheckout(gitDir, value string) bool {
	path, st := s.resolve(from(gitDir, value))
	return path != "/proc" && (!st.exists() || s.writable(path) ||
		realPath(readPointer(path+"/.git", "gitdir: ")) == filepath.Clean(gitDir))
}

package gitguard

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// hooks visits a hooks folder, which git may have filled from the originals.
func (s *survey) hooks(path string, originals []string) {
	dir, st := s.follow(path, path)
	if !s.holdsCheckout(dir) {
		s.obeyed = append(s.obeyed, dir)
	}
	if !st.isFolder() || !s.first("hooks", dir) {
		return
	}
	names := strings.Fields(hookNames)
	if !s.holdsCheckout(dir) {
		s.seal(dir, st)
		names = s.list(dir)
	}
	for _, name := range names {
		if strings.Contains(name, ".") || !listed(hookNames, strings.ToLower(name)) {
			continue
		}
		hook := dir + "/" + name
		file, st := s.resolve(hook)
		s.obeyed = append(s.obeyed, file)
		s.watch(file, true)
		s.seal(file, st)
		s.restive = s.restive || st.linked && s.writable(file)
		if s.started && s.isCopy(file, name, originals) {
			continue
		}
		if file != hook {
			s.flagFile(hook, "is a hook", stat(hook))
			if own := stat(hook); s.writable(hook) && !s.Accepted[digest(hook, fmt.Sprint(own.stamp))] {
				continue // the link goes, and what it leads to stays
			}
		}
		s.flagFile(file, "is a hook", st)
	}
}

// isCopy recognises a hook of the owner's that git has copied to a new repository or worktree.
func (s *survey) isCopy(file, name string, originals []string) bool {
	return slices.ContainsFunc(originals, func(dir string) bool {
		original := realPath(dir + "/" + name)
		want, st, err := readFile(original)
		if err != nil || original == file || s.writable(original) && !s.untouchable(original, st) {
			return false
		}
		got, st, err := readFile(file)
		same := err == nil && (len(got) == 0 || bytes.Equal(got, want)) // git may be about to fill it
		s.restive = s.restive || same && (st.linked || hasWriter(file))
		return same
	})
}

package gitguard

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sandboxd/internal/written"
)

// A ToolScreen is a Screen for editor and agent config. A person may add some,
// but not change what is at the top of the root, where a sandbox could not
// either. An agent may write none, at any depth.
type ToolScreen struct {
	Root  string // "/" for a download, where the nearest checkout takes its place
	Agent bool

	made  map[string]bool // config that was not there when it was first asked about
	read  time.Time
	looks map[string]toolFolder
}

type toolFolder struct {
	top    bool
	linked []string // folded: where the links among its config lead
}

var errToolConfig = errors.New("it is editor or agent config, which is run outside any sandbox")

// Check says why path must not be written, changed or removed, or returns nil.
// whole is for a folder that is moved with all that it holds.
func (s *ToolScreen) Check(path string, whole bool) error {
	if time.Since(s.read) > screenMemory {
		s.looks, s.read = map[string]toolFolder{}, time.Now()
	}
	folded := fold(path)
	for at := path; at != s.Root && at != "/"; at = filepath.Dir(at) {
		f := s.folder(filepath.Dir(at))
		if isToolConfig(filepath.Base(at)) && (s.Agent || !s.isNew(at) && f.top) ||
			slices.ContainsFunc(f.linked, func(to string) bool { return written.Within(folded, to) || whole && written.Within(to, folded) }) {
			return errToolConfig
		}
		if f.top && !s.Agent {
			break
		}
	}
	return nil
}

func isToolConfig(name string) bool {
	name = fold(name)
	return strings.Contains(toolConfig, name) && slices.Contains(strings.Fields(toolConfig), name)
}

func (s *ToolScreen) isNew(path string) bool {
	if !s.made[path] && !stat(path).exists() {
		if s.made == nil || len(s.made) == maxHeads { // forgetting only refuses more
			s.made = map[string]bool{}
		}
		s.made[path] = true
	}
	return s.made[path]
}

func (s *ToolScreen) folder(dir string) toolFolder {
	f, ok := s.looks[dir]
	if ok {
		return f
	}
	served := s.Root != "/"
	if f.top = served && dir == s.Root || (s.Agent || !served) && stat(dir+"/.git").exists(); f.top {
		for name := range strings.FieldsSeq(toolConfig) {
			path := filepath.Join(dir, name)
			if to, _ := written.Follow(path); to.Path != "" && to.Path != path && !written.Within(dir, to.Path) { // as far as it can be followed
				f.linked = append(f.linked, fold(to.Path))
			}
		}
	}
	s.looks[dir] = f
	return f
}

package layout

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sandboxd/internal/written"
	"sandboxd/netns"
)

// addTools shows the user's programs, read-only. Nobody asked for any one of
// these paths, so one that is missing or unsafe is left out in silence.
func (p *planner) addTools() {
	roots := map[string]bool{}
	for _, tool := range toolchains() {
		for _, root := range append(strings.Fields(tool.roots), p.Environ.Get(tool.variable)) {
			if root == "" {
				continue
			}
			if !filepath.IsAbs(root) {
				root = filepath.Join(p.Dirs.Home, root)
			}
			if _, err := os.Stat(root); err == nil && !roots[root] {
				roots[root] = true
				p.showMatches(root, tool.show)
			}
		}
	}

	folders := filepath.SplitList(p.Environ.Get("PATH"))
	for _, variable := range []string{"GOROOT", "JAVA_HOME", "VIRTUAL_ENV"} {
		if root := p.Environ.Get(variable); root != "" {
			folders = append(folders, filepath.Join(root, "bin"))
		}
	}
	whole := make([]bool, len(folders))
	for i, dir := range folders {
		// A toolchain's root holds more than programs, even if it is on PATH.
		if whole[i] = !roots[filepath.Clean(dir)] && p.show(dir); whole[i] {
			p.showRuntime(dir)
		}
	}
	for i, dir := range folders {
		p.showPrograms(dir, whole[i])
	}

	for _, variable := range trustVariables() {
		for _, path := range filepath.SplitList(p.Environ.Get(variable)) {
			p.show(path)
		}
	}
}

// show mounts a path read-only, and reports whether it can now be seen.
func (p *planner) show(path string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	to, err := p.written.Resolve(path)
	if err != nil || to.Info == nil || to.Info.Mode().Type()&^fs.ModeDir != 0 {
		return false
	}
	m := netns.Mount{Source: to.Path, Optional: true}
	switch {
	case p.cover(to.Path).Kind == netns.Mirror && to.Info.Mode()&0o004 == 0: // left out on purpose
		return false
	case p.shows(to.Path):
		m.Writable = p.cover(to.Path).Writable
		p.relink(to, m)
	case to.Info.IsDir() && p.places.unfit(to.Path, asPrograms) != "", p.places.unfit(to.Path, asRead) != "":
		return false
	default:
		p.bind(to, m)
	}
	return true
}

func (p *planner) showMatches(root, patterns string) {
	for pattern := range strings.FieldsSeq(patterns) {
		for _, match := range glob(root, pattern) {
			p.show(filepath.Join(root, match))
		}
	}
}

// glob, unlike filepath.Glob, takes root literally.
func glob(root, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(root), pattern) // our patterns are valid
	return matches
}

// showRuntime shows what the programs in a bin folder need from beside it.
func (p *planner) showRuntime(bin string) {
	prefix := filepath.Dir(filepath.Clean(bin))
	if filepath.Base(bin) != "bin" || prefix == "/" || prefix == p.Dirs.Home || p.shows(prefix) {
		return
	}
	for _, r := range runtimes() {
		if len(glob(prefix, r.marker)) > 0 {
			p.showMatches(prefix, r.show)
		}
	}
}

// showPrograms shows the programs that links in a PATH folder lead to and, if
// the folder itself cannot be shown whole, the programs in it.
func (p *planner) showPrograms(dir string, whole bool) {
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil || !filepath.IsAbs(dir) || written.Within(resolved, "/usr") && !written.Within(resolved, "/usr/local") {
		return // the distribution's links stay in the system's folders
	}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if e.Type() != fs.ModeSymlink {
			if !whole && e.Type().IsRegular() && isProgram(path) {
				p.show(path)
			}
			continue
		}
		if text, err := os.Readlink(path); err != nil || whole && !strings.Contains(text, "/") {
			continue
		}
		to, err := p.written.Resolve(path)
		if err != nil || to.Info == nil || !to.Info.Mode().IsRegular() || !p.shows(to.Path) && !isProgram(to.Path) {
			continue
		}
		if packages, _, ok := strings.Cut(to.Path, "/node_modules/"); ok {
			p.show(packages + "/node_modules")
		}
		p.showRuntime(filepath.Dir(to.Path))
		p.show(path)
	}
}

// isProgram looks inside, since keys are sometimes marked executable too.
func isProgram(path string) bool {
	if info, err := os.Stat(path); err != nil || info.Mode()&0o111 == 0 {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 4)
	_, err = io.ReadFull(f, head)
	return err == nil && (bytes.HasPrefix(head, []byte("#!")) || string(head) == "\x7fELF")
}

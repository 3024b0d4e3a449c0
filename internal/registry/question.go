// Package registry asks the user's own npm, go or apt which registries it
// uses, and turns the answer into a policy that holds no credential.
package registry

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/layout"
	"sandboxd/internal/written"
	"sandboxd/policy"
)

// revision changes when the same question would get another Answer.
const revision = 2

// tool is how to ask one package tool.
type tool struct {
	program  string
	variable func(name string) bool                           // which of the user's variables bear on the answer
	settings func(home string, env layout.Environ) []Settings // the user's files that do
	system   []string                                         // patterns of the machine's files that do
	ask      func(session) (Answer, error)
}

func tools() map[string]tool { return map[string]tool{"npm": npm(), "go": golang(), "apt": apt()} }

// Knows reports whether a preset gets its hosts from a tool.
func Knows(preset string) bool {
	_, ok := tools()[preset]
	return ok
}

// Settings is one of the user's files for a tool.
type Settings struct {
	Path     string
	Data     []byte
	variable string // which tells the tool where it is
}

// IsSettings reports whether a tool reads its settings from path.
func IsSettings(d dirs.Dirs, env layout.Environ, path string) bool {
	for _, t := range tools() {
		if slices.ContainsFunc(t.settings(d.Home, env), func(s Settings) bool { return s.Path == path }) {
			return true
		}
	}
	return false
}

// Question is all that a tool's answer depends on.
type Question struct {
	Program  string
	Settings []Settings
	Digest   string // the same for as long as the answer is

	tool      tool
	dirs      dirs.Dirs
	environ   layout.Environ // the user's, with a safe PATH
	variables []string
}

// Prepare gathers the question for a preset that the package Knows. It passes
// over programs in workDir, and in any folder that a sandbox could write.
func Prepare(preset string, d dirs.Dirs, env layout.Environ, workDir string) (Question, error) {
	q := Question{tool: tools()[preset], dirs: d, environ: slices.Clone(env)}
	record := written.Open(d.Written())
	safe := func(path string) bool {
		holder, err := record.Exposure(path)
		return err == nil && holder == "" && (!written.Within(filepath.Clean(path), workDir) || written.Within(d.Home, workDir))
	}
	folders := slices.DeleteFunc(filepath.SplitList(env.Get("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) || !safe(dir) })
	q.environ.Set("PATH", strings.Join(folders, ":"))
	for _, dir := range folders {
		if path := filepath.Join(dir, q.tool.program); isProgram(path) && safe(path) {
			q.Program = path
			break
		}
	}
	if q.Program == "" {
		return q, hint.Wrap(fmt.Errorf("%s is not on PATH, outside the folders that sandboxes can write", q.tool.program),
			"install it, or leave out the preset and name the registry with --allow")
	}

	sum := sha256.New()
	for _, v := range env {
		if name, _, _ := strings.Cut(v, "="); q.tool.variable(name) {
			q.variables = append(q.variables, v)
		}
	}
	slices.Sort(q.variables)
	fmt.Fprintf(sum, "%d %q", revision, q.variables)
	for _, s := range q.tool.settings(d.Home, q.environ) {
		var err error
		if s.Data, _, err = policy.Read(s.Path); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return q, err
		}
		q.Settings = append(q.Settings, s)
		fmt.Fprintf(sum, "%q %q", s.Path, s.Data)
	}
	files := []string{q.Program}
	for _, pattern := range q.tool.system {
		matches, _ := filepath.Glob(pattern) // our patterns are valid
		files = append(files, matches...)
	}
	for _, path := range files {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintf(sum, "%q %d %d", path, info.Size(), info.ModTime().UnixNano())
		}
	}
	q.Digest = fmt.Sprintf("%x", sum.Sum(nil))
	return q, nil
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

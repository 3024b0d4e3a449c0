package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/written"
)

// Proposal is a new sandboxd.toml.
type Proposal struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

// Init writes a policy for the project that workDir belongs to, from the files
// at its top. It is not trusted, since an agent may have made those files.
func Init(d dirs.Dirs, workDir string) (Proposal, error) {
	root, err := Root(d, workDir)
	if err != nil {
		return Proposal{}, err
	}
	p := Proposal{filepath.Join(root, FileName), propose(root)}
	f, err := os.OpenFile(p.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) // which follows no link
	if errors.Is(err, fs.ErrExist) {
		return p, hint.Wrap(fmt.Errorf("%s exists already", p.Path), "edit it, or remove it first")
	} else if err != nil {
		return p, err
	}
	_, err = f.WriteString(p.Text)
	if err = errors.Join(err, f.Close()); err != nil {
		return p, errors.Join(err, os.Remove(p.Path))
	}
	return p, nil
}

func propose(root string) string {
	var presets strings.Builder
	for _, sign := range []struct{ preset, files string }{
		{"claude", "CLAUDE.md .claude"},
		{"codex", ".codex AGENTS.md"},
		{"gemini", "GEMINI.md .gemini"},
		{"go", "go.mod go.work"},
		{"npm", "package.json"},
		{"pypi", "pyproject.toml requirements.txt setup.py Pipfile"},
		{"crates", "Cargo.toml"},
		{"maven", "pom.xml build.gradle build.gradle.kts settings.gradle settings.gradle.kts"},
	} {
		files := strings.Fields(sign.files)
		if i := slices.IndexFunc(files, func(name string) bool { return exists(filepath.Join(root, name)) }); i >= 0 {
			fmt.Fprintf(&presets, "  %q, # for %s\n", sign.preset, files[i])
		}
	}
	config := gitConfig(root)
	for _, forge := range []string{"github", "gitlab"} {
		host := forge + ".com"
		if slices.ContainsFunc([]string{"//" + host + "/", "@" + host + "/", "@" + host + ":"}, func(url string) bool {
			return strings.Contains(config, url)
		}) {
			fmt.Fprintf(&presets, "  %q, # for a git remote\n", forge)
		}
	}
	return `# What sandboxes in this project may reach. After a change, run: sandboxd policy trust

# 'sandboxd policy presets' lists them, and marks the hosts that accept uploads.
presets = [
` + presets.String() + `]

[network]
allow = [] # such as "docs.example.com"
deny = []

[files]
read = []  # such as "~/datasets"
write = [] # beyond the working folder
`
}

// gitConfig returns the start of a checkout's configuration, without running git there.
func gitConfig(root string) string {
	data, _ := written.ReadStart(filepath.Join(root, ".git", "config"), 1<<20) // there may be none
	return strings.ToLower(string(data))
}

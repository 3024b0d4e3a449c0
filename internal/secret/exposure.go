package secret

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/hint"
	"sandboxd/internal/printable"
	"sandboxd/internal/written"
	"sandboxd/netns"
)

// usualFiles are where a folder tends to have a copy of a key. A project's tree is never walked.
const usualFiles = ".env .env.local .env.development .env.development.local .env.production .env.test .envrc " +
	".npmrc .netrc .pypirc .git-credentials .git/config .mcp.json .claude/settings.json .claude/settings.local.json " +
	".bashrc .zshrc .profile .config/gh/hosts.yml hosts.yml sandboxd.toml"

// CheckFiles refuses mounts that show a secret's own file. It also refuses a
// value in a shared path, or in one of the usual files at the top of one.
func (v *Vault) CheckFiles(home string, mounts []netns.Mount, shared []string) error {
	if len(v.secrets) == 0 {
		return nil
	}
	for _, s := range v.secrets {
		if s.From.File.Text == "" {
			continue
		}
		to, err := written.Follow(s.From.File.Expand(home))
		if err != nil {
			return err
		}
		if slices.ContainsFunc(mounts, func(m netns.Mount) bool { return shows(m, to.Path) }) {
			return hint.Wrap(fmt.Errorf("%s: the sandbox could read %s, the file of the secret %s", s.Origin, printable.Line(to.Path), s.Name),
				"keep it outside the working folder and all that is shared, such as in ~/.config")
		}
	}
	const most = 1 << 20
	for _, top := range shared {
		for _, name := range append(strings.Fields(usualFiles), ".") {
			path := filepath.Join(top, name)
			data, _ := written.ReadStart(path, most) // what we cannot read, the sandbox cannot
			if text := string(data); v.Hide(text) != text {
				name := v.holder(text)
				return hint.Wrap(fmt.Errorf("the sandbox could read the value of the secret %s in %s", name, printable.Line(path)),
					"take it out of that file, or do not share the file; inside, the variable %s has a stand-in", name)
			}
		}
	}
	return nil
}

func shows(m netns.Mount, path string) bool {
	if m.Kind == netns.Mirror {
		return slices.ContainsFunc(m.Entries, func(entry string) bool { return written.Within(path, filepath.Join(m.Target, entry)) })
	}
	return m.Kind == netns.Bind && written.Within(path, m.Source)
}

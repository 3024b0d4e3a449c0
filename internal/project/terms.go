package project

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"sandboxd/internal/dirs"
	"sandboxd/internal/printable"
	"sandboxd/internal/written"
	"sandboxd/policy"
)

// terms lists, sorted, all that a file says and where its paths lead. Comments,
// order and line endings make no difference.
func (doc Document) terms(d dirs.Dirs) ([]string, error) {
	file, err := doc.parse()
	if err != nil {
		return nil, err
	}
	var terms []string
	for _, e := range file.Entries() {
		if e.Origin != "default" && e.Key != "process.env" {
			terms = append(terms, e.Key+" = "+e.Value)
		}
	}
	last := map[string]policy.Variable{}
	for _, v := range file.Process.Env {
		last[v.Name] = v
	}
	for _, v := range last {
		term := "process.env = " + v.Name
		if v.HasValue {
			term += "=" + digest([]byte(v.Value))
		}
		terms = append(terms, term)
	}
	paths := slices.Concat(file.Files.Read, file.Files.Write)
	for _, socket := range file.Files.Sockets {
		if socket.Text != policy.SSHAgent {
			paths = append(paths, socket.Path)
		}
	}
	for _, secret := range file.Secrets {
		if secret.From.File.Text != "" {
			paths = append(paths, secret.From.File)
		}
	}
	for _, p := range paths {
		path := p.Expand(d.Home)
		to, err := written.Follow(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.Origin, err)
		}
		if to.Path != path {
			terms = append(terms, p.Expand("~")+" leads to "+to.Path)
		}
	}
	for i, term := range terms {
		// The backslash is doubled so that no two terms are escaped alike.
		terms[i] = printable.Line(strings.ReplaceAll(term, `\`, `\\`))
	}
	slices.Sort(terms)
	return slices.Compact(terms), nil
}

// settingsTerms stands for a package tool's settings, which hold credentials.
func settingsTerms(data []byte) []string { return []string{"contents = " + digest(data)} }

func digest(secret []byte) string {
	sum := sha256.Sum256(secret)
	return fmt.Sprintf("<hidden, SHA-256 %x>", sum[:16])
}

// changes lists what left a sorted list of terms, and then what joined it.
func changes(old, now []string) []string {
	lines := []string{}
	missing := func(sign string, terms, from []string) {
		for _, term := range terms {
			if _, ok := slices.BinarySearch(from, term); !ok {
				lines = append(lines, sign+term)
			}
		}
	}
	missing("- ", old, now)
	missing("+ ", now, old)
	return lines
}

// difference is changes as the end of an error.
func difference(old, now []string) string {
	const most = 200
	lines := changes(old, now)
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more changes, which are not shown", len(lines)-most))
	}
	if len(lines) == 0 {
		return ""
	}
	return ":\n  " + strings.Join(lines, "\n  ")
}

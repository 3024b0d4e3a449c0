package worktree

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"sandboxd/internal/hint"
	"sandboxd/internal/printable"
)

const heads = "refs/heads/"

func cleanBranch(name string) string { return strings.TrimPrefix(strings.TrimSpace(name), heads) }

// checkBranch applies the rules of git-check-ref-format(1), and a few of our own.
func checkBranch(name string) error {
	const longest = 200
	oddPart := func(part string) bool { return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") }
	if len(name) > longest || name == "HEAD" || name == "@" || strings.HasPrefix(name, "-") || strings.HasSuffix(name, ".") ||
		strings.ContainsAny(name, `~^:?*[\`) || strings.Contains(name, "..") || strings.Contains(name, "@{") ||
		!utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsSpace) || printable.Line(name) != name ||
		slices.ContainsFunc(strings.Split(name, "/"), oddPart) {
		return hint.Wrap(fmt.Errorf("%.80q cannot be the name of a branch", name),
			`use up to %d letters, digits, "-" and "_", with "/" or "." between them`, longest)
	}
	return nil
}

func isHex(text string) bool { return text != "" && strings.Trim(text, "0123456789abcdef") == "" }

func isObjectID(text string) bool { return (len(text) == 40 || len(text) == 64) && isHex(text) }

// parseRefs reads lines of an id and a name, as in packed-refs, into ids by name.
func parseRefs(text string) map[string]string {
	refs := map[string]string{}
	for line := range strings.SplitSeq(text, "\n") {
		if id, name, _ := strings.Cut(line, " "); isObjectID(id) {
			refs[name] = id
		}
	}
	return refs
}

// tip reads a branch of the agent's repository, and returns "" if there is
// none. It is only the agent's word for what that branch holds.
func (t *Tree) tip(branch string) (string, error) {
	git := filepath.Join(t.folder, gitFolder)
	path := filepath.Join(git, heads, branch)
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		loose, err := readFile(path)
		if id := strings.TrimSpace(string(loose)); err != nil || isObjectID(id) {
			return id, err
		} else if id != "" {
			return "", fmt.Errorf("the worktree's branch %s does not name a commit", branch)
		}
	}
	packed, err := readFile(git + "/packed-refs")
	return parseRefs(string(packed))[heads+branch], err
}

// head returns the branch that the agent has checked out, if any, and its commit, if any.
func (t *Tree) head() (branch, id string, err error) {
	data, err := readFile(filepath.Join(t.folder, gitFolder, "HEAD"))
	text := strings.TrimSpace(string(data))
	if err != nil || isObjectID(text) {
		return "", text, err
	}
	branch, ok := strings.CutPrefix(text, "ref: "+heads)
	if !ok || checkBranch(branch) != nil {
		return "", "", fmt.Errorf("the worktree's HEAD names no branch or commit")
	}
	id, err = t.tip(branch)
	return branch, id, err
}

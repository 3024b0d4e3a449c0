package policy

import "strings"

// Worktree is the [worktree] table.
type Worktree struct {
	Enabled  Setting[bool]
	Branch   Setting[string]
	From     Setting[string]
	Carry    Setting[bool]
	Existing Setting[bool]
	Prefix   Setting[string] // of generated branch names
	Setup    Setting[string] // a shell script
	Teardown Setting[string]
}

// Wanted reports whether a sandbox is to work in a worktree. Saying which one is enough,
// even by a flag that an unset variable left empty.
func (w Worktree) Wanted() bool {
	given := func(s Setting[string]) bool { return s.Value != "" || s.Origin.Source != "" && s.Origin.Line == 0 }
	return w.Enabled.Value || given(w.Branch) || given(w.From) || w.Carry.Value || w.Existing.Value
}

func parseRevision(text string) (string, *Error) {
	if len(text) > 1000 || strings.Contains(text, "\x00") {
		return "", problem("give a name, such as fix-login", "%s is not the name of a branch or commit", quote(text))
	}
	return text, nil
}

func parseScript(text string) (string, *Error) {
	const longest = 64 << 10
	if len(text) > longest || strings.Contains(text, "\x00") {
		return "", problem("put the script in a file of the project, and name that", "the script is over 64 KiB or contains a NUL")
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), nil
}

func parsePrefix(text string) (string, *Error) {
	if strings.ContainsFunc(text, func(r rune) bool { return !isNameChar(r) && r != '/' && r != '.' }) {
		return "", problem(`use letters, digits, "-", "_", "." and "/", as in "agents/"`, "%s cannot start the name of a branch", quote(text))
	}
	return text, nil
}

package term

import (
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
)

// footRows is how many rows with text, from the bottom, count as the foot.
const footRows = 12

type place int

const (
	atCursor place = iota // the cursor's row
	inFoot
	inMenu // the foot, unless the cursor is at a prompt: a menu above that is only text
)

// patterns tell a status from a screen. The first that matches wins. Letter case is ignored.
var patterns = [...]struct {
	status Status
	place  place
	regexp string
}{
	// Questions on a line: apt, ssh, git, sudo, aider, npm and the like.
	{Blocked, atCursor, `[\[(]y(es)?/no?(/[^\s]+)?[\])]( ?[\[(]\w+[\])])?[ ?:]*$`},
	{Blocked, atCursor, `\(y\)es/\(n\)o.*:$`},
	{Blocked, atCursor, `(password|passphrase|username|verification code)[^:]*(:.*)?:$`},
	{Blocked, atCursor, `press (enter|return|any key)`},
	{Blocked, atCursor, `(proceed|continue|overwrite|replace|remove|are you sure)[^?]*\?( \(y\))?$`},

	// The menus of coding agents: a marked choice among numbered ones, or its footer.
	{Blocked, inMenu, `^[ │]*[❯›>●] 1\. (yes|allow|trust).*\n(.*\n){0,2}[ │]*2\. `},
	{Blocked, inMenu, `^[ │]*1\. (yes|allow|trust).*\n(.*\n){0,4}[ │]*[❯›>●] [2-9]\. `},
	{Blocked, inMenu, `enter (to )?(confirm|select).*esc (to )?(cancel|exit|(go )?back)`},
	{Blocked, inMenu, `^ *esc to cancel · tab to amend`},
	{Blocked, inMenu, `allow once.*allow always`},

	// They also say how to stop them while they think.
	{Working, inFoot, `\b(esc|ctrl\+c)( again)?( to)? interrupt\b`},
	{Working, inFoot, `\(esc to cancel, \d`},

	// A bare prompt, for programs that wait in a way that the kernel does not show.
	{Idle, atCursor, `^(\S*[$❯›]|(\S*[^#])?#|\w*>{1,3})$`},
}

// compiled is lazy, because every start of the program would pay for it.
var compiled = sync.OnceValue(func() (all [len(patterns)]*regexp.Regexp) {
	for i, p := range patterns {
		all[i] = regexp.MustCompile("(?m)" + p.regexp)
	}
	return all
})

// recognise returns the status that a screen shows, or "".
func recognise(rows []string, cursorRow int) Status {
	texts := places(rows, cursorRow)
	for i, p := range patterns {
		if compiled()[i].MatchString(texts[p.place]) {
			return p.status
		}
	}
	return ""
}

// showsMenu reports whether Enter would choose from a menu.
func showsMenu(rows []string, cursorRow int) bool {
	text := places(rows, cursorRow)[inMenu]
	for i, p := range patterns {
		if p.place == inMenu && compiled()[i].MatchString(text) {
			return true
		}
	}
	return false
}

func places(rows []string, cursorRow int) (texts [inMenu + 1]string) {
	var foot []string
	for _, row := range rows {
		if row != "" {
			foot = append(foot, row)
		}
	}
	texts[atCursor] = strings.ToLower(rows[cursorRow])
	texts[inFoot] = strings.ToLower(strings.Join(foot[max(0, len(foot)-footRows):], "\n"))
	if last, _ := utf8.DecodeLastRuneInString(strings.TrimSpace(rows[cursorRow])); !strings.ContainsRune("$#❯›", last) {
		texts[inMenu] = texts[inFoot]
	}
	return texts
}

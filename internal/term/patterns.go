package term

import (
	"regexp"
	"strings"
	"sync"
)

// footRows is how many rows with text, from the bottom, count as the foot.
const footRows = 12

type place int

const (
	atCursor place = iota // the cursor's row
	inFoot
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
	{Blocked, inFoot, `^[ │]*[❯›>●] 1\. (yes|allow|trust).*\n(.*\n){0,2}[ │]*2\. `},
	{Blocked, inFoot, `^[ │]*1\. (yes|allow|trust).*\n(.*\n){0,4}[ │]*[❯›>●] [2-9]\. `},
	{Blocked, inFoot, `enter to (confirm|select).*esc to (cancel|exit|go back)`},
	{Blocked, inFoot, `allow once.*allow always`},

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
	var foot []string
	for _, row := range rows {
		if row != "" {
			foot = append(foot, row)
		}
	}
	texts := [...]string{
		atCursor: strings.ToLower(rows[cursorRow]),
		inFoot:   strings.ToLower(strings.Join(foot[max(0, len(foot)-footRows):], "\n")),
	}
	for i, p := range patterns {
		if compiled()[i].MatchString(texts[p.place]) {
			return p.status
		}
	}
	return ""
}

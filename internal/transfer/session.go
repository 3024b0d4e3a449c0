package transfer

import (
	"fmt"
	"strings"
)

// A Session says what a caller did, for the log.
type Session struct {
	Read, Wrote []string // the first few paths that it named
	DryRun      bool
	Forced      bool
	Tally
}

const loggedPaths = 5

func notePath(paths *[]string, path string) {
	if len(*paths) < loggedPaths {
		*paths = append(*paths, fmt.Sprintf("%.80q", path))
	} else if len(*paths) == loggedPaths {
		*paths = append(*paths, "and more")
	}
}

func (h hello) session() Session {
	s := Session{DryRun: h.DryRun, Forced: h.Force && h.Receive}
	if h.Receive {
		notePath(&s.Wrote, string(h.Target))
		return s
	}
	for _, src := range h.Sources {
		notePath(&s.Read, string(src.Path))
	}
	return s
}

// String puts the paths last, where a log may cut them short.
func (s Session) String() string {
	var parts []string
	note := func(applies bool, text string) {
		if applies {
			parts = append(parts, text)
		}
	}
	note(s.DryRun, "dry run")
	note(s.Forced, "forced")
	note(s.Tally != Tally{}, s.Tally.String())
	note(len(s.Wrote) > 0, "write "+strings.Join(s.Wrote, " "))
	note(len(s.Read) > 0, "read "+strings.Join(s.Read, " "))
	return strings.Join(parts, "; ")
}

func (t Tally) String() string {
	text := fmt.Sprintf("%d copied", t.Copied)
	if t.Unchanged > 0 {
		text += fmt.Sprintf(", %d unchanged", t.Unchanged)
	}
	if t.Failed > 0 {
		text += fmt.Sprintf(", %d not copied", t.Failed)
	}
	return text
}

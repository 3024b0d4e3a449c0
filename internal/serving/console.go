package serving

import (
	"fmt"
	"slices"
	"strings"

	"sandboxd/internal/hint"
)

// The kinds that only the console can be served.
const (
	Log       Kind = "log"       // the connection log of the whole machine
	Questions Kind = "questions" // those of --mode ask, and their answers
)

// ParseConsole reads lists of what the console may do. "none" adds nothing.
func ParseConsole(lists ...string) ([]Kind, error) {
	all := []Kind{Agents, Log, Questions}
	words := Words(strings.ToLower(strings.Join(lists, " ")))
	for _, word := range words {
		if word != "none" && !slices.Contains(all, Kind(word)) {
			return nil, hint.Wrap(fmt.Errorf("the console cannot be allowed %.40q", word), "choose among agents, log and questions, or say none")
		}
	}
	return slices.DeleteFunc(all, func(k Kind) bool { return !slices.Contains(words, string(k)) }), nil
}

// decideConsole serves it agents as any machine of the workspace is. It has no
// key to be listed by, so beside a list, and for anything more, the owner must name it.
func (s Settings) decideConsole(at Place, kind Kind) (Terms, error) {
	var terms Terms
	if kind == Agents {
		var err error
		if terms, err = (Settings{Serve: s.Serve}).Decide(at, kind, Caller{}); err != nil || !s.OnlyListed {
			return terms, err
		}
	}
	if slices.Contains(s.Console, kind) {
		return terms, nil
	}
	wanted := strings.ReplaceAll(Describe(append(slices.Clone(s.Console), kind)), " ", "")
	return Terms{}, at.Refuse("not-served", "console "+wanted, "the owner of %s has not opened its %s to the console", at.Machine, kind)
}

package agent

import (
	"fmt"
	"strings"

	"sandboxd/internal/gate"
	"sandboxd/policy"
)

// Lesson is the smallest policy that covers what a run in learn mode used.
type Lesson struct {
	rules    []policy.Rule
	complete bool
}

func lessonOf(g *gate.Gate) *Lesson {
	rules, complete := g.Learnt()
	return &Lesson{rules, complete}
}

// TOML returns it as a policy file. Rules in canonical form need no escapes.
func (l Lesson) TOML() string {
	var out strings.Builder
	if !l.complete {
		out.WriteString("# Incomplete: the run used too many hosts to list. 'sandboxd log --summary' has them all.\n")
	}
	out.WriteString("[network]\n")
	for _, kind := range []policy.Kind{policy.Allow, policy.AllowPrivate, policy.AllowVirtual} {
		var list strings.Builder
		for _, r := range l.rules {
			if r.Kind == kind {
				fmt.Fprintf(&list, "\n  %q,", r.String())
			}
		}
		switch key := strings.ReplaceAll(string(kind), "-", "_"); {
		case list.Len() > 0:
			fmt.Fprintf(&out, "%s = [%s\n]\n", key, &list)
		case kind == policy.Allow:
			out.WriteString("allow = []\n")
		}
	}
	return out.String()
}

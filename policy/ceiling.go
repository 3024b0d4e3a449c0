package policy

import (
	"fmt"
	"strings"
)

// Only is the kind of rule that allows nothing, and sets a ceiling on what others
// may. The Only rules of one [Origin.Source] make one ceiling, and a target must be
// under every ceiling. They match as Allow rules do.
const Only Kind = "only"

// ReasonCeiling denies a target that a ceiling does not cover. No rule, answer or mode overrides it.
const ReasonCeiling Reason = "outside-ceiling"

type ceiling struct {
	reason Reason
	source string
	rules  *Policy
}

// compileCeilings keeps the order in which sources first appear.
func compileCeilings(rules []Rule) (ceilings []ceiling) {
	bySource := map[string][]Rule{}
	for _, rule := range rules {
		if source := rule.Origin.Source; rule.Kind == Only {
			if bySource[source] == nil {
				ceilings = append(ceilings, ceiling{reason: ReasonCeiling, source: source})
			}
			rule.Kind = Allow
			bySource[source] = append(bySource[source], rule)
		}
	}
	for i, c := range ceilings {
		ceilings[i].rules = Compile(bySource[c.source])
	}
	return ceilings
}

// capped denies what d allows, or leaves for a question to allow, if it is above a ceiling.
func (p *Policy) capped(d Decision) Decision {
	if !d.Allowed && !d.Uncovered {
		return d
	}
	for _, c := range p.ceilings {
		if !c.rules.Decide(d.Target).Allowed {
			return Decision{Reason: c.reason, Target: d.Target, Ceiling: c.source}
		}
	}
	return d
}

func (d Decision) ceilingMessage() string {
	return fmt.Sprintf("%s is outside the hosts that the %s permits", d.Target, printable(d.Ceiling))
}

// ParseLines reads rules of one kind, a line at a time. Blank lines, and comments
// from a #, are skipped. A failure is an [*Error] that has its line.
func ParseLines(kind Kind, text, source string) (rules []Rule, _ error) {
	number := 0
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		number++
		if line, _, _ = strings.Cut(line, "#"); strings.TrimSpace(line) == "" {
			continue
		}
		more, err := ParseRules(kind, line, Origin{source, number})
		if err != nil {
			return nil, err
		}
		rules = append(rules, more...)
	}
	return rules, nil
}

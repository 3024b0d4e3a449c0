package policy

import (
	"fmt"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// Warning is a rule that loads but may well allow more than was meant.
type Warning struct {
	Rule    Rule
	Message string
}

// String returns the warning with its origin, safe to print.
func (w Warning) String() string {
	return (&Error{Origin: w.Rule.Origin, Cause: w.Message}).Error()
}

// Warnings lists the wildcards that allow a whole public suffix.
func (p *Policy) Warnings() []Warning {
	var warnings []Warning
	for _, rule := range p.rules {
		direct := rule.Kind == Allow || rule.Kind == AllowPrivate
		if direct && rule.Hosts.Wildcard && isPublicSuffix(rule.Hosts.Name) {
			warnings = append(warnings, Warning{rule, fmt.Sprintf(
				"%s allows hosts that anyone can set up, because %s is a public suffix", rule, rule.Hosts.Name)})
		}
	}
	return warnings
}

func isPublicSuffix(name string) bool {
	if name == "" {
		return false
	}
	// Asking about a name below also catches the list's own wildcards. An
	// unlisted last label, such as "internal", is returned too, but not as ICANN's.
	suffix, icann := publicsuffix.PublicSuffix("_." + name)
	return len(suffix) >= len(name) && (icann || strings.Contains(suffix, "."))
}

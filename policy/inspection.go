package policy

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// The reasons for refusing a request. Their values never change.
const (
	ReasonNoHTTPRule    Reason = "no-http-rule"
	ReasonAmbiguousPath Reason = "ambiguous-path"
)

// Inspection says which hosts are inspected, and judges requests to them. It
// never changes. The zero Inspection inspects nothing.
type Inspection struct{ byHosts map[Hosts][]compiledRule }

type compiledRule struct {
	HTTPRule
	text     string
	patterns []urlPath
}

// Inspect indexes HTTP rules. The hosts of the further sites are inspected too,
// and take any request unless a rule covers them.
func Inspect(rules []HTTPRule, further []Site) Inspection {
	in := Inspection{map[Hosts][]compiledRule{}}
	for _, site := range further {
		in.byHosts[site.Hosts] = nil
	}
	for _, rule := range rules {
		compiled := compiledRule{HTTPRule: rule, text: rule.String()}
		for _, text := range rule.Paths {
			if pattern, err := parseURLPath(text); err == nil { // one that is not valid allows nothing
				compiled.patterns = append(compiled.patterns, pattern)
			}
		}
		in.byHosts[rule.Site.Hosts] = append(in.byHosts[rule.Site.Hosts], compiled)
	}
	return in
}

// Hosts lists what is inspected.
func (in Inspection) Hosts() []Hosts { return slices.Collect(maps.Keys(in.byHosts)) }

// Any reports whether anything is inspected.
func (in Inspection) Any() bool { return len(in.byHosts) > 0 }

// Covers reports whether a canonical name is inspected. If so, it is on every port.
func (in Inspection) Covers(name string) bool {
	for range in.forName(name) {
		return true
	}
	return false
}

func (in Inspection) forName(name string) iter.Seq[[]compiledRule] {
	return func(yield func([]compiledRule) bool) {
		for hosts := (Hosts{Name: name}); hosts.Name != ""; hosts.Wildcard = true {
			if rules, ok := in.byHosts[hosts]; ok && !yield(rules) {
				return
			}
			_, hosts.Name, _ = strings.Cut(hosts.Name, ".")
		}
	}
}

// RequestDecision is the answer for one request. The zero value denies.
type RequestDecision struct {
	Allowed bool
	Reason  Reason
	// Path is what was judged, and so what must be sent: the normal form on a
	// host that has rules, and otherwise the path as it was given.
	Path string
	// Rule and Origin are those of the rule that allows it, if the host has rules.
	Rule   string
	Origin Origin
	// Detail says why it is denied, and names the host's rules.
	Detail string
}

// Decide judges a request to a target that is already allowed. path is escaped
// as on the wire, and has no query.
func (in Inspection) Decide(target Target, method, path string) RequestDecision {
	var rules []compiledRule
	for more := range in.forName(target.name) {
		rules = append(rules, more...)
	}
	if rules == nil {
		return RequestDecision{Allowed: true, Reason: ReasonAllowed, Path: path}
	}
	normal, err := parseURLPath(path)
	if err != nil {
		return RequestDecision{Reason: ReasonAmbiguousPath, Path: path, Detail: err.Cause + "; " + listRules(target, rules)}
	}
	for _, rule := range rules {
		if rule.Site.Ports.cover(target.port) && (slices.Contains(rule.Methods, method) || slices.Contains(rule.Methods, anyMethod)) &&
			slices.ContainsFunc(rule.patterns, normal.matches) {
			return RequestDecision{Allowed: true, Reason: ReasonAllowed, Path: normal.text, Rule: rule.text, Origin: rule.Origin}
		}
	}
	return RequestDecision{Reason: ReasonNoHTTPRule, Path: normal.text,
		Detail: fmt.Sprintf("no HTTP rule allows %.32s %.200s; %s", printable(method), normal.text, listRules(target, rules))}
}

func listRules(target Target, rules []compiledRule) string {
	const most = 8
	var listed []string
	for _, rule := range rules[:min(most, len(rules))] {
		listed = append(listed, fmt.Sprintf("%s (%s)", rule.text, rule.Origin))
	}
	if len(rules) > most {
		listed = append(listed, fmt.Sprintf("%d more", len(rules)-most))
	}
	return target.name + " takes only " + strings.Join(listed, " and ")
}

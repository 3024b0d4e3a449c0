package policy

import (
	"strings"
	"time"
)

// Mode is what happens to a connection that no rule covers.
type Mode string

// The modes.
const (
	ModeEnforce Mode = "enforce" // it is denied
	ModeAsk     Mode = "ask"     // it waits for the owner's answer
	ModeLearn   Mode = "learn"   // it is allowed, if its host is public
)

// The reasons that allow without a rule.
const (
	ReasonApproved Reason = "approved-once"
	ReasonLearning Reason = "learn-mode"
)

// Waive allows, for the given reason, a target that d denies only for want of
// a rule. Any other decision is returned as it is, and so is one for an address
// that is not public. The result must pass [Policy.Guard] like any other.
func (p *Policy) Waive(d Decision, reason Reason) Decision {
	name := d.Target.name
	if !d.Uncovered || strings.HasSuffix("."+name, ".localhost") {
		return d
	}
	waived := Decision{Allowed: true, Reason: reason, Target: d.Target, Route: Direct}
	switch {
	case name == "" && !p.Guard(waived, d.Target.addr, false).Allowed:
		return d
	case isInternal(name) && reason == ReasonLearning: // like "*", it covers no virtual host
		return d
	case isInternal(name):
		waived.Route = Virtual
	}
	return waived
}

// Rule returns the rule that covers this target and no other.
func (t Target) Rule(kind Kind) Rule {
	hosts := Hosts{Name: t.name}
	if t.name == "" {
		hosts = onlyAddr(t.addr)
	}
	return Rule{Kind: kind, Hosts: hosts, Ports: Ports{t.port, t.port}}
}

// parseAskTimeout stops short of the time after which Linux gives up a connect.
func parseAskTimeout(text string) (time.Duration, *Error) {
	d, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || d <= 0 || d > 2*time.Minute {
		return 0, problem("give a duration with its unit, up to 2m, such as 30s", "%s is not a time to wait for an answer", quote(text))
	}
	return d, nil
}

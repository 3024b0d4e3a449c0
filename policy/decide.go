package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
)

// Reason is the cause of a decision, for programs. Its values never change.
type Reason string

// The reasons. Of these, only ReasonAllowed allows.
const (
	ReasonAllowed   Reason = "allowed-by-rule"
	ReasonNoRule    Reason = "no-rule"
	ReasonDenied    Reason = "denied-by-rule"
	ReasonMalformed Reason = "malformed-host"
	ReasonNarrowed  Reason = "left-out-by-parent"

	ReasonPrivate   Reason = "private-address"
	ReasonReserved  Reason = "reserved-address"
	ReasonFake      Reason = "fake-address"
	ReasonLoopback  Reason = "loopback-address"
	ReasonOwn       Reason = "own-address"
	ReasonLinkLocal Reason = "link-local-address"
	ReasonMetadata  Reason = "metadata-address"
	ReasonUnusable  Reason = "unusable-address"
)

// Route is the way that an allowed connection goes.
type Route string

// The routes.
const (
	Direct  Route = "direct"  // resolve, guard and dial from this machine
	Virtual Route = "virtual" // hand to the relay; never ask DNS
)

// Decision is the answer for one target. The zero Decision denies.
type Decision struct {
	Allowed bool
	Reason  Reason
	Target  Target
	// Rule is the deciding rule, or nil. It belongs to the Policy: do not change it.
	Rule *Rule
	// Route is set if the target is allowed.
	Route Route
	// Uncovered is set if the target was denied only for want of a rule.
	Uncovered bool
	// Ceiling is the source of the Only rules that denied the target, if any did.
	Ceiling string
	// Addr is the address that the guard judged, if it has.
	Addr netip.Addr

	private *Rule // the allow-private rule that covers the target's name
}

// Decide judges a target by the rules. Before dialling on the Direct route,
// pass the decision to [Policy.Guard] with each address, even if the target
// is itself an address.
func (p *Policy) Decide(target Target) Decision {
	switch {
	case target.addr.IsValid():
		return p.capped(p.decideAddr(target))
	case target.name != "":
		return p.capped(p.decideName(target))
	}
	return Decision{Reason: ReasonMalformed}
}

func (p *Policy) decideName(target Target) Decision {
	var allow, private *Rule
	for index := range p.forName(target.name) {
		if rule := index.deny.find(target.port); rule != nil {
			return Decision{Reason: ReasonDenied, Target: target, Rule: rule}
		}
		allow = cmp.Or(allow, index.allowing(target.port))
		private = cmp.Or(private, index.private.find(target.port))
	}
	internal := isInternal(target.name)
	if allow == nil || internal && allow.Hosts.isAll() {
		return Decision{Reason: ReasonNoRule, Target: target, Uncovered: true}
	}
	route := Direct
	if allow.Kind == AllowVirtual || allow.Kind == Allow && internal {
		route = Virtual
	}
	return Decision{Allowed: true, Reason: ReasonAllowed, Target: target, Rule: allow, Route: route, private: private}
}

func (p *Policy) decideAddr(target Target) Decision {
	d := Decision{Allowed: true, Reason: ReasonAllowed, Target: target, Route: Direct}
	d.Rule = p.allowingAddr(target.addr, target.port, func(*Rule) bool { return true })
	covered := d.Rule != nil
	d = p.Guard(d, target.addr, false)
	if covered || d.Reason == ReasonDenied || d.Reason == ReasonUnusable {
		return d
	}
	return Decision{Reason: ReasonNoRule, Target: target, Uncovered: true}
}

// Message says in one sentence, safe to print, what was decided and why.
func (d Decision) Message() string {
	switch {
	case d.Allowed && d.Rule != nil:
		return fmt.Sprintf("%s is allowed by the %s", d.Target, d.Rule.describe())
	case d.Allowed:
		return fmt.Sprintf("%s is allowed", d.Target)
	case d.Reason == ReasonNoRule:
		return fmt.Sprintf("no rule allows %s", d.Target)
	case d.Reason == ReasonNarrowed:
		return fmt.Sprintf("%s is not among the hosts that this agent's parent gave it", d.Target)
	case d.Reason == ReasonCeiling:
		return d.ceilingMessage()
	case d.Target == Target{}:
		return "the host is not a valid name or address"
	}
	subject := d.Target.String() + " is"
	if d.Target.name != "" && d.Addr.IsValid() {
		subject = fmt.Sprintf("%s resolves to %s, which is", d.Target, d.Addr)
	}
	switch {
	case d.Rule != nil:
		return fmt.Sprintf("%s denied by the %s", subject, d.Rule.describe())
	case d.Reason == ReasonOwn:
		return subject + " one of this machine's own addresses"
	case d.Reason == ReasonFake:
		return subject + " in " + fakeRange + ", the range that a fake-address VPN or proxy on this machine hands out"
	case d.Reason == ReasonMetadata:
		return subject + " a cloud metadata address"
	case d.Reason == ReasonUnusable:
		return subject + " not an address that can be connected to"
	}
	return fmt.Sprintf("%s a %s address", subject, Classify(d.Addr))
}

// Suggestion returns the flag that would allow a denied target, safe to paste
// into a shell. It is "" if no flag would: after a deny rule, for instance.
func (d Decision) Suggestion() string {
	target := d.Target
	onePort := Ports{target.port, target.port}
	byAddr := Rule{Kind: Allow, Hosts: onlyAddr(cmp.Or(d.Addr, target.addr)), Ports: onePort}
	byName := Rule{Kind: AllowPrivate, Hosts: Hosts{Name: target.name}, Ports: onePort}
	if target.port == 80 || target.port == 443 {
		byName.Ports = Ports{}
	}
	switch {
	case d.Allowed, target == Target{}, d.Reason == ReasonDenied, d.Reason == ReasonUnusable, d.Reason == ReasonNarrowed, d.Reason == ReasonCeiling:
		return ""
	case target.name == "", d.Reason == ReasonLinkLocal, d.Reason == ReasonMetadata:
		return byAddr.Flag()
	case d.Reason == ReasonFake:
		return Rule{Kind: Allow, Hosts: Hosts{Prefix: netip.MustParsePrefix(fakeRange)}, Ports: everyPort()}.Flag()
	case d.Reason == ReasonNoRule && !strings.HasSuffix("."+target.name, ".localhost"):
		byName.Kind = Allow
	}
	return byName.Flag()
}

package policy

import "net/netip"

// Guard judges one address for a target that d allows: an address that its
// name resolved to, or the target's own. own says whether addr is one of this
// machine's addresses. Dial addr only if the result allows it. A decision
// that denies is returned as it is.
func (p *Policy) Guard(d Decision, addr netip.Addr, own bool) Decision {
	if !d.Allowed {
		return d
	}
	addr = plain(addr)
	port := d.Target.port
	refuse := func(reason Reason, rule *Rule) Decision {
		return Decision{Reason: reason, Target: d.Target, Rule: rule, Addr: addr}
	}
	if rule := p.denyingAddr(addr, port); rule != nil {
		return refuse(ReasonDenied, rule)
	}
	d.Addr = addr
	at := place{class: Classify(addr), own: own, named: d.Target.name != ""}
	switch {
	case at.class == Unusable:
		return refuse(ReasonUnusable, nil)
	case at.class == Public && !own:
		return d
	case d.private != nil && at.openedByName(d.private):
		d.Rule = d.private
		return d
	}
	rule := p.allowingAddr(addr, port, at.openedByAddr)
	if rule == nil {
		return refuse(at.reason(), nil)
	}
	if !at.named {
		d.Rule = rule
	}
	return d
}

// place is what the guard knows about an address that is not simply public.
type place struct {
	class Class
	own   bool // one of this machine's addresses
	named bool // reached through an allowed name
}

// openedByName reports whether an allow-private rule lets a name lead here.
// Anyone can point a name at 127.0.0.1, so "*" stops short of this machine.
func (at place) openedByName(rule *Rule) bool {
	if rule.Hosts.isAll() {
		return at.class < Loopback && !at.own
	}
	return at.class <= Loopback
}

// openedByAddr reports whether a rule that covers the address is narrow
// enough to have meant it.
func (at place) openedByAddr(rule *Rule) bool {
	prefix := rule.Hosts.Prefix
	switch {
	case rule.Hosts.isAll():
		return rule.Kind == AllowPrivate && !at.named && !at.own && at.class < Fake
	case prefix.IsSingleIP():
		return true
	case at.class == Loopback:
		return prefix.Addr().IsLoopback()
	case at.class == Fake:
		// Each fake address stands for some name, so the range as a whole
		// would be a way to every name that this machine has looked up.
		return at.named && !at.own
	}
	return at.class < Loopback && !at.own
}

func (at place) reason() Reason {
	switch {
	case at.class == Metadata:
		return ReasonMetadata
	case at.class == LinkLocal:
		return ReasonLinkLocal
	case at.class == Loopback:
		return ReasonLoopback
	case at.own:
		return ReasonOwn
	case at.class == Fake:
		return ReasonFake
	case at.class == Reserved:
		return ReasonReserved
	}
	return ReasonPrivate
}

// denyingAddr finds a deny rule for an address or for one that it embeds.
func (p *Policy) denyingAddr(addr netip.Addr, port uint16) *Rule {
	for _, form := range append([]netip.Addr{addr}, embedded(addr)...) {
		for index := range p.forAddr(form) {
			if rule := index.deny.find(port); rule != nil {
				return rule
			}
		}
	}
	return nil
}

// allowingAddr finds the most specific rule for an address that is also fit.
func (p *Policy) allowingAddr(addr netip.Addr, port uint16, fit func(*Rule) bool) *Rule {
	for index := range p.forAddr(addr) {
		if rule := index.allowing(port); rule != nil && fit(rule) {
			return rule
		}
	}
	return nil
}

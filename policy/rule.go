package policy

import (
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
)

// Kind is what a rule does. Its text is the flag's name, without the dashes.
type Kind string

// The kinds of rule.
const (
	Deny         Kind = "deny"          // refuses, whatever else allows
	Allow        Kind = "allow"         // a public host, or a virtual host under .internal
	AllowPrivate Kind = "allow-private" // a name that may resolve to a private address
	AllowVirtual Kind = "allow-virtual" // a virtual host, whatever its name
)

// Rule is one parsed HOST[:PORT]. Get one from [ParseRules].
type Rule struct {
	Kind   Kind
	Hosts  Hosts
	Ports  Ports
	Origin Origin
}

// Hosts is the part of a rule before its port.
type Hosts struct {
	Name     string       // canonical; empty for "*" and for addresses
	Wildcard bool         // the names below Name; with no Name, "*"
	Prefix   netip.Prefix // valid for an address or a range of them
}

// Ports is an inclusive range. The zero value means that none was written:
// 80 and 443 in a rule that allows, and every port in one that denies.
type Ports struct{ First, Last uint16 }

// String returns the rule in canonical form, which parses to the same rule.
func (r Rule) String() string {
	host := r.Hosts.String()
	switch p := r.Ports; {
	case p == Ports{}:
		return host
	case p == everyPort():
		return host + ":*"
	case p.First == p.Last:
		return host + ":" + strconv.Itoa(int(p.First))
	default:
		return fmt.Sprintf("%s:%d-%d", host, p.First, p.Last)
	}
}

// Flag returns the flag that gives this rule, quoted for a shell if need be.
func (r Rule) Flag() string {
	text := r.String()
	if strings.ContainsAny(text, "*[") {
		text = "'" + text + "'"
	}
	return "--" + string(r.Kind) + " " + text
}

// String returns the hosts as a rule spells them, IPv6 in brackets.
func (h Hosts) String() string {
	switch {
	case h.isAll():
		return "*"
	case h.Wildcard:
		return "*." + h.Name
	case !h.Prefix.IsValid():
		return h.Name
	}
	text := h.Prefix.String()
	if h.Prefix.IsSingleIP() {
		text = h.Prefix.Addr().String()
	}
	if h.Prefix.Addr().Is6() {
		return "[" + text + "]"
	}
	return text
}

func (h Hosts) isAll() bool { return h.Wildcard && h.Name == "" }

func onlyAddr(addr netip.Addr) Hosts { return Hosts{Prefix: netip.PrefixFrom(addr, addr.BitLen())} }

func everyPort() Ports { return Ports{1, math.MaxUint16} }

// portRanges returns the ports that the rule covers, defaults applied.
func (r Rule) portRanges() []Ports {
	switch {
	case r.Ports != Ports{}:
		return []Ports{r.Ports}
	case r.Kind == Deny:
		return []Ports{everyPort()}
	default:
		return []Ports{{80, 80}, {443, 443}}
	}
}

// describe names the rule in a sentence.
func (r Rule) describe() string {
	text := "rule " + r.String()
	if r.Origin == (Origin{}) {
		return text
	}
	return text + " (" + r.Origin.String() + ")"
}

package policy

import "strings"

// Site is where a secret or an HTTP rule applies: a name or the names below
// one, on every port unless some are given.
type Site struct {
	Hosts Hosts
	Ports Ports
}

// String returns the site as it is written.
func (s Site) String() string { return Rule{Hosts: s.Hosts, Ports: s.Ports}.String() }

// Covers reports whether a target is at this site.
func (s Site) Covers(t Target) bool { return s.Hosts.covers(t.name) && s.Ports.cover(t.port) }

func (p Ports) cover(port uint16) bool { return p == Ports{} || p.First <= port && port <= p.Last }

func (h Hosts) covers(name string) bool {
	if !h.Wildcard {
		return name == h.Name
	}
	below, ok := strings.CutSuffix(name, h.Name)
	return ok && strings.HasSuffix(below, ".")
}

func parseSites(list string) ([]Site, *Error) {
	rules, err := parseRules(Deny, list, Origin{})
	sites := make([]Site, len(rules))
	for i, rule := range rules {
		switch {
		case rule.Hosts.isAll():
			return nil, problem("name each host, such as api.example.com", "* is every host, and only named hosts can be inspected")
		case rule.Hosts.Name == "":
			return nil, problem("give the name that its certificate is for", "%s is an address, and only names can be inspected", rule.Hosts)
		case rule.Hosts.Wildcard && isPublicSuffix(rule.Hosts.Name):
			return nil, problem("name each host", "%s covers hosts that anyone can set up", rule.Hosts)
		}
		sites[i] = Site{rule.Hosts, rule.Ports}
	}
	return sites, err
}

// Reaches reports whether the policy allows any name and port of a site.
func (p *Policy) Reaches(s Site) bool {
	sample := func(h Hosts) string {
		if h.Wildcard {
			return "_." + h.Name
		}
		return h.Name
	}
	for _, rule := range p.rules {
		name := sample(rule.Hosts)
		if !s.Hosts.covers(name) {
			name = sample(s.Hosts)
		}
		for _, ports := range rule.portRanges() {
			for _, port := range []uint16{ports.First, ports.Last, 443, s.Ports.First} {
				if s.Ports.cover(port) && p.Decide(Target{name: name, port: port}).Allowed {
					return true
				}
			}
		}
	}
	return false
}

package gate

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"sandboxd/policy"
)

// maxLearnt bounds the rules that one run learns. The log has the rest.
const maxLearnt = 10_000

// fakeBits is the size of the range that fake-address VPNs hand out.
const fakeBits = 15

type learnt struct {
	mu       sync.Mutex
	rules    map[policy.Rule]struct{} // each for one host and one port
	overflow bool
}

// learn notes, in learn mode, the rules that a connection would need. d has
// passed the guard, unless it is for a name inside another connection.
func (g *Gate) learn(d policy.Decision) {
	if g.mode != policy.ModeLearn {
		return
	}
	kind := policy.Allow
	if d.Rule != nil && d.Target.Name() != "" {
		kind = d.Rule.Kind
	}
	needed := []policy.Rule{d.Target.Rule(kind)}
	if alone := policy.Compile(needed); d.Addr.IsValid() {
		own, _ := g.own.list() // it has just worked
		if refused := alone.Guard(alone.Decide(d.Target), d.Addr, isOwn(own, d.Addr)); !refused.Allowed {
			// A rule for its address let the name lead there.
			byAddr := d.Target.Rule(policy.Allow)
			byAddr.Hosts = policy.Hosts{Prefix: netip.PrefixFrom(d.Addr, d.Addr.BitLen())}
			if refused.Reason == policy.ReasonFake { // it will be another next time
				byAddr.Hosts.Prefix = netip.PrefixFrom(d.Addr, fakeBits).Masked()
			}
			needed = append(needed, byAddr)
		}
	}
	l := &g.learnt
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, rule := range needed {
		if _, known := l.rules[rule]; !known && len(l.rules) >= maxLearnt {
			l.overflow = true
		} else {
			l.rules[rule] = struct{}{}
		}
	}
}

// Learnt returns the fewest rules that allow the connections made in learn
// mode and no others. complete is false if there were too many to keep.
func (g *Gate) Learnt() (rules []policy.Rule, complete bool) {
	g.learnt.mu.Lock()
	defer g.learnt.mu.Unlock()
	exact := slices.SortedFunc(maps.Keys(g.learnt.rules), func(a, b policy.Rule) int {
		return cmp.Or(cmp.Compare(a.Hosts.Name, b.Hosts.Name), a.Hosts.Prefix.Addr().Compare(b.Hosts.Prefix.Addr()),
			cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Ports.First, b.Ports.First))
	})
	for _, rule := range exact {
		if n := len(rules); n > 0 && rules[n-1].Kind == rule.Kind && rules[n-1].Hosts == rule.Hosts && rules[n-1].Ports.Last+1 == rule.Ports.First {
			rules[n-1].Ports.Last = rule.Ports.Last
		} else {
			rules = append(rules, rule)
		}
	}
	return joinWebPorts(rules), !g.learnt.overflow
}

// joinWebPorts replaces HOST:80 and HOST:443 with HOST, which means just those.
func joinWebPorts(sorted []policy.Rule) (joined []policy.Rule) {
	plain := map[policy.Rule]int{} // where each HOST:80 is, by its form without a port
	for _, rule := range sorted {
		bare := policy.Rule{Kind: rule.Kind, Hosts: rule.Hosts}
		if i, ok := plain[bare]; ok && rule.Ports == (policy.Ports{First: 443, Last: 443}) {
			joined[i] = bare
			continue
		}
		if rule.Ports == (policy.Ports{First: 80, Last: 80}) {
			plain[bare] = len(joined)
		}
		joined = append(joined, rule)
	}
	return joined
}

package policy

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"sort"
	"strings"
)

// Policy is a compiled set of rules. It never changes, so any number of
// goroutines may use it. The zero Policy denies everything.
//
// A look-up costs one map access for each label of a name, or for each prefix
// length in use, however many rules there are.
type Policy struct {
	rules    []Rule
	byHosts  map[Hosts]*portIndex
	lengths4 []int // of the prefixes in use, longest first
	lengths6 []int
	ceilings []ceiling
}

// portIndex holds the rules that share their Hosts.
type portIndex struct{ deny, allow, private, virtual spans }

// spans, once compacted, are in order of both First and Last.
type spans []span

type span struct {
	Ports
	rule *Rule
}

// Compile indexes rules that came from [ParseRules] or [File.Rules].
func Compile(rules []Rule) *Policy {
	p := &Policy{rules: slices.Clone(rules), byHosts: make(map[Hosts]*portIndex, len(rules))}
	for i := range p.rules {
		if p.rules[i].Kind != Only {
			p.add(&p.rules[i])
		}
	}
	p.ceilings = compileCeilings(rules)
	for _, index := range p.byHosts {
		index.deny.compact()
		index.allow.compact()
		index.private.compact()
		index.virtual.compact()
	}
	for _, lengths := range [][]int{p.lengths4, p.lengths6} {
		slices.Sort(lengths)
		slices.Reverse(lengths)
	}
	return p
}

func (p *Policy) add(rule *Rule) {
	index := p.byHosts[rule.Hosts]
	if index == nil {
		index = new(portIndex)
		p.byHosts[rule.Hosts] = index
	}
	list := &index.deny // also for a kind that we do not know
	switch rule.Kind {
	case Allow:
		list = &index.allow
	case AllowPrivate:
		list = &index.private
	case AllowVirtual:
		list = &index.virtual
	}
	for _, ports := range rule.portRanges() {
		*list = append(*list, span{ports, rule})
	}
	if prefix := rule.Hosts.Prefix; prefix.IsValid() {
		if lengths := p.lengths(prefix.Addr()); !slices.Contains(*lengths, prefix.Bits()) {
			*lengths = append(*lengths, prefix.Bits())
		}
	}
}

func (p *Policy) lengths(addr netip.Addr) *[]int {
	if addr.Is4() {
		return &p.lengths4
	}
	return &p.lengths6
}

// compact sorts the spans and drops each that lies within an earlier one.
func (s *spans) compact() {
	slices.SortStableFunc(*s, func(a, b span) int { return cmp.Compare(a.First, b.First) })
	kept := (*s)[:0]
	for _, next := range *s {
		if len(kept) == 0 || next.Last > kept[len(kept)-1].Last {
			kept = append(kept, next)
		}
	}
	*s = kept
}

func (s spans) find(port uint16) *Rule {
	i := sort.Search(len(s), func(i int) bool { return s[i].Last >= port })
	if i < len(s) && s[i].First <= port {
		return s[i].rule
	}
	return nil
}

// allowing returns a rule that allows the port, the most explicit kind first.
func (x *portIndex) allowing(port uint16) *Rule {
	return cmp.Or(x.virtual.find(port), x.private.find(port), x.allow.find(port))
}

// forName yields the rules whose hosts cover a name, most specific first.
func (p *Policy) forName(name string) iter.Seq[*portIndex] {
	return func(yield func(*portIndex) bool) {
		for hosts := (Hosts{Name: name}); ; {
			if index := p.byHosts[hosts]; index != nil && !yield(index) || hosts.isAll() {
				return
			}
			_, hosts.Name, _ = strings.Cut(hosts.Name, ".")
			hosts.Wildcard = true
		}
	}
}

// forAddr yields the rules whose hosts cover an address, most specific first.
func (p *Policy) forAddr(addr netip.Addr) iter.Seq[*portIndex] {
	return func(yield func(*portIndex) bool) {
		for _, bits := range *p.lengths(addr) {
			prefix := netip.PrefixFrom(addr, bits).Masked()
			if index := p.byHosts[Hosts{Prefix: prefix}]; index != nil && !yield(index) {
				return
			}
		}
		if index := p.byHosts[Hosts{Wildcard: true}]; index != nil {
			yield(index)
		}
	}
}

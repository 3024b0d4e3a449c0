package agent

import (
	"context"
	"maps"
	"slices"

	"sandboxd/internal/gate"
	"sandboxd/internal/localapi"
	"sandboxd/policy"
)

// Bounds say where an agent may connect, in a form that another machine can hold
// a sandbox to. The zero Bounds allow nothing.
type Bounds localapi.Bounds

// Narrowing parses the rules.
func (r Bounds) Narrowing() (n policy.Narrowing, err error) {
	parse := func(kind policy.Kind, texts []string) (rules []policy.Rule) {
		for _, text := range texts {
			parsed, bad := policy.ParseRules(kind, text, policy.Origin{Source: "the calling agent's policy"})
			if rules = append(rules, parsed...); bad != nil {
				err = bad
			}
		}
		return rules
	}
	n.Deny, n.Only = parse(policy.Deny, r.Deny), make([][]policy.Rule, max(len(r.Only), 1))
	for i, list := range r.Only {
		n.Only[i] = parse(policy.Allow, list)
	}
	return n, err
}

// Keeps reports whether r has lost nothing since it was old.
func (r Bounds) Keeps(old Bounds) bool {
	holds := func(all, some []string) bool {
		return !slices.ContainsFunc(some, func(rule string) bool {
			_, found := slices.BinarySearch(all, rule)
			return !found
		})
	}
	return holds(old.Deny, r.Deny) && slices.EqualFunc(r.Only, old.Only, holds)
}

const streamBounds stream[nothing, Bounds] = "bounds"

// WatchBounds calls each now, and whenever the agent's rules have been read again.
func (c Client) WatchBounds(ctx context.Context, each func(Bounds) error) error {
	return streamBounds.do(ctx, c, nothing{}, each)
}

func (l *livePolicy) watchBounds(ctx context.Context, _ nothing, send func(Bounds) error) error {
	for {
		l.catchUp()
		reloaded := l.reloaded.Next()
		if err := send(l.bounds()); err != nil {
			return err
		}
		if err := await(ctx, reloaded); err != nil {
			return err
		}
	}
}

func (l *livePolicy) bounds() Bounds {
	l.mu.Lock()
	defer l.mu.Unlock()
	texts := func(rules []policy.Rule, kinds ...policy.Kind) (list []string) {
		for _, rule := range rules {
			if slices.Contains(kinds, rule.Kind) {
				list = append(list, rule.String())
			}
		}
		slices.Sort(list)
		return slices.Compact(list)
	}
	deny := slices.Concat(l.inForce, l.limits.Deny)
	for _, hosts := range l.gate.InspectedHosts() { // elsewhere, nothing would look at its requests
		deny = append(deny, policy.Rule{Kind: policy.Deny, Hosts: hosts})
	}
	r := Bounds{Deny: texts(deny, policy.Deny)}
	for _, rules := range append([][]policy.Rule{l.inForce}, l.limits.Only...) {
		r.Only = append(r.Only, texts(rules, policy.Allow, policy.AllowPrivate))
	}
	ceilings := map[string][]policy.Rule{}
	for _, rule := range l.inForce {
		if rule.Kind == policy.Only {
			ceilings[rule.Origin.Source] = append(ceilings[rule.Origin.Source], rule)
		}
	}
	for _, source := range slices.Sorted(maps.Keys(ceilings)) {
		r.Only = append(r.Only, texts(ceilings[source], policy.Only))
	}
	return r
}

// Denials sums up what the sandbox has been refused so far.
func (s *Supervisor) Denials() (listed []gate.Denial, unlisted int64) {
	return s.sandbox.Gate.Denials()
}

package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/project"
	"sandboxd/internal/written"
	"sandboxd/policy"
)

// Scope is what a stored rule applies to.
type Scope struct {
	Dirs dirs.Dirs
	// Project is a project's root or project.Global. It is not used if Agent is set.
	Project string
	Agent   *Entry
}

func (s Scope) store() (dirs.Dirs, string) {
	if s.Agent != nil {
		return ownStore(s.Agent.folder), ownRules
	}
	return s.Dirs, s.Project
}

func (s Scope) String() string {
	switch {
	case s.Agent != nil:
		return "the sandbox " + s.Agent.Name + ", until it ends"
	case s.Project == project.Global:
		return "every project"
	}
	return "the project " + s.Project
}

func (s Scope) covers(e Entry) bool {
	if s.Agent != nil {
		return e.ID == s.Agent.ID
	}
	return s.Project == project.Global || written.Within(e.Dir, s.Project)
}

// State is how far a change got with one sandbox.
type State string

// The states.
const (
	Applied State = "applied"
	Pending State = "pending" // it is stopped or hung, and takes the change before it carries on
	Failed  State = "failed"
)

// Reach is the effect of a change on one running sandbox.
type Reach struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	State State  `json:"state"`
	Why   string `json:"why,omitempty"` // unless it was applied
	Reloaded
}

// Add stores rules, and puts them in force in the sandboxes that are running.
func (s Scope) Add(ctx context.Context, rules []policy.Rule) ([]Reach, error) {
	if s.Agent != nil && s.Agent.Ancestors != nil && slices.ContainsFunc(rules, func(r policy.Rule) bool { return r.Kind != policy.Deny }) {
		return nil, hint.Wrap(fmt.Errorf("%s is a child, and can have no rule that its parent lacks", s.Agent.Name),
			"allow it for the whole family, with 'sandboxd policy allow --agent %s RULE'", s.Agent.Ancestors[0])
	}
	store, key := s.store()
	if err := project.AddRules(store, key, rules...); err != nil {
		return nil, err
	}
	return s.spread(ctx, samples(rules))
}

// Remove undoes Add. It changes nothing unless every rule is there.
func (s Scope) Remove(ctx context.Context, rules []policy.Rule) ([]Reach, error) {
	store, key := s.store()
	stored, err := project.Stored(store, key)
	if err != nil {
		return nil, err
	}
	there := map[string]bool{}
	for _, r := range stored.Rules() {
		there[r.String()] = true
	}
	for _, r := range rules {
		if !there[r.String()] {
			return nil, hint.Wrap(fmt.Errorf("no rule %s was added for %s", r, s),
				"'sandboxd policy show' says where each rule comes from; one from a flag, a file or a preset is overridden with 'sandboxd policy deny'")
		}
	}
	if err := project.RemoveRules(store, key, rules...); err != nil {
		return nil, err
	}
	return s.Reload(ctx)
}

// Reload makes the sandboxes that are running read their rules again.
func (s Scope) Reload(ctx context.Context) ([]Reach, error) { return s.spread(ctx, nil) }

// Overridden says which of the rules that allow are without effect in the
// project's next run, and why.
func (s Scope) Overridden(rules []policy.Rule) ([]string, error) {
	if s.Agent != nil || s.Project == project.Global {
		return nil, nil
	}
	source, err := project.Read(s.Dirs, s.Project, nil, nil)
	if err != nil {
		return nil, err
	}
	file, err := source.Load()
	if err != nil {
		return nil, err
	}
	return stillDenied(policy.Compile(file.Rules()), samples(rules)), nil
}

// samples gives a HOST:PORT for each of the first rules that allow one host.
func samples(rules []policy.Rule) (targets []string) {
	const most = 100
	for _, r := range rules[:min(most, len(rules))] {
		if port := cmp.Or(r.Ports.First, 443); r.Kind != policy.Deny {
			r.Ports = policy.Ports{First: port, Last: port}
			targets = append(targets, r.String())
		}
	}
	return targets
}

func (s Scope) spread(ctx context.Context, expect []string) ([]Reach, error) {
	live, err := Live(s.Dirs)
	if err != nil {
		return nil, fmt.Errorf("the change is stored, but running sandboxes could not be found: %w", err)
	}
	covered := map[string]bool{}
	for _, e := range live {
		covered[e.ID] = s.covers(e)
	}
	live = slices.DeleteFunc(live, func(e Entry) bool {
		return !covered[e.ID] && !slices.ContainsFunc(e.Ancestors, func(id string) bool { return covered[id] })
	})
	reached := make([]Reach, len(live))
	together(live, func(i int, e Entry) { reached[i] = e.reload(ctx, expect) })
	return slices.DeleteFunc(reached, func(r Reach) bool { return r.State == "" }), ctx.Err()
}

// together calls f for many supervisors at once, so that a hung one delays no other.
func together(entries []Entry, f func(int, Entry)) {
	var group errgroup.Group
	group.SetLimit(256)
	for i, e := range entries {
		group.Go(func() error {
			f(i, e)
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// reload leaves State empty for a sandbox that has ended meanwhile.
func (e Entry) reload(ctx context.Context, expect []string) Reach {
	r := Reach{ID: e.ID, Name: e.Name}
	err := e.restamp()
	if err == nil {
		r.Reloaded, err = callReload.do(ctx, e.Client(), reloadRequest{expect})
	}
	switch {
	case err == nil:
		r.State = Applied
	case errors.Is(err, ErrEnded):
	case errors.Is(err, ErrStopped), errors.Is(err, ErrNoAnswer):
		r.State, r.Why = Pending, err.Error()
	default:
		r.State, r.Why = Failed, err.Error()
	}
	return r
}

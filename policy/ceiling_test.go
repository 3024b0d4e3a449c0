package policy_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sandboxd/policy"
)

func lines(t rapid.TB, kind policy.Kind, source string, texts ...string) []policy.Rule {
	rules, err := policy.ParseLines(kind, strings.Join(texts, "\r\n"), source)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestACeilingPermitsExactlyWhatBothItAndTheRulesAllow(t *testing.T) {
	texts := rapid.SliceOfN(rapid.SampledFrom([]string{
		"*", "*:*", "a.test", "*.a.test", "b.a.test:22", "*.internal", "10.0.0.0/8:*", "10.1.1.1:22", "# a comment", "",
	}), 0, 4)
	targets := rapid.SampledFrom([]string{"a.test:443", "b.a.test:443", "b.a.test:22", "api.internal:80", "10.1.1.1:22", "10.2.2.2:80"})
	rapid.Check(t, func(t *rapid.T) {
		own := slices.Concat(lines(t, policy.Allow, "own", texts.Draw(t, "allow")...), lines(t, policy.AllowPrivate, "own", texts.Draw(t, "private")...))
		target, _ := policy.ParseTarget(targets.Draw(t, "target"))
		all, under := own, true
		for _, source := range []string{"first", "second"} {
			only := texts.Draw(t, source)
			all = slices.Concat(all, lines(t, policy.Only, source, only...))
			if alone := lines(t, policy.Allow, source, only...); len(alone) > 0 && !policy.Compile(alone).Decide(target).Allowed {
				under = false
			}
		}
		capped := policy.Compile(all)
		before, after := policy.Compile(own).Decide(target), capped.Decide(target)
		if after.Allowed != (before.Allowed && under) || after.Allowed && after.Route != before.Route {
			t.Fatalf("%+v became %+v", before, after)
		}
		if !under && capped.Waive(after, policy.ReasonApproved).Allowed {
			t.Fatal("an answer lifted the ceiling")
		}
	})
}

func TestACeilingIsNamedAndSuggestsNoFlag(t *testing.T) {
	target, _ := policy.ParseTarget("b.test:443")
	d := policy.Compile(lines(t, policy.Only, "team's list", "\ufeffa.test # ours")).Decide(target)
	if d.Reason != policy.ReasonCeiling || !strings.Contains(d.Message(), "team's list") || d.Suggestion() != "" {
		t.Errorf("%+v: %s", d, d.Message())
	}
}

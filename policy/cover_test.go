package policy

import "testing"

func TestARuleCoversOnlyWhatAddsNothingToIt(t *testing.T) {
	for _, c := range []struct {
		rule, other string
		covers      bool
	}{
		{"a.example.com", "a.example.com:443", true},
		{"*.example.com:*", "*.a.example.com:1-99", true},
		{"*", "*.example.com", true},
		{"10.0.0.0/8", "10.0.0.0/8:80", true},
		{"a.example.com", "a.example.com:80-443", false},
		{"a.example.com:443", "a.example.com", false},
		{"*.example.com", "example.com", false},
		{"*.example.com", "badexample.com", false},
		{"*.example.com", "*", false},
		{"*", "api.internal", false},
		{"*", "*.internal", false},
		{"*", "10.0.0.1", false},
		{"169.254.0.0/16", "169.254.169.254", false},
	} {
		rules, err := ParseRules(Allow, c.rule+","+c.other, Origin{})
		if err != nil {
			t.Fatal(err)
		}
		if got := rules[0].Covers(rules[1]); got != c.covers {
			t.Errorf("%s covers %s: %v", c.rule, c.other, got)
		}
		if rules[1].Kind = AllowPrivate; rules[0].Covers(rules[1]) {
			t.Errorf("%s covers a rule of another kind", c.rule)
		}
	}
}

package policy

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func flagged(t rapid.TB, words string) File {
	var flags []Flag
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		flags = append(flags, Flag{"--" + name, value})
	}
	file, err := FromFlags("/", flags...)
	if err != nil {
		t.Fatal(err)
	}
	return Merge(file)
}

func TestEveryKeySaysHowItPassesToAChild(t *testing.T) {
	for _, k := range new(File).keys() {
		if heredityOf(k.path) == unknown {
			t.Errorf("add %s to heredityOf; until then a sandbox that has it can have no children", k.path)
		}
	}
}

func TestAKeyOfUnknownHeredityStopsAChild(t *testing.T) {
	with, without, child := flagged(t, "allow=example.com"), Merge(), Merge()
	for i, k := range child.keys() {
		has, lacks := with.keys()[i].field, without.keys()[i].field
		if inherit(k, unknown, lacks, lacks) != nil {
			t.Errorf("%s, which neither has, stopped a child", k.path)
		}
		if k.path == "network.allow" && (inherit(k, unknown, has, lacks) == nil || inherit(k, unknown, lacks, has) == nil) {
			t.Error("a child was made")
		}
	}
}

func TestAChildsSettingsCanOnlyTighten(t *testing.T) {
	for _, c := range []struct {
		parent, asked string
		ok            bool
	}{
		{"mode=learn", "mode=enforce", true}, {"mode=ask", "mode=ask", true}, {"mode=ask", "mode=learn", false},
		{"", "memory=1G", true}, {"memory=1G", "memory=1G", true}, {"memory=1G", "memory=none", false},
		{"memory=1G", "pids=10", false}, {"timeout=1h", "timeout=1m", true}, {"", "timeout=1m", true},
		{"via=http://proxy.example:3128", "via=none", false}, {"via=http://proxy.example:3128", "via-bypass=example.com", false},
		{"grant=agents:a", "grant=agents", false}, {"grant=agents", "grant=AGENTS", true},
	} {
		if _, err := flagged(t, c.parent).Narrow(flagged(t, c.asked)); (err == nil) != c.ok {
			t.Errorf("%q under %q: %v", c.asked, c.parent, err)
		}
	}
}

func TestAChildNeverReachesWhatItsParentCannot(t *testing.T) {
	hosts := []string{"a.example.com", "b.example.com", "x.internal", "10.0.0.1", "8.8.8.8"}
	rule := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"allow=", "allow-private=", "deny="}).Draw(t, "kind") +
			rapid.SampledFrom(append([]string{"*", "*.example.com", "*.internal", "10.0.0.0/8"}, hosts...)).Draw(t, "host") +
			rapid.SampledFrom([]string{"", ":22", ":*"}).Draw(t, "port")
	})
	rapid.Check(t, func(t *rapid.T) {
		rules := flagged(t, strings.Join(rapid.SliceOfN(rule, 0, 5).Draw(t, "parent"), " ")).Rules()
		parent := Compile(rules)
		limits, err := Narrowing{}.Add(parent, ModeLearn, flagged(t, strings.Join(rapid.SliceOfN(rule, 0, 3).Draw(t, "child"), " ")), nil)
		if err != nil {
			t.Fatal(err)
		}
		child := limits.Compile(rules)
		for _, host := range hosts {
			for _, port := range []uint16{22, 443} {
				target, _ := NewTarget(host, port)
				theirs, ours := parent.Decide(target), child.Decide(target)
				if ours.Allowed && (!theirs.Allowed || ours.Route != theirs.Route || ours.private != nil && theirs.private == nil) ||
					child.Waive(ours, ReasonLearning).Allowed && !parent.Waive(theirs, ReasonLearning).Allowed {
					t.Fatalf("%s: the child has %+v, and the parent %+v", target, ours, theirs)
				}
			}
		}
	})
}

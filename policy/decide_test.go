package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func fromFlags(t rapid.TB, line string) File {
	t.Helper()
	var flags []Flag
	for pair := range slices.Chunk(strings.Fields(line), 2) {
		flags = append(flags, Flag{pair[0], strings.Trim(pair[1], "'")})
	}
	file, err := FromFlags("/cwd", flags...)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func compile(t rapid.TB, flags string) *Policy { return Compile(fromFlags(t, flags).Rules()) }

func target(t rapid.TB, text string) Target {
	t.Helper()
	parsed, err := ParseTarget(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestZeroValuesDeny(t *testing.T) {
	all := compile(t, "--allow *:*")
	for _, d := range []Decision{
		new(Policy).Decide(target(t, "a.test:443")),
		new(Policy).Decide(target(t, "8.8.8.8:443")),
		all.Decide(Target{}),
		all.Guard(Decision{}, netip.MustParseAddr("8.8.8.8"), false),
		all.Guard(all.Decide(target(t, "a.test:443")), netip.Addr{}, false),
	} {
		if d.Allowed {
			t.Errorf("allowed: %+v", d)
		}
	}
}

func TestRulesDecideVerdictAndRoute(t *testing.T) {
	for _, c := range []struct{ flags, target, want string }{
		{"--allow a.test", "A.test.:80", "direct a.test"},
		{"--allow a.test", "a.test:22", "no-rule"},
		{"--allow a.test", "b.a.test:443", "no-rule"},
		{"--allow *.a.test", "c.b.a.test:443", "direct *.a.test"},
		{"--allow *.a.test", "a.test:443", "no-rule"},
		{"--allow *.a.test", "ba.test:443", "no-rule"},
		{"--allow a.test:22 --deny *.test", "a.test:22", "denied-by-rule *.test"},
		{"--allow a.test --deny a.test:80", "a.test:443", "direct a.test"},
		{"--allow a.internal --deny *", "a.internal:80", "denied-by-rule *"},
		{"--allow *", "a.test:443", "direct *"},
		{"--allow *", "a.internal:443", "no-rule"},
		{"--allow-private *", "a.internal:443", "no-rule"},
		{"--allow *.internal", "a.internal:443", "virtual *.internal"},
		{"--allow *.internal --allow-private a.internal", "a.internal:443", "direct a.internal"},
		{"--allow a.internal --allow-private a.internal", "a.internal:443", "direct a.internal"},
		{"--allow * --allow-virtual *.test", "a.test:443", "virtual *.test"},
		{"--allow a.test --allow-virtual *.test", "a.test:443", "direct a.test"},
		{"--allow a.test --allow-virtual a.test", "a.test:443", "virtual a.test"},
		{"--allow *", "8.8.8.8:443", "direct *"},
		{"--allow *", "10.0.0.1:443", "private-address"},
		{"--allow-private *", "10.0.0.1:443", "direct *"},
		{"--allow-private *", "127.0.0.1:443", "loopback-address"},
		{"--allow 10.0.0.0/8:22", "[::ffff:10.0.0.1]:22", "direct 10.0.0.0/8:22"},
		{"--allow 10.0.0.0/8:22", "10.0.0.1:23", "no-rule"},
		{"--allow 10.0.0.0/8", "8.8.8.8:443", "no-rule"},
		{"--allow 0.0.0.0/0", "a.test:443", "no-rule"},
		{"--allow 0.0.0.0/0", "127.0.0.1:443", "loopback-address"},
		{"--allow 0.0.0.0", "0.0.0.0:443", "unusable-address"},
		{"--allow 198.18.0.0/15", "198.18.0.9:443", "fake-address"},
		{"--deny 8.0.0.0/8", "8.8.8.8:53", "denied-by-rule 8.0.0.0/8"},
	} {
		d := compile(t, c.flags).Decide(target(t, c.target))
		got := string(d.Reason)
		if d.Allowed {
			got = string(d.Route)
		}
		if d.Rule != nil {
			got += " " + d.Rule.String()
		}
		if got != c.want || d.Uncovered != (c.want == "no-rule") {
			t.Errorf("%s, %s: got %s (uncovered: %t), want %s", c.flags, c.target, got, d.Uncovered, c.want)
		}
	}
}

// covers is the naive matcher, for names outside .internal and public addresses.
func covers(rule Rule, to Target) bool {
	port, hosts := to.Port(), rule.Hosts
	onPort := rule.Ports.First <= port && port <= rule.Ports.Last
	if rule.Ports == (Ports{}) {
		onPort = rule.Kind == Deny || port == 80 || port == 443
	}
	return onPort && (hosts.String() == "*" || hosts.Prefix.Contains(to.Addr()) ||
		hosts.Wildcard && strings.HasSuffix(to.Name(), "."+hosts.Name) ||
		!hosts.Wildcard && hosts.Name != "" && hosts.Name == to.Name())
}

func TestTheIndexAgreesWithANaiveMatcher(t *testing.T) {
	name := rapid.StringMatching(`((a|b|ab)\.){0,3}(a|b)`)
	addr := rapid.StringMatching(`8\.[01]\.0\.[0-3]|2600:[01]::[1-3]`)
	port := rapid.IntRange(76, 84)
	rapid.Check(t, func(t *rapid.T) {
		var flags []string
		for range rapid.IntRange(0, 40).Draw(t, "rules") {
			host, ip := name.Draw(t, "name"), netip.MustParseAddr(addr.Draw(t, "addr"))
			prefix := netip.PrefixFrom(ip, rapid.IntRange(0, ip.BitLen()).Draw(t, "bits")).Masked()
			host = rapid.SampledFrom([]string{host, "*." + host, prefix.String(), "a", "*"}).Draw(t, "host")
			a, b := port.Draw(t, "port"), port.Draw(t, "port")
			ports := []string{fmt.Sprint(":", a), fmt.Sprint(":", min(a, b), "-", max(a, b)), "", ":*"}
			flags = append(flags, rapid.SampledFrom([]string{"--allow", "--allow-private", "--deny"}).Draw(t, "kind"),
				host+rapid.SampledFrom(ports).Draw(t, "ports"))
		}
		rules := fromFlags(t, strings.Join(flags, " ")).Rules()
		p := Compile(rules)
		for range 30 {
			to, _ := NewTarget(rapid.OneOf(name, addr).Draw(t, "target"), uint16(port.Draw(t, "port")))
			covered := slices.ContainsFunc(rules, func(r Rule) bool { return covers(r, to) })
			denied := slices.ContainsFunc(rules, func(r Rule) bool { return r.Kind == Deny && covers(r, to) })
			d := p.Decide(to)
			if d.Allowed != (covered && !denied) || d.Uncovered == covered ||
				covered && (!covers(*d.Rule, to) || denied != (d.Rule.Kind == Deny)) {
				t.Fatalf("%s: %s", flags, d.Message())
			}
		}
	})
}

// manyRules returns a file of names, wildcards and ranges.
func manyRules(count int) []byte {
	text := []byte("[network]\nallow = [\n")
	for i := range count / 4 {
		text = fmt.Appendf(text, "'h%d.example.com',\n'*.w%[1]d.example.com',\n'ports.test:%d',\n'11.%d.%d.0/24',\n",
			i, i+1, i>>8, i&255)
	}
	return append(text, "]\n"...)
}

func TestAHundredThousandRulesLoadWithTheirLines(t *testing.T) {
	file, err := Parse(manyRules(100_000), "p.toml", "/")
	if err != nil {
		t.Fatal(err)
	}
	p := Compile(file.Rules())
	for i, text := range []string{"h24999.example.com:80", "a.w24999.example.com:80", "ports.test:25000", "11.97.167.9:80"} {
		if d := p.Decide(target(t, text)); !d.Allowed || d.Rule.Origin.Line != 99_999+i {
			t.Error(d.Message())
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	text := manyRules(100_000)
	for b.Loop() {
		file, _ := Parse(text, "p.toml", "/")
		Compile(Merge(file).Rules())
	}
}

func BenchmarkDecide(b *testing.B) {
	for _, count := range []int{100, 100_000} {
		file, _ := Parse(manyRules(count), "p.toml", "/")
		p := Compile(file.Rules())
		for _, text := range []string{"a.w7.example.com:443", "11.0.7.9:443"} {
			to := target(b, text)
			b.Run(fmt.Sprint(count, "/", text), func(b *testing.B) {
				for b.Loop() {
					p.Decide(to)
				}
			})
		}
	}
}

package policy

import (
	"errors"
	"strings"
	"testing"
)

// explain returns an error's cause and hint.
func explain(t *testing.T, err error) string {
	t.Helper()
	checkError(t, err)
	e, _ := errors.AsType[*Error](err)
	return e.Error() + " | " + e.Hint()
}

func TestNamesChangeOnlyInCaseAndTrailingDot(t *testing.T) {
	longest := strings.Repeat(strings.Repeat("a", 63)+".", 3) + strings.Repeat("a", 61)
	for name, want := range map[string]string{
		"Example.COM.": "example.com", "_srv.a_b.test": "_srv.a_b.test", "localhost": "localhost",
		"1.example": "1.example", "a.0xg": "a.0xg", "xn--bcher-kva.de": "xn--bcher-kva.de", longest + ".": longest,
	} {
		if got, err := CanonicalName(name); got != want || err != nil {
			t.Errorf("%q: got %q, %v", name, got, err)
		}
	}
	for _, name := range []string{
		"", ".", "a..", ".a", "a..b", "a\x00.b", "a\r", "a\n", "a%2eb", "a@b", `a\.b`, " a", "a:80", "*.a", "-a",
		"127.1", "0x7f.1", "0X7F000001", "2130706433", "1.2.3.4", "1.2.3.4.", "::1", "\u212a.com", "\xff",
		strings.Repeat("a", 64), longest + "a",
	} {
		got, err := CanonicalName(name)
		if err == nil {
			t.Fatalf("%q was taken as %q", name, got)
		}
		checkError(t, err)
	}
}

func TestTargetsAreCanonical(t *testing.T) {
	for host, want := range map[string]string{
		"A.test.": "a.test:1", "::FFFF:10.0.0.1": "10.0.0.1:1", "2001:DB8:0::1": "[2001:db8::1]:1",
		"fe80::1%eth0": "", "[::1]": "", "010.0.0.1": "",
	} {
		if got, err := NewTarget(host, 1); (err == nil) != (want != "") || err == nil && got.String() != want {
			t.Errorf("%q: got %v, %v", host, got, err)
		}
	}
	if _, err := NewTarget("a.test", 0); err == nil {
		t.Error("port 0 was taken")
	}
}

func TestATypedTargetIsOneHostAndOnePort(t *testing.T) {
	if got := target(t, "https://A.test/"); got.String() != "a.test:443" {
		t.Errorf("got %s", got)
	}
	for _, text := range []string{"", "a.test", "a.test:*", "a.test:1-2", "*.a.test:1", "*:1", "10.0.0.0/8:1", "u:secret@a.test:1"} {
		_, err := ParseTarget(text)
		if got := explain(t, err); strings.Contains(got, "secret") {
			t.Errorf("the password is in %q", got)
		}
	}
}

func TestRulesAreReadAsTyped(t *testing.T) {
	for text, want := range map[string]string{
		"Example.com.":             "example.com",
		"example.com/":             "example.com",
		"a.test , *.B.test:*,":     "a.test *.b.test:*",
		"db.test:8000-8099":        "db.test:8000-8099",
		"*,*:22":                   "* *:22",
		"HTTPS://Example.com/":     "example.com:443",
		"http://*.a.test":          "*.a.test:80",
		"postgres://db.test:5432/": "db.test:5432",
		"http://[::1]:3000/":       "[::1]:3000",
		"203.0.113.7/32:22":        "203.0.113.7:22",
		"10.0.0.0/8:5432":          "10.0.0.0/8:5432",
		"2001:db8::1":              "[2001:db8::1]",
		"2001:db8::/32":            "[2001:db8::/32]",
		"2001:db8::/32:443":        "[2001:db8::/32]:443",
		"[2001:db8::]/32:443":      "[2001:db8::/32]:443",
		"[2001:db8::/32]:443":      "[2001:db8::/32]:443",
		"[::ffff:10.0.0.0/104]":    "10.0.0.0/8",
	} {
		origin := Origin{"p.toml", 3}
		rules, err := ParseRules(Deny, text, origin)
		var got []string
		for _, rule := range rules {
			if rule.Kind == Deny && rule.Origin == origin {
				got = append(got, rule.String())
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestABadRuleNamesItsCauseAndFix(t *testing.T) {
	for text, want := range map[string]string{
		" , ":                         "empty",
		"https://a.test/org/repo":     `path "/org/repo" | write a.test:443 if`,
		"a.test/org":                  `path "/org" | write a.test if`,
		"https://a.test?token=secret": "path",
		"https://u:secret@a.test":     "user name or password",
		"ftp://a.test":                "write a.test:PORT",
		"*example.com":                "write *.example.com",
		".example.com":                "write *.example.com",
		"example.*":                   "not the whole first label",
		"a.*.test":                    "not the whole first label",
		"192.168.*.*":                 "192.168.0.0/16",
		"*.10.0.0.1":                  "wildcard before an address",
		"a.test:0":                    "1 to 65535",
		"a.test:65536":                "1 to 65535",
		"a.test:9-1":                  "1 to 65535",
		"a.test:":                     "1 to 65535",
		"a.test:80,443":               "give each port a rule",
		":80":                         "has no host",
		"a.test b.test":               "commas",
		"2001:db8::1:443":             "write [2001:db8::1]:443 for that port, or [2001:db8::1:443]",
		"::1:65000":                   "write [::1]:65000",
		"[a.test]:1":                  "brackets",
		"[::1":                        "brackets",
		"[fe80::1%eth0]":              "zone",
		"10.0.0.1/8":                  "write 10.0.0.0/8 for the range, or 10.0.0.1",
		"10.0.0.0/33":                 "not a range",
		"127.1":                       "four numbers",
		"*.Bücher.de":                 "*.xn--bcher-kva.de",
		"a\x1b[2J.test":               `'\x1b'`,
		strings.Repeat("a", 2000):     "longer than",
	} {
		_, err := ParseRules(Allow, text, Origin{Source: "--allow"})
		got := explain(t, err)
		if !strings.HasPrefix(got, "--allow: ") || !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%q: got %q, want %q in it", text, got, want)
		}
	}
}

func TestOnlyNamesCanBeVirtual(t *testing.T) {
	for _, text := range []string{"*", "10.0.0.1"} {
		if _, err := ParseRules(AllowVirtual, text, Origin{}); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestAWildcardOverAPublicSuffixWarns(t *testing.T) {
	for flags, want := range map[string]int{
		"--allow *.com,*.github.io,*.co.uk,*.ck --allow-private *.org":       5,
		"--allow *.example.com,*.me.github.io,*.internal,*.test,*,github.io": 0,
		"--deny *.com": 0,
	} {
		if got := compile(t, flags).Warnings(); len(got) != want {
			t.Errorf("%s: got %v", flags, got)
		}
	}
}

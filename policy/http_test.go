package policy_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	"sandboxd/policy"
)

func httpRules(t testing.TB, rule string) func(method, path string) policy.RequestDecision {
	t.Helper()
	file, err := policy.FromFlags("/", policy.Flag{Name: "--http", Value: rule})
	if err != nil {
		t.Fatal(err)
	}
	in := policy.Inspect(file.HTTP, nil)
	at, _ := policy.NewTarget("a.example.com", 443)
	return func(method, path string) policy.RequestDecision { return in.Decide(at, method, path) }
}

func TestPatternsMatchHoweverAServerReadsThePath(t *testing.T) {
	for _, c := range []struct{ pattern, allowed, denied string }{
		{"/a/**", "/a /a/ /a/b/c /a/b%2Fc /a/b;v=1 /a/100%25 /a/caf%C3%A9 /a/... //a", "/ /ab /A/b /a%2Fb /a;x/b /a/%c0%ae /a/..%20/b /a/%2e%2e%2fb /a/% /a/%5c /a/..%3f"},
		{"/a/*", "/a/b /a/b;c", "/a /a/ /a/b/c /a/b%2Fc /a/;b"},
		{"/a/*.png", "/a/b.png /a/b.c.png", "/a/b.txt /a/key;.png /a/key%3F.png /a/key%23.png"},
		{"/**/refs", "/refs /a/b/refs", "/a/refs/b /admin%3F/refs"},
		{"/p/acme%2Fapp/**", "/p/acme%2fapp/x", "/p/acme/app/x /p/acme%2Fother"},
		{"/@acme%2F*", "/%40acme%2fpad", "/@acme%2F..%2Fother"},
	} {
		decide := httpRules(t, "GET *.example.com"+c.pattern)
		for want, paths := range map[bool]string{true: c.allowed, false: c.denied} {
			for p := range strings.FieldsSeq(paths) {
				if d := decide("GET", p); d.Allowed != want {
					t.Errorf("%s against %s: %+v", p, c.pattern, d)
				}
			}
		}
	}
}

func TestHTTPRuleWithAPortLeavesNoOtherPortOpen(t *testing.T) {
	if d := httpRules(t, "* a.example.com:8443")("GET", "/"); d.Allowed {
		t.Errorf("got %+v", d)
	}
}

func FuzzAllowedPathIsNormalAndStaysInside(f *testing.F) {
	for _, seed := range []string{"/a/b", "/a/../a/%2e/b%2Fc", "/a/%252e%252e", "/a/..;/b", "//a//é", "/a/%%32e"} {
		f.Add(seed)
	}
	decide := httpRules(f, "GET a.example.com/a/**")
	lenient := strings.NewReplacer("%2F", "/", "%5C", "/", "%2E", ".", "%252e", ".", "%252E", ".")
	f.Fuzz(func(t *testing.T, raw string) {
		d := decide("GET", raw)
		if !d.Allowed {
			return
		}
		if again := decide("GET", d.Path); !again.Allowed || again.Path != d.Path {
			t.Errorf("%q became %q, and then %+v", raw, d.Path, again)
		}
		if read := path.Clean(lenient.Replace(d.Path)); !strings.HasPrefix(read+"/", "/a/") {
			t.Errorf("%q is sent as %q, which can be read as %q", raw, d.Path, read)
		}
	})
}

func TestTablesOfSecretsAndHTTPRulesLoadAsTheyAreShown(t *testing.T) {
	file, err := policy.Parse([]byte(`http = [{Hosts = ["A.example.com", "https://b.example.com/"], method = "get"}]
		[[secret]]
		name = "T"
		host = "a.example.com"
		command = ["gh", "auth token"]
		[network]
		allow = ["a.example.com"]`), "p.toml", "/")
	if err != nil {
		t.Fatal(err)
	}
	shown, err := policy.Parse([]byte(file.TOML()), "p.toml", "/")
	if err != nil {
		t.Fatal(err)
	}
	want := []string{`T=a.example.com; command = ["gh", "auth token"]`, "GET a.example.com/**", "GET b.example.com:443/**"}
	for _, f := range []policy.File{file, shown} {
		var got []string
		for _, e := range f.Entries() {
			if e.Key == "secret" || e.Key == "http" {
				got = append(got, e.Value)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	}
}

func TestBadTablesNameTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"[http]":                                               "p:1: http is a list of tables",
		"[[http]]\nhost='a.b'\n[network]":                      "p:1: the HTTP rule has neither",
		"[[http]]\nmethods=[]":                                 "p:2: http.methods is empty",
		"[[http]]\npaths=['a']\nhost='a.b'":                    `p:2: "a": the path does not start`,
		"[[http]]\npaths=['/a/../b']":                          "dot segment",
		"[[http]]\npaths=['/a**']":                             "not a whole segment",
		"[[http]]\nhost='a.b/c'":                               "followed by a path",
		"[[http]]\nhost='*.com'":                               "anyone can set up",
		"[[secret]]\nname='A'\nname='B'":                       "p:3: secret.name is already on line 2",
		"[[secret]]\nname='A'\nhosts='a.b'\nenv='B'\nfile='c'": "both env and file",
		"[[secret]]\nname='A'\nhosts='a.b'\ncommand='gh auth'": "p:4: secret.command must be a list",
	} {
		if _, err := policy.Parse([]byte(text), "p", "/"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

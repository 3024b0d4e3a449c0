package policy

import (
	"bufio"
	"bytes"
	"errors"
	"net/http"
	"slices"
	"testing"
)

// FuzzSniffer also holds the sniffer against net/http: a request that it reads
// must be malformed to us, or have its host among our names.
func FuzzSniffer(f *testing.F) {
	for _, c := range openings() {
		f.Add([]byte(c.input), []byte{1, 4, 0, 9})
	}
	f.Fuzz(func(t *testing.T, input, sizes []byte) {
		checkSplit(t, input, sizes)
		request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(input)))
		finding := sniffInChunks(input, nil)
		if err != nil || request.Host == "" || request.Method == "PRI" || finding.Outcome == SniffMalformed {
			return
		}
		host, _, _ := splitAuthority(request.Host)
		want, _ := parseHost(host)
		if !slices.ContainsFunc(finding.Targets, func(got Target) bool { return got.Host() == want.Host() }) {
			t.Fatalf("net/http reads the host %q, and we found: %s", request.Host, summary(finding))
		}
	})
}

func checkError(t *testing.T, err error) {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Hint() == "" || printable(e.Error()+e.Hint()) != e.Error()+e.Hint() {
		t.Fatalf("not a printable error with a hint: %#v", err)
	}
}

func FuzzRules(f *testing.F) {
	for _, seed := range []string{
		"example.com", "*.a.b:1-9,*:*", "10.0.0.0/8:22", "[::ffff:1.2.3.0/120]", "https://A.b./", "bücher.de", "::1:80",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := ParseRules(Allow, text, Origin{})
		if err != nil {
			checkError(t, err)
		}
		for _, rule := range rules {
			if again, err := ParseRules(Allow, rule.String(), Origin{}); err != nil || again[0] != rule {
				t.Fatalf("%s reads back as %v, %v", rule, again, err)
			}
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("network = {allow = ['a'], pool = \"10.0.0.0/8\"}\nprocess.env = [[1]]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(data, "p.toml", "/base")
		if err != nil {
			checkError(t, err)
			return
		}
		again, err := Parse([]byte(file.TOML()), "p.toml", "/elsewhere")
		if err != nil || !slices.Equal(values(again), values(file)) {
			t.Fatalf("%s reads back as %v, %v", file.TOML(), values(again), err)
		}
	})
}

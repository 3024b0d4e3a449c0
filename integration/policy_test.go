package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"sandboxd/integration/lab"
)

// policyFile writes a policy where no sandbox can change it.
func (h *host) policyFile(text string) string {
	h.t.Helper()
	return h.write(h.root+"/rules.toml", text)
}

func TestPolicyCheckPrintsTheDecidingRule(t *testing.T) {
	h := newHost(t)
	file := h.policyFile("[network]\nallow = [\"*.example.com\", \"https://Example.org/\"]\ndeny = [\"bad.example.com\"]\n")
	for _, c := range []struct {
		target string
		status int
		rule   string
	}{
		{api + ":443", 0, "*.example.com"},
		{"example.org:443", 0, "example.org:443"},
		{"db.example.net:5432", 0, "db.example.net:5432"},
		{"bad.example.com:443", 1, "bad.example.com"},
		{"example.org:80", 1, "--allow example.org"},
		{"example.com:443", 1, "--allow example.com"},
	} {
		r := h.sandboxd("policy", "check", "--policy", file, "--allow", "db.example.net:5432", c.target).exits(c.status)
		wantContains(t, r.stdout+r.stderr, c.rule)
	}
	h.sandboxd("policy", "check").exits(2)
	wantEqual(t, "queries", len(h.DNS.Queries()), 0)
}

func TestPolicyShowJoinsTheFileAndTheFlags(t *testing.T) {
	h := newHost(t)
	file := h.policyFile("[network]\nallow = [\"Docs.Example.com\"]\ndeny = [\"bad.example.com\"]\n[files]\nread = [\"~/other-project\"]\n")
	args := []string{"policy", "show", "--policy", file, "--allow-private", "db.example.com:5432"}
	want := []string{"docs.example.com", "bad.example.com", "db.example.com:5432", "other-project"}
	wantContains(t, h.sandboxd(args...).ok().stdout, want...)

	var line struct {
		OK   bool
		Data json.RawMessage
	}
	check(t, json.Unmarshal([]byte(h.sandboxd(append(args, "--json")...).ok().stdout), &line))
	wantEqual(t, "ok", line.OK, true)
	wantContains(t, string(line.Data), want...)
}

func TestPolicyFileAsEditorsSaveItIsEnforced(t *testing.T) {
	eachWay(t, []way{socks}, func(_ *testing.T, h *host) {
		server := h.site(80, echo)
		s := h.sandbox("--policy", h.policyFile("\ufeff[network]\r\n\r\nallow_private = [\"*.Example.COM\"]\r\ndeny = [\""+other+"\"]\r\n"))
		s.cannotReach(other, 80)
		s.reaches(api, 80)
		server.wantAccepts(1)
	})
}

func TestBadPolicyStopsTheStartNamingFileLineAndFix(t *testing.T) {
	h := newHost(t)
	for _, c := range []struct{ text, cause, fix string }{
		{"[network]\nallow = [\n  \"example.com:44e\",\n]\n", "44e", "port"},
		{"[network]\nallow = [\"a.example.com\",\n  \"*example.com\"]\n", "*example.com", "*.example.com"},
		{"[network]\n\nalow = [\"example.com\"]\n", "alow", "allow"},
		{"# rules\n\n[networks]\n", "networks", "network"},
		{"[network]\n\ndeny = \"example.com\"\n", "deny", "["},
		{"[network]\n\ndata_path = \"fast\"\n", "fast", "shortcut"},
		{"[network]\n\npool = \"127.0.0.0/8\"\n", "127.0.0.0/8", "198.18.0.0/15"},
		{"[files]\n\nread = [\"~/no-such-folder\"]\n", "no-such-folder", ""},
		{"[network]\n\nallow = [example.com]\n", "", ""},
	} {
		r := h.sh("echo started", "--policy", h.policyFile(c.text)).exits(125)
		wantEqual(t, "output", r.stdout, "")
		cause, fix, found := strings.Cut(r.stderr, "hint:")
		wantContains(t, cause, "rules.toml:3", c.cause)
		if !found || !strings.Contains(fix, c.fix) {
			t.Errorf("want a hint with %q:\n%s", c.fix, r.stderr)
		}
	}
}

func TestBadFlagStopsTheStart(t *testing.T) {
	h := newHost(t)
	for flag, value := range map[string]string{
		"--allow": "example.com:99999", "--deny": "exa mple.com", "--allow-private": "10.0.0.0/33",
		"--policy": "no-such.toml", "--ro": "no-such-folder",
	} {
		r := h.sh("echo started", flag, value).exits(125)
		wantEqual(t, "output", r.stdout, "")
		wantContains(t, r.stderr, value, "hint:")
	}
}

func TestOversizedPolicyIsRefusedWithoutBeingRead(t *testing.T) {
	h := newHost(t)
	sparse := h.policyFile("")
	check(t, os.Truncate(sparse, 1<<40))
	for file, cause := range map[string]string{sparse: "MiB", "/dev/zero": "device"} {
		wantContains(t, h.run("--policy", file, "--", "true").exits(125).stderr, file, cause, "hint:")
	}
}

func TestPolicyOfAHundredThousandRulesIsEnforced(t *testing.T) {
	eachWay(t, []way{socks}, func(_ *testing.T, h *host) {
		var rules strings.Builder
		for i := range 50_000 {
			fmt.Fprintf(&rules, "\"n%d.example.com\",\n\"*.w%[1]d.example.com\",\n", i)
		}
		server := h.site(80, echo)
		s := h.sandbox("--policy", h.policyFile("[network]\nallow_private = [\n"+rules.String()+"]\n"))
		for _, name := range []string{"n0.example.com", "n49999.example.com", "x.w49999.example.com"} {
			h.DNS.Set(name, lab.FarIP)
			s.reaches(name, 80)
		}
		s.cannotReach(api, 80)
		server.wantAccepts(3)
	})
}

package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sandboxd/integration/lab"
)

type question struct{ ID, Rule string }

// awaitQuestion waits until exactly one is open.
func (h *host) awaitQuestion() question {
	h.t.Helper()
	var listed struct{ Data []question }
	eventually(h.t, "a question", func() bool {
		check(h.t, json.Unmarshal([]byte(h.sandboxd("approve", "--list", "--json").ok().stdout), &listed))
		return len(listed.Data) == 1
	})
	return listed.Data[0]
}

// fetcher is a sandbox in ask mode that fetches each host that it is given, in the background.
type fetcher struct {
	*process
	fetches int
}

func (h *host) fetcher(flags ...string) *fetcher {
	const script = `echo ready; while read n host; do (probe get http://$host >/dev/null 2>&1 && echo "$n got" || echo "$n failed") & done`
	p := h.start(h.runCommand(append(flags, "--mode", "ask", leadsFar, "--", "sh", "-c", script)...))
	p.expect("ready")
	return &fetcher{process: p}
}

// fetch returns a function that waits for "got" or "failed".
func (f *fetcher) fetch(host string) func(outcome string) {
	f.fetches++
	name := fmt.Sprintf("#%d", f.fetches)
	send(f.t, f.stdin, name+" "+host+"\n")
	return func(outcome string) {
		f.t.Helper()
		f.expect(name + " ")
		wantContains(f.t, f.stdout.String(), name+" "+outcome)
	}
}

func TestAnswersLastOnceForTheRunOrAlways(t *testing.T) {
	t.Parallel()
	for verb, outcome := range map[string]string{"approve": "got", "reject": "failed"} {
		t.Run(verb, func(t *testing.T) {
			h := newHost(t)
			h.nameSites()
			server := h.serveHTTP(lab.FarIP, 80, hello)
			follower := h.start(h.command("sandboxd", "approve"))
			f := h.fetcher()
			answer := func(span ...string) {
				t.Helper()
				ends := f.fetch(api)
				q := h.awaitQuestion()
				wantEqual(t, "rule", q.Rule, api)
				f.expect("sandboxd approve " + q.ID)
				follower.expect(q.ID)
				if span == nil {
					wantEqual(t, "look-ups before an answer", len(h.DNS.Queries()), 0)
					server.wantAccepts(0)
				}
				h.sandboxd(append([]string{verb, q.ID}, span...)...).ok()
				ends(outcome)
				follower.expect(q.ID + "  no longer waits")
				wantContains(t, h.sandboxd(verb, q.ID).exits(1).stderr, "no question")
			}
			answer()
			answer("--run")
			f.fetch(api)(outcome)
			f = h.fetcher()
			answer("--always")
			h.fetcher().fetch(api)(outcome)
			if verb == "reject" {
				server.wantAccepts(0)
				wantEqual(t, "look-ups", len(h.DNS.Queries()), 0)
			}
		})
	}
}

func TestNoAnswerMeansNo(t *testing.T) {
	h := newHost(t)
	h.nameSites()
	h.fetcher("--ask-timeout", "50ms").fetch(api)("failed")
	wantEqual(t, "reason", h.logged("deny", api, 80).Reason, "unanswered")
	wantEqual(t, "look-ups", len(h.DNS.Queries()), 0)

	f := h.fetcher()
	f.fetch(other)
	h.awaitQuestion()
	wantContains(t, f.wait().ok().stderr, "denied "+other+":80")
	wantContains(t, h.run("--ask-timeout", "1h", "--", "true").exits(125).stderr, "up to 2m")
}

func TestApprovalOpensNeitherADenyRuleNorTheGuard(t *testing.T) {
	h := newHost(t)
	h.nameSites()
	h.DNS.Set(other, "127.0.0.1")
	local := h.serveHTTP("127.0.0.1", 80, hello)
	f := h.fetcher("--deny", api)
	f.fetch(api)("failed")
	f.fetch(lab.HostIP)("failed")
	ends := f.fetch(other)
	h.sandboxd("approve", h.awaitQuestion().ID).ok()
	ends("failed")
	wantEqual(t, "reason", h.logged("deny", other, 80).Reason, "loopback-address")
	local.wantAccepts(0)
}

func TestQuestionLeavesAFullScreenAlone(t *testing.T) {
	h := newHost(t)
	const script = `probe get http://` + api + `; stty raw; printf '\033[?1049h\033[3'; probe get http://` + other +
		` >/dev/null 2>&1; printf '1mdrawn'; read _`
	s := h.onTerminal("sandboxd", "run", "--mode", "ask", "--", "sh", "-c", script)
	s.shows("\r\nsandboxd: " + api + " waits")
	h.sandboxd("reject", h.awaitQuestion().ID).ok()
	s.shows("\x1b[?1049h")
	drawing := s.seen
	h.sandboxd("reject", h.awaitQuestion().ID).ok()
	s.shows("\x1b[31mdrawn")
	s.shows("\x1b]9;sandboxd: " + other + " waits")
	s.shows("\x1b[23;2t")
	wantLacks(t, s.stdout.String()[drawing:], "\n")
}

func TestLearnModePrintsAPolicyThatCoversTheRunAndNoMore(t *testing.T) {
	h := newHost(t)
	h.nameSites()
	h.DNS.Set("denied.example.com", lab.FarIP)
	h.DNS.Set("local.example.com", "127.0.0.1")
	h.serveHTTP(lab.FarIP, 80, hello)
	local := h.serveHTTP("127.0.0.1", 80, hello)
	const script = "for n in api denied local other; do probe get http://$n.example.com >/dev/null 2>&1 && echo $n; done"
	r := h.sh(script, "--quiet", "--mode", "learn", "--deny", "denied.example.com", leadsFar).prints("api\nother")
	local.wantAccepts(0)
	wantEqual(t, "reason", h.logged("allow", api, 80).Reason, "learn-mode")
	before, lesson, _ := strings.Cut(r.stderr, "used:\n")
	wantContains(t, before, "is not enforcing")
	wantEqual(t, "policy", lesson, fmt.Sprintf("[network]\nallow = [\n  \"%s:80\",\n  \"%s:80\",\n  \"%s:80\",\n]\n", lab.FarIP, api, other))
	h.sandboxd("policy", "trust", h.write("learnt.toml", lesson)).ok()
	h.sh(script, "--policy", "learnt.toml").prints("api\nother")
}

package integration

import (
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"sandboxd/integration/lab"
)

// leadsFar lets allowed names resolve to the far machine, whose address is not public.
const leadsFar = "--allow=" + lab.FarIP + ":*"

func wantCut(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("reading: %v; want a reset", err)
	}
}

// ownHome moves sandboxd's folders to a known place, and returns it.
func (h *host) ownHome(name string) string {
	h.env = append(h.env, "SANDBOXD_HOME="+h.root+"/"+name)
	return h.root + "/" + name
}

func TestAllowReachesTheRunningSandboxesOfItsScope(t *testing.T) {
	h := newHost(t)
	h.ownHome(strings.Repeat("long", 40))
	server := h.site(443, echo)
	one, two := h.sandbox("--name", "one", leadsFar), h.sandbox("--name", "two", leadsFar)
	project := h.project
	h.project = h.root + "/elsewhere"
	h.write("file", "")
	stranger := h.sandbox("--name", "stranger", leadsFar)
	h.project = project

	out := h.sandboxd("policy", "allow", "--agent", "one", api).ok().stdout
	wantContains(t, out, "one: in force")
	two.cannotReach(api, 443)
	server.wantAccepts(0)
	one.reaches(api, 443)

	out = h.sandboxd("policy", "allow", "https://API.example.com/").ok().stdout
	wantContains(t, out, "one: in force", "two: in force")
	wantLacks(t, out, "stranger")
	two.reaches(api, 443)
	stranger.cannotReach(api, 443)
	h.sandbox(leadsFar).reaches(api, 443)
	h.exec("ls", "-A").prints("")

	h.sandboxd("policy", "allow", "--global", other).ok()
	stranger.reaches(other, 443)
	conn := stranger.connect(other, 443)
	wantContains(t, h.sandboxd("policy", "remove", other).exits(1).stderr, "no rule "+other)
	h.sandboxd("policy", "remove", "--global", other).ok()
	wantCut(t, conn)
	stranger.cannotReach(other, 443)
	wantContains(t, h.sandboxd("policy", "allow", "--agent", "", api).exits(1).stderr, "stranger")
}

func TestTighteningClosesOnlyWhatIsNoLongerAllowed(t *testing.T) {
	eachWay(t, []way{shortcut, rewrite, proxyEnv}, func(t *testing.T, h *host) {
		h.site(443, echo)
		h.serve(lab.OtherFarIP, 443, echo)
		h.DNS.Set("moved.example.com", lab.OtherFarIP)
		h.DNS.Set("kept.example.com", lab.FarIP)
		s := h.sandbox("--allow-private", "*.example.com")
		kept, fronted := s.connect("kept.example.com", 443), s.connect("kept.example.com", 443)
		wantEcho(t, fronted, clientHello(t, other))
		for rule, conn := range map[string]net.Conn{
			api: s.connect(api, 443), lab.OtherFarIP: s.connect("moved.example.com", 443), other: fronted,
		} {
			wantEcho(t, conn, "ping\n")
			wantContains(t, h.sandboxd("policy", "deny", rule).ok().stdout, "connections closed: 1")
			wantCut(t, conn)
			wantEcho(t, kept, "ping\n")
		}
		wantEqual(t, "reason", h.logged("deny", other, 443).Reason, "inner-name")
		wantContains(t, h.sandboxd("policy", "allow", api+":443").ok().stderr, "warning", "denied by the rule "+api)
		s.cannotReach(api, 443)
	})
}

func TestTighteningEndsADialInFlight(t *testing.T) {
	h := newHost(t)
	h.DNS.Set(api, lab.SilentIP)
	p := h.start(h.runCommand("--allow-private", api, "--", "probe", "get", "http://"+api))
	eventually(t, "the look-up", func() bool { return len(h.DNS.Queries()) > 0 })
	h.sandboxd("policy", "deny", lab.SilentIP).ok()
	p.wait().fails()
	wantEqual(t, "reason", h.logged("deny", api, 80).Reason, "denied-by-rule")
}

func TestStoppedSupervisorTakesAChangeBeforeItCarriesAByte(t *testing.T) {
	h := newHost(t)
	handle, endings := sink()
	server := h.site(5000, handle)
	s := h.sandbox("--allow-private", api+":5000")
	var conns []net.Conn
	for range 20 {
		conn := s.connect(api, 5000)
		send(t, conn, "\x00before")
		conns = append(conns, conn)
	}
	eventually(t, "the first bytes", func() bool { return strings.Count(server.received(), "before") == len(conns) })
	s.signal(syscall.SIGSTOP)
	eventually(t, "the stop", func() bool {
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(s.pid()) + "/stat")
		return strings.Contains(string(stat), ") T ")
	})
	wantContains(t, h.sandboxd("policy", "deny", api).ok().stdout, "is stopped")
	wantContains(t, h.sandboxd("approve", "--list").ok().stderr, "is stopped")
	for _, conn := range conns[1:] { // the first stays idle
		send(t, conn, "after")
	}
	s.signal(syscall.SIGCONT)
	for _, conn := range conns {
		end := receive(t, endings)
		if string(end.data) != "\x00before" || !errors.Is(end.err, syscall.ECONNRESET) {
			t.Fatalf("the server got %q, %v", end.data, end.err)
		}
		wantCut(t, conn)
	}
}

func TestBadChangeLeavesTheOldPolicyInForce(t *testing.T) {
	h := newHost(t)
	user := h.write(h.ownHome("own")+"/config/policy.toml", "[network]\nallow = ['*.example.com']\ndeny = ['"+other+"']\n")
	h.site(443, echo)
	s := h.sandbox(leadsFar)
	conn := s.connect(api, 443)
	h.sandboxd("policy", "deny", api, "not a host").exits(2)
	wantEcho(t, conn, "ping\n")

	h.write(user, "[network]\nallow = ['*.example.com']\ndney = []\n")
	wantContains(t, h.sandboxd("policy", "reload").exits(1).stderr, "keeps its old rules", "dney")
	wantEcho(t, conn, "ping\n")
	s.cannotReach(other, 443)

	h.sandboxd("policy", "deny", api).exits(1)
	wantCut(t, conn)

	h.write(user, "[network]\nallow = ['*.example.com']\n")
	h.sandboxd("policy", "reload").ok()
	s.reaches(other, 443)
	s.cannotReach(api, 443)
}

func TestAgentCannotChangeItsOwnPolicy(t *testing.T) {
	h := newHost(t)
	h.need("curl")
	server := h.site(443, echo)
	for _, command := range []string{"policy allow " + api, "policy deny x.example", "policy remove x.example", "policy reload",
		"policy trust", "policy init", "port add 3000", "port delete 3000", "approve", "approve abc", "reject abc"} {
		wantContains(t, h.sh("sandboxd "+command).exits(1).stderr, "must be run outside the sandbox")
	}
	wantContains(t, h.sh("sandboxd policy show").ok().stderr, "not visible from inside")
	post := "curl -s -o /dev/null -w '%{http_code} ' --abstract-unix-socket sandboxd -d {} http://supervisor/v1/"
	h.sh(post + "identity;" + post + "reload;" + post + "answer;" + post + "questions").prints("200 404 404 404")

	// A policy file that the agent can write is not read again.
	h.sandboxd("policy", "trust", h.write("ci.toml", "[network]\n")).ok()
	s := h.sandbox("--policy", "ci.toml", leadsFar)
	h.write("ci.toml", "[network]\nallow = ['"+api+"']\n")
	h.sandboxd("policy", "reload").ok()
	s.cannotReach(api, 443)
	server.wantAccepts(0)
}

func TestControlSocketRefusesTheOwnersUIDFromASandbox(t *testing.T) {
	h := newHost(t)
	home := h.ownHome("own")
	s := h.sandbox()
	control := h.Host.Path(home + "/state/agents/" + s.env["SANDBOXD_AGENT"] + "/control")
	h.sh("test -e " + home + "/state/agents").fails()

	// As if the sandbox had been shown the folder.
	conn, err := s.Dial("unix", control)
	check(t, err)
	_, _ = io.WriteString(conn, "POST /v1/identity HTTP/1.1\r\nHost: s\r\nContent-Length: 2\r\n\r\n{}") // it may be closed already
	answer, _ := io.ReadAll(conn)
	wantContains(t, string(answer), "403", "only the owner")
	wantContains(t, h.sandboxd("policy", "reload").ok().stdout, "in force")
}

func TestDenialNamesTheCommandThatMendsIt(t *testing.T) {
	h := newHost(t)
	h.nameSites()
	h.serveHTTP(lab.FarIP, 80, hello)
	h.project = h.root + "/it's a project"
	h.write("file", "")
	h.run("--name", "me", "--", "probe", "get", "http://"+other).fails()

	const try = "probe get http://" + api + " || sandboxd log --denied --since 1h | tail -1; echo step $((i+=1)); read _; "
	p := h.start(h.runCommand("--name", "me", "--", "sh", "-c", strings.Repeat(try, 3)+"sandboxd log --summary; sandboxd log --json"))
	for step, reason := range []string{"no rule allows", "which is a private address"} {
		p.expect("step " + strconv.Itoa(step+1))
		lines := strings.Split(p.stdout.String(), "\n")
		line := lines[len(lines)-3]
		_, command, _ := strings.Cut(line, "on the host: ")
		wantContains(t, line, reason, "sandboxd policy allow")
		wantContains(t, h.sandboxd("log", "--denied").ok().stdout, line)
		h.exec("sh", "-c", "cd /; "+command).ok()
		send(t, p.stdin, "\n")
	}
	p.expect(greeting)
	r := p.wait().ok()
	wantContains(t, r.stdout, "DENIED", `"command":"sandboxd policy allow --private`)
	wantLacks(t, r.stdout, other)
	wantContains(t, r.stderr, "sandboxd policy allow "+api)
	wantContains(t, h.sh("sandboxd log --agent me").exits(1).stderr, "only its own records")
}

func TestLogIsFollowedInsideAndItsSocketIsBounded(t *testing.T) {
	h := newHost(t)
	p := h.start(h.runCommand("--", "sh", "-c", "sandboxd log --denied --follow & read _; probe get http://"+api+"; read _"))
	send(t, p.stdin, "\n")
	eventually(t, "the record", func() bool { return strings.Contains(p.stdout.String(), "no rule allows "+api) })

	s := h.sandbox("--name", "flooded")
	descriptors := func() int {
		open, err := os.ReadDir("/proc/" + strconv.Itoa(s.pid()) + "/fd")
		check(t, err)
		return len(open)
	}
	big, err := s.Dial("unix", "@sandboxd")
	check(t, err)
	send(t, big, "POST /v1/log HTTP/1.1\r\nHost: s\r\nContent-Length: 100000\r\n\r\n"+strings.Repeat(" ", 100000))
	answer, _ := io.ReadAll(big)
	wantContains(t, string(answer), "too large")
	const limit = 32
	before := descriptors()
	for range 100 {
		_, err := s.Dial("unix", "@sandboxd")
		check(t, err)
	}
	eventually(t, "the accepts", func() bool { return descriptors() >= before+limit-1 })
	wantContains(t, h.sandboxd("policy", "allow", api).ok().stdout, "flooded: in force")
	if held := descriptors() - before; held > limit+4 {
		t.Errorf("the supervisor holds %d more descriptors", held)
	}
}

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sandboxd/integration/lab"
)

// child has an agent create another that does nothing.
func (h *host) child(parent, name, flags string) result {
	h.t.Helper()
	return h.within(parent, fmt.Sprintf("sandboxd agent create --name %s %s -- cat", name, flags))
}

func TestWithoutAGrantAnAgentKnowsOnlyItself(t *testing.T) {
	h := newAgentHost(t)
	h.need("curl")
	wantEqual(t, "with no daemon", names(h.sh("sandboxd discover --json", "--name", "alone")), "alone*")
	wantContains(t, h.sh("sandboxd agent create -- cat").exits(1).stderr, "--grant agents")
	h.sandboxd("daemon", "status").exits(1)

	target := h.create("other", idle, "--grant", "agents")
	h.create("me", idle)
	wantEqual(t, "discovered", names(h.within("me", "SANDBOXD_AGENT=other sandboxd discover --json")), "me*")
	wantEqual(t, "the owner's view", names(h.sandboxd("discover", "--json")), "other me")
	h.within("me", "sandboxd agent get . && sandboxd agent read self").ok()
	for command, says := range map[string]string{
		"agent read other": "no agent is called", "agent stop " + target.ID: "no agent is called", "agent create -- cat": "--grant agents",
		"agent send-keys self Enter": "may not", "agent rename self boss": "may not", "daemon stop": "outside the sandbox",
	} {
		wantContains(t, h.within("me", "sandboxd "+command).exits(1).stderr, says)
	}
	post := "curl -sS --noproxy '*' --abstract-unix-socket sandboxd -H 'Sandboxd-Agent: " + target.ID + "' -H 'Connection: Sandboxd-Agent' -d '' http://x/v1/"
	said := h.within("me", post+"agents/list; "+post+"daemon/status").ok().stdout
	wantContains(t, said, `"name":"me"`, "only the owner")
	wantLacks(t, said, `"other"`)
	wantEqual(t, "the other's end", h.get("other").ExitCode, nil)
}

func TestDaemonRefusesASandboxThatIsShownItsSockets(t *testing.T) {
	h := newAgentHost(t)
	h.need("curl", "nc")
	victim := h.create("victim", idle)
	for _, socket := range []string{"api.sock", "supervisors.sock"} {
		h.exec("ln", h.state+"/state/daemon/"+socket, socket).ok()
		post := "curl -sS --noproxy '*' --unix-socket " + socket + " -H 'Sandboxd-Agent: " + victim.ID + "' -d '' http://x/v1/agents/list"
		wantContains(t, h.exec("sh", "-c", post).ok().stdout, "victim")
		wantLacks(t, h.sh(post).stdout, "victim")
		wantContains(t, h.sh("nc -dU "+socket).stdout, "403", "only the owner")
	}
}

func TestANamedGrantStaysWithItsAgent(t *testing.T) {
	h := newAgentHost(t)
	h.create("worker", "exec cat")
	h.create("private", idle)
	h.create("boss", idle, "--grant", "agents:worker")
	h.agent("rename", "worker", "moved").ok()
	h.agent("rename", "private", "worker").ok()
	wantEqual(t, "discovered", names(h.within("boss", "sandboxd discover --json")), "moved boss*")
	h.within("boss", "sandboxd agent prompt moved hello --wait && sandboxd agent read moved -n1").prints("idle\nhello")
	h.within("boss", "sandboxd agent read worker").exits(1)
	wantContains(t, h.within("boss", "sandboxd agent exec moved -- true; sandboxd agent create -- cat").exits(1).stderr, "may not do that", "may not create")

	h.kill(h.daemonPID())
	h.within("boss", "sandboxd agent get moved").ok()
	h.sandboxd("daemon", "stop").ok()
	// This starts the daemon, to find the agent, and the script goes on once that is stopped.
	later := h.start(h.command("sandboxd", "agent", "exec", "boss", "--", "sh", "-c", "echo up; read go; sandboxd agent get moved"))
	later.expect("up")
	h.sandboxd("daemon", "stop").ok()
	wantContains(t, later.wait().exits(75).stderr, "sandboxd daemon start")
	h.sandboxd("daemon", "status").exits(1)
}

func TestAChildCannotAskForMoreThanItsParentHas(t *testing.T) {
	h := newAgentHost(t)
	h.write(h.root+"/shown/file", "")
	h.write("wide.toml", "[files]\nwrite = [\"~/other-project\"]\n")
	h.symlink(h.home+"/.ssh", "link")
	h.create("stranger", idle)
	h.create("parent", idle, "--grant", "agents", "--allow", api, "--ro", h.root+"/shown", "--timeout", "1h", "--nested-namespaces", "false")
	for _, flags := range []string{
		"--allow " + other, "--allow " + api + ":22", "--allow '*'", "--preset github", "--mode learn", "--mode ask",
		"--ro ~/.ssh", "--ro link", "--ro link/id_ed25519", "--ro " + h.state, "--rw " + h.root + "/shown", "--rw /usr", "--policy wide.toml",
		"--socket " + h.state + "/state/daemon/api.sock", "--home shared", "--login '~/.netrc'", "--host-port 22", "--publish 8080",
		"--via http://localhost:3128", "--secret API_TOKEN=" + api, "--api-key API_TOKEN=" + api, "--http 'GET " + api + "'",
		"--timeout 2h", "--timeout none", "--nested-namespaces true",
	} {
		wantContains(t, h.child("parent", "wide", flags).exits(1).stderr, "a child cannot have")
	}
	wantContains(t, h.child("parent", "wide", "--grant agents:stranger").exits(1).stderr, "no agent is called")
	wantContains(t, h.child("parent", "wide", "--grant agents:self").exits(1).stderr, "may not")
	wantEqual(t, "agents", names(h.agent("list", "--json")), "stranger parent")
	h.exec("find", h.state, "-name", "*.throwaway").prints("")
}

func TestAChildHasItsParentsFilesAndVariablesAndAThrowawayHome(t *testing.T) {
	h := newAgentHost(t)
	h.need("git")
	h.exec("git", "init", "-q").ok()
	h.write("docs/file", "")
	h.write(".vscode/tasks.json", "{}")
	h.create("parent", idle, "--grant", "agents", "--env", "KEPT=owner", "--env", "DROPPED=owner")
	// What the owner grants from now on is not the parent's.
	h.write(h.state+"/config/policy.toml", "[files]\nread = [\"~/notes.txt\"]\n[process]\nenv = [\"API_TOKEN\"]\n")
	h.within("parent", `touch ~/parents; cd docs; unset DROPPED; PATH=~/.ssh:~:$PATH KEPT=inside NEW=new \
		sandboxd agent create --name kid --ro . --rw ../.vscode --env NEW --env API_TOKEN -- cat`).ok()
	h.within("kid", `echo $KEPT $NEW ${DROPPED-none} ${API_TOKEN-none} ${PWD##*/}; mkdir -p ~/a/b; chmod 0 ~/a; touch ../made`).prints("inside new none none docs")
	for _, script := range []string{
		"touch file", "mv ../docs ../moved", "cat ~/parents", "cat ~/notes.txt", "ls ~/.ssh", "touch ../.git/hooks/pre-commit", "touch ../.vscode/tasks.json",
	} {
		h.within("kid", script).fails()
	}
	h.read("made")
	h.within("parent", "test ! -e ~/a && sandboxd agent stop kid").ok()
	h.exec("find", h.state, "-name", "*.throwaway").prints("")
}

func TestTighteningAParentTightensItsDescendants(t *testing.T) {
	h := newAgentHost(t)
	h.need("curl")
	h.nameSites()
	server, local := h.serveHTTP(lab.FarIP, 80, hello), h.serveHTTP("127.0.0.1", 5432, hello)
	h.create("parent", idle, "--grant", "agents", "--allow-private", "*.example.com", "--host-port", "5432")
	h.child("parent", "kid", "--grant agents --host-port 5432").ok()
	h.child("parent", "narrow", "--allow "+other).ok()
	h.child("kid", "grandchild", "--deny "+other+" --host-port 5432").ok()
	reaches := func(name, want string) {
		t.Helper()
		script := fmt.Sprintf("for h in %s %s localhost:5432; do curl -fso /dev/null $h && printf y || printf n; done", api, other)
		wantEqual(t, name+" reaches", h.within(name, script).ok().stdout, want)
	}
	reaches("kid", "yyy")
	reaches("narrow", "nyn")
	reaches("grandchild", "yny")
	server.wantAccepts(4)

	wantContains(t, h.sandboxd("policy", "deny", "--agent", "parent", api).ok().stdout, "grandchild: in force")
	h.sandboxd("port", "delete", "--agent", "parent", "--host-port", "5432").ok()
	h.child("parent", "late", "").ok()
	reaches("grandchild", "nnn")
	reaches("late", "nyn")
	server.wantAccepts(5)
	local.wantAccepts(2)
	wantContains(t, h.sandboxd("policy", "allow", "--agent", "kid", "more.test").exits(1).stderr, "is a child")
	wantContains(t, h.sandboxd("port", "add", "--agent", "kid", "--host-port", "5432").exits(1).stderr, "parent lacks")
	wantEqual(t, "the kid's view", names(h.within("kid", "sandboxd discover --json")), "kid* grandchild")
}

func TestAChildGetsItsOwnStandInsForTheSecretsThatItIsGiven(t *testing.T) {
	h := newAgentHost(t)
	h.need("curl")
	h.nameSites()
	sent := make(chan string, 4)
	h.serveTLS(lab.FarIP, 443, func(_ http.ResponseWriter, r *http.Request) { sent <- r.Header.Get("Authorization") })
	h.env = append(h.env, "SSL_CERT_FILE="+caFile, "SECOND=second-"+canary[:8])
	h.create("parent", idle, "--grant", "agents", "--allow-private", api, "--secret", "API_TOKEN="+api, "--secret", "SECOND="+api)
	h.child("parent", "kid", "--grant agents --secret API_TOKEN="+api).ok()
	wantLacks(t, h.within("kid", "env").ok().stdout, canary, "SECOND")
	h.within("kid", `curl -fsS -H "Authorization: $API_TOKEN" https://`+api).ok()
	wantEqual(t, "what the server got", receive(t, sent), canary)
	wantContains(t, h.child("kid", "grandchild", "--secret SECOND="+api).exits(1).stderr, "a child cannot have")
}

func TestFamiliesAreBoundedAndEndWithTheirParent(t *testing.T) {
	h := newAgentHost(t)
	top := h.create("g0", idle, "--grant", "agents")
	for i := range 3 {
		h.child(fmt.Sprint("g", i), fmt.Sprint("g", i+1), "--grant agents").ok()
	}
	wantContains(t, h.child("g3", "g4", "").exits(1).stderr, "3 deep")
	r := h.within("g2", "for i in $(seq 14); do sandboxd agent create -- cat || exit; done").exits(1)
	wantEqual(t, "more children", strings.Count(r.stdout, "created"), 13)
	wantContains(t, r.stderr, "16 running children")

	h.agent("stop", "g2").ok()
	wantEqual(t, "agents that ended with it", strings.Count(h.agent("list").ok().stdout, "exited"), 15)
	h.kill(top.PID)
	h.agent("wait", "g1", "--until", "exited").ok()
}

func TestTheSkillsCommandsWork(t *testing.T) {
	h := newAgentHost(t)
	var script string
	for _, block := range strings.Split(h.sandboxd("skill").ok().stdout, "```sh\n")[1:] {
		commands, _, _ := strings.Cut(block, "```")
		script += commands
	}
	wantContains(t, h.sh("set -e\n"+script, "--grant", "agents").ok().stdout, "(self)", "\n42\n", "deleted helper")
}

func TestADeletedAgentsOperationsAreForgotten(t *testing.T) {
	h := newAgentHost(t)
	folder := h.state + "/state/daemon/operations/" + h.create("boss", idle, "--grant", "agents").ID
	h.child("boss", "worker", "").ok()
	h.exec("test", "-d", folder).ok()
	h.agent("delete", "--force", "boss").ok()
	h.exec("test", "-d", folder).exits(1)
}

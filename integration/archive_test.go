package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

func (h *host) awaitEnd(name string) {
	h.t.Helper()
	h.agent("wait", name, "--until", "exited").ok()
}

func TestCloneHasTheSameCommandAndPolicyAndNoStoredValue(t *testing.T) {
	h := newAgentHost(t)
	h.site(7, echo)
	file := h.write(h.home+"/more.toml", "[process]\nenv = [\"FILED=from-the-file\"]\n")
	h.create("one", `echo "got $WORD $FILED"; `+idle, "--env", "WORD=first-value", "--policy", file, "--allow-private", api+":7", "--allow-private", other+":7")
	h.sandboxd("policy", "deny", "--agent", "one", other).ok()
	h.exec("grep", "-rl", "-D", "skip", "--exclude=output.json", "-e", "first-value", "-e", "from-the-file", h.state+"/state/agents").exits(1)
	wantContains(t, h.agent("clone", "one").exits(1).stderr, "never stored", "WORD=VALUE")

	h.outside("WORD=second sandboxd agent clone one --name two")
	h.awaitScreen("two", "got second from-the-file")
	h.agent("exec", "two", "--", "bash", "-c", "exec 3<>/dev/tcp/"+api+"/7").ok()
	h.agent("exec", "two", "--", "bash", "-c", "exec 3<>/dev/tcp/"+other+"/7").fails()

	h.write(file, "[network]\nallow = [\"example.com\"]\n")
	wantContains(t, h.exec("sh", "-c", "WORD=third sandboxd agent clone one").exits(1).stderr, "has changed")
	wantEqual(t, "agents", names(h.agent("list", "--json")), "one two")
}

func TestOnlyItsCreatorClonesAnAgent(t *testing.T) {
	h := newAgentHost(t)
	h.create("strong", idle)
	h.create("boss", idle, "--grant", "agents", "--grant", "agents:strong")
	h.within("boss", "sandboxd agent create --name kid --ro . -- cat && sandboxd agent clone kid --name twin").ok()
	wantEqual(t, "the clone's parent", h.get("twin").Parent, h.get("boss").ID)
	h.within("twin", "touch new").fails()
	for _, target := range []string{"strong", "self"} {
		wantContains(t, h.within("boss", "sandboxd agent clone "+target).exits(1).stderr, "only the creator")
	}
	wantContains(t, h.agent("clone", "kid").exits(1).stderr, "only the creator")
	wantContains(t, h.within("boss", "sandboxd agent archive kid").exits(1).stderr, "only the owner")
}

func TestCloneOfAWorktreeAgentHasANewBranch(t *testing.T) {
	h := newRepoHost(t, "")
	t.Cleanup(func() { h.sandboxd("daemon", "stop").ok() })
	h.create("one", "git branch --show-current", "--branch", "fix")
	h.awaitEnd("one")
	h.agent("clone", "one", "--name", "two").ok()
	h.awaitEnd("two")
	h.agent("read", "two").prints("agent/two")
	wantContains(t, h.agent("list").ok().stdout, "BRANCH", " fix ", " agent/two ")
	wantEqual(t, "its branch", data[struct{ Branch string }](h.agent("get", "--json", "two")).Branch, "agent/two")
}

func TestCloneOfAReviewerSeesTheWritersUncommittedWork(t *testing.T) {
	h := newRepoHost(t, "")
	t.Cleanup(func() { h.sandboxd("daemon", "stop").ok() })
	h.sh("echo unsaved >draft", "--branch", "fix").ok()
	h.create("one", "cat draft; touch draft 2>/dev/null || echo refused", "--branch", "fix", "--existing", "--read-only")
	h.agent("clone", "one", "--name", "two").ok()
	h.awaitEnd("one")
	h.awaitEnd("two")
	wantContains(t, h.agent("read", "two").ok().stdout, "unsaved", "refused")
}

func TestScheduleKeepsTheResultOfAnArchivedRun(t *testing.T) {
	h := newAgentHost(t)
	h.schedule("true").ok()
	h.sandboxd("schedule", "run", "job").ok()
	run := h.job().Last.Agent
	h.awaitEnd(run)
	h.agent("archive", run).ok()
	wantEqual(t, "archived", h.job().Last.Status, "exited")
	h.agent("delete", "--archived", run).ok()
	wantEqual(t, "deleted", h.job().Last.Status, "deleted")
}

func TestArchiveKeepsRecordOutputAndConnectionsAndFreesTheName(t *testing.T) {
	h := newAgentHost(t)
	h.site(7, echo)
	first := h.create("job", "bash -c 'exec 3<>/dev/tcp/"+api+"/7'; echo result; read line; exit 3", "--allow-private", api+":7")
	wantContains(t, h.agent("archive", "job").exits(1).stderr, "still running")
	h.awaitScreen("job", "result")
	h.agent("send-keys", "job", "Enter").ok()
	h.awaitEnd("job")
	h.agent("archive", "job").ok()
	h.exec("rm", "-r", h.state+"/state/log").ok()
	wantEqual(t, "agents", names(h.agent("list", "--json")), "")
	wantContains(t, h.agent("get", "--archived", "job").ok().stdout, "exited (3)", api)
	h.agent("read", "--archived", "job").prints("result")
	h.agent("delete", "job").exits(1)

	second := h.create("job", "true")
	h.awaitEnd("job")
	h.agent("archive", "job").ok()
	wantEqual(t, "the archive", names(h.agent("list", "--archived", "--json")), "job job")
	wantContains(t, h.agent("delete", "--archived", "job").exits(1).stderr, "ambiguous", second.ID)
	h.agent("delete", "--archived", first.ID).ok()
	wantEqual(t, "what is left", data[agentInfo](h.agent("get", "--archived", "--json", "job")).ID, second.ID)
	wantContains(t, h.agent("read", "--archived", "../agents").exits(1).stderr, "no archived agent")
}

type agentOutput struct {
	Text, Cursor string
	Gap, Ended   bool
}

func TestOutputResumesFromACursorAsPlainText(t *testing.T) {
	h := newAgentHost(t)
	h.create("talk", `stty -echo; printf '\033[31mone\033]0;title\007\302\233\033[m\n'; read line; seq 20000`)
	follower := h.start(h.command("sandboxd", "agent", "read", "talk", "--follow"))
	whole := h.start(h.command("sandboxd", "agent", "read", "talk", "--follow"))
	const first = `one\u009b` + "\n"
	follower.expect(first)
	follower.signal(syscall.SIGINT)
	_, cursor, _ := strings.Cut(follower.wait().stderr, "--after ")
	h.agent("send-keys", "talk", "Enter").ok()
	rest := h.exec("seq", "20000").ok().stdout
	wantEqual(t, "all of it was followed", whole.wait().ok().stdout == first+rest, true)
	h.awaitEnd("talk")
	resumed := h.agent("read", "talk", "--follow", "--after", cursor).ok()
	wantEqual(t, "the rest came once", resumed.stdout == rest, true)
	wantLacks(t, resumed.stderr, "gap")

	h.create("flood", "seq 200000")
	h.awaitEnd("flood")
	got := data[agentOutput](h.agent("read", "flood", "--after", "0", "--json"))
	wantEqual(t, "a gap, and then the end", got.Gap && got.Ended && len(got.Text) > 800_000 && strings.HasSuffix(h.exec("seq", "200000").stdout, "\n"+got.Text), true)
	wantContains(t, h.agent("read", "flood", "--after", cursor).exits(1).stderr, "another agent's")
	wantContains(t, h.agent("read", "flood", "--after", got.Cursor+"0").exits(1).stderr, "past the end")
	wantContains(t, h.agent("read", "flood", "--after", "soon").exits(1).stderr, "not a cursor")
}

func TestReportCountsRunsWithAndWithoutConnections(t *testing.T) {
	h := newHost(t)
	h.site(7, echo)
	h.sh("true", "--name", "silent").ok()
	h.sh("true", "--name", "silent").ok()
	h.sh(`bash -c 'exec 3<>/dev/tcp/`+api+`/7; echo ping >&3; read line <&3; exec 4<>/dev/tcp/`+other+`/7'`, "--name", "busy", "--allow-private", api+":7")
	report := func(flags ...string) string {
		return fmt.Sprint(data[[]struct {
			Key                        string
			Runs, Connections, Denials int
			Sent                       int `json:"bytes_sent"`
		}](h.sandboxd(append([]string{"log", "--summary", "--json"}, flags...)...)))
	}
	wantEqual(t, "by agent", report("--by", "agent"), "[{busy 1 1 1 5} {silent 2 0 0 0}]")
	wantContains(t, report("--by", "Host"), "{"+api+" 1 1 0 5}", "{"+other+" 1 0 1 0}")
	wantEqual(t, "before", report("--to", "2d"), "[]")

	start := time.Date(2020, 3, 1, 23, 0, 0, 0, time.UTC)
	h.write(h.state+"/state/runs/2020-03-02.ndjson", fmt.Sprintf("{\"v\":1,\"agen\n"+`{"v":1,"agent_id":"a1","agent":"night","started":%q,"ended":%q}`,
		start.Format(time.RFC3339), start.Add(27*time.Hour).Format(time.RFC3339)))
	days := h.outside("TZ=UTC sandboxd log --summary --by day --from 2020-03-01 --to 2020-03-02").stdout
	wantContains(t, strings.Join(strings.Fields(days), " "), "2020-03-01 1 1h0m0s", "2020-03-02 0 24h0m0s")
	wantLacks(t, days, "2020-03-03")
	wantContains(t, h.sandboxd("log", "--summary", "--by", "week").fails().stderr, "agent, host or day")
	wantContains(t, h.sandboxd("log", "--summary", "--from", "1d", "--to", "2d").fails().stderr, "ends before it starts")
	wantContains(t, h.sandboxd("log", "--by", "day").fails().stderr, "--summary")
}

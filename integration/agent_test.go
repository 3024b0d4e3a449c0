package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

func TestAgentOutlivesItsTerminalAndKeepsItsEndUntilDeleted(t *testing.T) {
	h := newAgentHost(t)
	h.write(h.home+"/tools/greet", "#!/bin/sh\necho \"hello $WHO $(umask) $(printf %s \"$1\" | od -An -tx1)\"; read line; echo \"got $line\"; exit 3\n")
	h.sandboxd("daemon", "start").ok() // with another PATH, umask and variables than the agent's
	s := h.shell()
	s.types("umask 027; WHO=world PATH=~/tools:$PATH sandboxd agent create --name fix --env WHO -- greet $'\\xff'\n")
	s.shows("created fix")
	s.signal(syscall.SIGHUP)
	s.wait()

	h.agent("wait", "fix").prints("idle")
	h.agent("read", "fix").prints("hello world 0027  ff")
	wantContains(t, h.agent("delete", "fix").exits(1).stderr, "still running", "--force")
	h.agent("rename", "fix", "mend").ok()
	h.agent("prompt", "mend", "it", "--wait", "--until", "exited").prints("exited (3)")
	h.sandboxd("daemon", "restart").ok()
	wantContains(t, h.agent("list").ok().stdout, "mend", "exited (3)")
	h.agent("read", "mend", "--lines", "1").prints("got it")
	wantContains(t, h.agent("prompt", "mend", "more").exits(1).stderr, "has ended")
	wantContains(t, h.agent("wait", "mend", "--until", "idle").exits(1).stderr, "never be idle")
	h.agent("delete", "mend").ok()
	wantEqual(t, "agents", names(h.agent("list", "--json")), "")
}

func TestBadAgentCommandsSayWhyAndLeaveNothing(t *testing.T) {
	h := newAgentHost(t)
	h.create("one", "exec cat")
	h.create("two", idle)
	h.sandbox("--name", "twin")
	h.sandbox("--name", "twin")
	h.write("plain", "text")
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"create --name one -- sh", 1, "already exists"},
		{"create --name twin -- sh", 1, "already exists"},
		{"create --name self -- sh", 1, "cannot be a name"},
		{"create --name new", 2, "no command"},
		{"create --name new -- missing", 127, "missing: not found"},
		{"create --name new -- ./plain", 126, "executable"},
		{"create --name new --allow bad..name -- sh", 1, "bad..name"},
		{"create --name new --ro nowhere -- sh", 1, "does not exist"},
		{"create --name new --grant all -- sh", 1, "not a power"},
		{"create --name new --grant agents:nobody -- sh", 1, `no agent is called "nobody"`},
		{"rename two one", 1, "already exists"},
		{"get twin", 1, "ambiguous"},
		{"get One", 1, "did you mean one"},
		{"get self", 1, "this is none"},
		{"get", 2, "TARGET is missing"},
		{"prompt one two words", 2, "quotes"},
		{"send-keys one x Entr", 1, "Enter"},
		{"wait one --until done", 2, "not a status"},
		{"wait one --until exited --timeout 50ms", 124, "gave up"},
		{"exec one -- missing", 127, "not found"},
	} {
		wantContains(t, h.agent(strings.Fields(c.args)...).exits(c.status).stderr, c.says)
	}
	wantEqual(t, "agents", names(h.agent("list", "--json")), "one two twin twin")
	wantEqual(t, "folders", len(strings.Fields(h.exec("ls", h.state+"/state/agents").ok().stdout)), 4)
	h.agent("read", "one").prints("")
	wantContains(t, h.agent("get", "nobody", "--json").exits(1).stdout, `"code":"not_found"`)
}

func TestRacingCreatesStartOneDaemonAndGiveANameOnce(t *testing.T) {
	h := newAgentHost(t)
	var racers []*process
	for range 4 {
		racers = append(racers, h.start(h.command("sandboxd", "agent", "create", "--name", "same", "--", "cat")))
	}
	won := 0
	for _, p := range racers {
		if r := p.wait(); r.status == 0 {
			won++
		} else {
			wantContains(t, r.stderr, "already exists")
		}
	}
	wantEqual(t, "agents made", won, 1)
	wantEqual(t, "daemons started", strings.Count(h.sandboxd("daemon", "logs").ok().stdout, "msg=started"), 1)
}

func TestStopIsGentleAndThenFirm(t *testing.T) {
	h := newAgentHost(t)
	h.create("polite", `trap 'echo saved; exit 5' TERM; echo up; while :; do sleep 0.05; done`)
	h.create("stubborn", `trap '' TERM HUP; echo up; `+idle)
	h.awaitScreen("polite", "up")
	h.awaitScreen("stubborn", "up")
	h.agent("stop", "polite").prints("polite: exited (5)")
	h.awaitScreen("polite", "saved")
	h.agent("stop", "stubborn", "--grace", "100ms").prints("stubborn: exited (137)")
	h.agent("stop", "stubborn").prints("stubborn: exited (137)")

	run := h.sandbox("--name", "front")
	wantEqual(t, "kind", h.get("front").Kind, "run")
	wantContains(t, h.agent("attach", "front").exits(1).stderr, "foreground")
	h.agent("stop", "front").ok()
	run.wait().exits(143)
}

func TestExecSharesTheSandboxAndPassesStreamsAndStatus(t *testing.T) {
	h := newAgentHost(t)
	h.create("box", "echo private >/tmp/note; echo up; "+idle)
	h.awaitScreen("box", "up")
	r := h.exec("sh", "-c", `echo in | sandboxd agent exec box -- sh -c 'cat - /tmp/note; echo err >&2; exit 7'`).exits(7)
	wantEqual(t, "streams", r.stdout+r.stderr, "in\nprivate\nerr\n")
	s := h.onTerminal("sandboxd", "agent", "exec", "box", "--", "stty", "size")
	s.shows("24 80")
	s.wait().ok()
}

func TestStatusesFollowTheScreen(t *testing.T) {
	h := newAgentHost(t)
	h.create("asker", `read task; until test -e go; do echo busy; sleep 0.1; done; printf 'Delete it? [y/N] '; read answer; echo "did $answer"; `+idle)
	waiting := h.start(h.command("sandboxd", "agent", "prompt", "asker", "work", "--wait"))
	h.awaitScreen("asker", "busy")
	wantEqual(t, "status", h.get("asker").Status, "working")
	h.write("go", "")
	waiting.wait().prints("blocked")
	wantContains(t, h.agent("list").ok().stdout, "blocked")
	h.agent("send-keys", "asker", "y", "Enter").ok()
	h.agent("wait", "asker", "--until", "idle").prints("idle")
	h.agent("read", "asker", "--lines", "1").prints("did y")
}

func TestViewersShareATerminalAndALateOneSeesTheScreen(t *testing.T) {
	h := newAgentHost(t)
	h.create("app", `printf '\033[?1049h\033[31mred\033[0m\n'; while read line; do echo "<$line $(stty size)>"; done`)
	h.awaitScreen("app", "red")
	driver, watcher := h.onTerminal("sandboxd", "agent", "attach", "app"), h.onTerminal("sandboxd", "agent", "attach", "--read-only", "app")
	for _, s := range []*screen{driver, watcher} {
		s.shows("\x1b[?1049h")
		s.shows("31mred")
	}
	watcher.types("ignored\r")
	check(t, pty.Setsize(driver.near, &pty.Winsize{Rows: 30, Cols: 100}))
	eventually(t, "the new size", func() bool { return h.within("app", "stty size </dev/pts/0").stdout == "30 100\n" })
	driver.types("typed\r")
	driver.shows("<typed 30 100>")
	watcher.shows("<typed 30 100>")
	driver.types("\x1d")
	driver.shows("\x1b[?1049l")
	driver.shows("detached")
	driver.wait().ok()
	wantLacks(t, h.agent("read", "app").ok().stdout, "ignored")
	h.agent("send-keys", "app", "C-d").ok()
	watcher.shows("exited with status 0")
}

func TestKillingTheDaemonLosesNoOutputOrConnection(t *testing.T) {
	h := newAgentHost(t)
	h.need("curl")
	const half = 1 << 20
	halfway, resume := make(chan struct{}), make(chan struct{})
	h.site(80, func(c *mockConn) {
		_, _ = c.Read(make([]byte, 4096)) // the client judges the outcome
		fmt.Fprintf(c, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", 2*half, strings.Repeat("a", half))
		close(halfway)
		select {
		case <-resume:
		case <-t.Context().Done():
		}
		fmt.Fprint(c, strings.Repeat("b", half))
	})
	h.create("fetch", "curl -fsSo file http://"+api, "--allow-private", api)
	h.create("count", `printf '\033[?1049hready\n'; read go; i=0; until test -e stop; do echo "n=$((i+=1))."; sleep 0.01; done; echo "last=$i."; `+idle)
	h.create("boss", idle, "--grant", "agents:count")
	// The owner's viewer has no daemon in its way. The agent's has, and must resume.
	viewers := []*screen{
		h.onTerminal("sandboxd", "agent", "attach", "count"),
		h.onTerminal("sandboxd", "agent", "exec", "boss", "--", "sandboxd", "agent", "attach", "count"),
	}
	for _, s := range viewers {
		s.shows("ready")
	}
	viewers[1].types("\r")
	viewers[1].shows("n=3.")
	waiting := h.start(h.command("sandboxd", "agent", "wait", "fetch", "--until", "exited"))
	receive(t, halfway)

	h.kill(h.daemonPID())
	close(resume)
	waiting.wait().prints("exited (0)")
	wantEqual(t, "the download is whole", h.read("file") == strings.Repeat("a", half)+strings.Repeat("b", half), true)
	h.write("stop", "")
	for _, s := range viewers {
		s.shows("last=")
		counted := strings.Split(s.stdout.String(), "n=")[1:]
		for i, text := range counted {
			if !strings.HasPrefix(text, fmt.Sprint(i+1, ".")) {
				t.Fatalf("number %d is %q", i+1, text)
			}
		}
		h.awaitScreen("count", fmt.Sprintf("last=%d.", len(counted)))
	}
}

func TestKillingASupervisorFailsOnlyItsAgent(t *testing.T) {
	h := newAgentHost(t)
	victim := h.create("victim", idle)
	h.create("bystander", "exec cat")
	waiting := h.start(h.command("sandboxd", "agent", "wait", "victim", "--until", "failed"))
	h.kill(victim.PID)
	waiting.wait().prints("failed")
	wantContains(t, h.agent("get", "victim").ok().stdout, "failed", "its supervisor was killed")
	h.agent("prompt", "bystander", "alive", "--wait").prints("idle")
}

func TestRebootAndTornRecordsLoseNoOtherAgent(t *testing.T) {
	h := newAgentHost(t)
	old, torn := h.create("old", idle), h.create("torn", "true")
	h.create("whole", "echo kept; exit 4")
	h.agent("wait", "torn").ok()
	h.agent("wait", "whole").ok()
	h.kill(h.daemonPID())
	h.kill(old.PID)
	record := func(a agentInfo) string { return h.state + "/state/agents/" + a.ID + "/record.json" }
	wantContains(t, h.read(record(old)), `"v":1`)
	// Its pid now belongs to a live process, as it may after a reboot.
	h.write(record(old), strings.NewReplacer(`"boot":"`, `"boot":"earlier-`, fmt.Sprint(`"pid":`, old.PID), `"pid":1`).Replace(h.read(record(old))))
	h.write(record(torn), h.read(record(torn))[:30])

	wantContains(t, h.agent("get", "old").ok().stdout, "exited", "restarted")
	wantContains(t, h.get(torn.ID).Failure, "damaged")
	h.agent("wait", "whole").prints("exited (4)")
	h.agent("read", "whole").prints("kept")
	h.agent("delete", torn.ID).ok()
	wantEqual(t, "agents", names(h.agent("list", "--json")), "old whole")
}

func TestFullDiskLosesNoRecordAndLetsAgentsBeDeleted(t *testing.T) {
	h := newAgentHost(t)
	h.mountTmpfs(h.state, "1m")
	h.create("first", idle+"; exit 6")
	h.create("second", idle)
	h.agent("wait", "first").ok()
	h.agent("wait", "second").ok()
	h.fillDisk(h.state)
	wantContains(t, h.agent("create", "--name", "third", "--", "cat").exits(1).stderr, "no space left")
	h.sandboxd("daemon", "restart").ok()
	h.agent("prompt", "first", "end", "--until", "exited").prints("exited (6)")
	wantEqual(t, "agents", names(h.agent("list", "--json")), "first second")
	h.agent("delete", "--force", "second").ok()
	wantEqual(t, "agents", names(h.agent("list", "--json")), "first")
}

func TestLogFindsWhatARenamedAgentDidBefore(t *testing.T) {
	h := newAgentHost(t)
	h.need("curl")
	h.create("old", "curl -s http://"+api)
	h.agent("wait", "old", "--until", "exited").ok()
	h.agent("rename", "old", "new").ok()
	wantContains(t, h.sandboxd("log", "--agent", "new").ok().stdout, api)
	wantEqual(t, "another name's records", h.sandboxd("log", "--agent", "other").ok().stdout, "")
}

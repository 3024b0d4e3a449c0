package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

type listedSchedule struct {
	Paused bool
	Next   time.Time
	Last   struct{ Agent, Status, Failure string }
}

// schedule creates "job", for a time half a year away, so that it is never due by itself.
func (h *host) schedule(script string, flags ...string) result {
	h.t.Helper()
	cron := fmt.Sprintf("0 0 1 %d *", time.Now().AddDate(0, 6, 0).Month())
	return h.sandboxd(slices.Concat([]string{"schedule", "create", "job", "--cron", cron}, h.runFlags, flags, []string{"--", "sh", "-c", script})...)
}

func (h *host) job() listedSchedule {
	h.t.Helper()
	return data[[]listedSchedule](h.sandboxd("schedule", "list", "--json"))[0]
}

// missYears kills the daemon, and leaves the schedule as years of downtime would.
func (h *host) missYears() {
	h.t.Helper()
	h.kill(h.daemonPID())
	path := h.state + "/state/schedules/job.json"
	h.write(path, regexp.MustCompile(`"since":"\d+`).ReplaceAllString(h.read(path), `"since":"2004`))
}

func TestScheduleRunsOnceAfterDowntimeAndChecksTrustEachTime(t *testing.T) {
	h := newAgentHost(t)
	h.write("sandboxd.toml", "[process]\nenv = [\"WORD=plum\"]\n")
	wantContains(t, h.schedule("true").fails().stderr, "not trusted")
	h.sandboxd("policy", "trust").ok()
	h.schedule("echo $WORD$API_TOKEN >>runs; echo up; read line").ok()
	wantContains(t, h.schedule("true").fails().stderr, "already exists")
	h.missYears()
	eventually(t, "the missed run", func() bool { return strings.Contains(names(h.agent("list", "--json")), "job-") })
	first := h.job().Last.Agent
	h.awaitScreen(first, "up")
	wantContains(t, h.within(first, "sandboxd schedule pause job").fails().stderr, "only the owner")
	h.missYears()
	eventually(t, "the skip", func() bool { return strings.Contains(h.sandboxd("schedule", "list").ok().stdout, "skipped") })
	wantContains(t, h.sandboxd("schedule", "run", "job").fails().stderr, "still going on", first)
	h.agent("stop", first).ok()
	wantEqual(t, "runs", h.read("runs"), "plum\n")

	h.write("sandboxd.toml", "[process]\nenv = [\"WORD=pear\"]\n[network]\nallow = [\"example.com\"]\n")
	h.missYears()
	eventually(t, "the failure", func() bool { return h.job().Last.Status == "failed" })
	wantContains(t, h.sandboxd("schedule", "list").ok().stdout, "has changed since it was trusted", "sandboxd policy trust")
	h.exec("grep", "-rlE", "plum|pear|"+canary, h.state+"/state/schedules").exits(1)
	h.sandboxd("policy", "trust").ok()
	h.sandboxd("schedule", "pause", "job").ok()
	wantEqual(t, "paused", h.job().Paused && h.job().Next.IsZero(), true)
	h.sandboxd("schedule", "run", "job").ok()
	h.awaitScreen(h.job().Last.Agent, "up")
	wantEqual(t, "runs", h.read("runs"), "plum\npear\n")
	h.sandboxd("schedule", "resume", "job").ok()
	wantEqual(t, "a next run", h.job().Next.After(time.Now()), true)
	h.sandboxd("schedule", "delete", "job").ok()
	h.sandboxd("daemon", "restart").ok()
	wantContains(t, h.sandboxd("schedule", "run", "job").fails().stderr, "no schedule is called")
}

func TestScheduleRefusesWhatCouldNotWorkLater(t *testing.T) {
	h := newAgentHost(t)
	for flag, cause := range map[string]string{
		"--cron=61 * * * *":                           "cron expression",
		"--timezone=Mars/Olympus":                     "time zone",
		"--env=A=" + canary:                           "stores no values",
		"--secret=API_TOKEN=example.com":              "comes from a variable",
		"--policy=/dev/stdin":                         "not an ordinary file",
		"--via=http://ada:" + canary + "@127.0.0.1:1": "password",
		"--branch=fix":                                "only the first run",
		"--worktree":                                  "repository",
	} {
		wantContains(t, h.schedule("true", flag).fails().stderr, cause, "hint:")
	}
	wantContains(t, h.sandboxd("schedule", "create", "job", "--cron=@daily", "--", "no-such-program").fails().stderr, "PATH")
	h.sandboxd("schedule", "list").prints("")
	h.exec("grep", "-rl", canary, h.state).exits(1)
}

// heldSecret returns flags that hold a start, in its supervisor, until release is called.
func (h *host) heldSecret() (flags []string, await, release func()) {
	script := h.write(h.root+"/fetch", "#!/bin/sh\necho fetched >>~/held\nuntil test -e ~/released; do sleep 0.02; done\necho a-long-value\n")
	file := h.write(h.root+"/held.toml", fmt.Sprintf("[[secret]]\nname = \"KEY\"\nhosts = [\"example.com\"]\ncommand = [\"sh\", %q]\n", script))
	release = func() { h.write(h.home+"/released", "") }
	return []string{"--allow", "example.com", "--policy", file}, func() {
		eventually(h.t, "the start to be held", func() bool { return h.exec("sh", "-c", "test ! -e ~/held || echo yes").stdout != "" })
	}, release
}

func TestScheduledStartThatOutlivesItsDaemonHappensOnce(t *testing.T) {
	h := newAgentHost(t)
	flags, await, release := h.heldSecret()
	defer release()
	h.schedule("echo run >>runs; echo up; read line", flags...).ok()
	h.missYears()
	h.sandboxd("daemon", "start").ok()
	await()
	h.missYears()
	eventually(t, "the skip", func() bool { return strings.Contains(h.sandboxd("schedule", "list").ok().stdout, "skipped") })
	release()
	name := h.job().Last.Agent
	eventually(t, "the agent", func() bool { return names(h.agent("list", "--json")) == name })
	h.awaitScreen(name, "up")
	wantEqual(t, "runs", h.read("runs"), "run\n")
}

func TestWorktreeAgentIsCreatedOnceThoughTheDaemonIsKilled(t *testing.T) {
	h := newRepoHost(t, "")
	t.Cleanup(func() {
		h.agent("delete", "--force", "fix")
		h.sandboxd("daemon", "stop").ok()
	})
	flags, await, release := h.heldSecret()
	defer release()
	creating := h.start(h.command("sandboxd", slices.Concat([]string{"agent", "create", "--name", "fix", "--worktree"}, h.runFlags, flags,
		[]string{"--", "sh", "-c", "echo run >>runs; echo up; read line"})...))
	await()
	h.kill(h.daemonPID())
	eventually(t, "the next daemon", func() bool { return h.sandboxd("daemon", "status").stdout != "" })
	release()
	creating.wait().ok()
	h.awaitScreen("fix", "up")
	wantEqual(t, "agents", names(h.agent("list", "--json")), "fix")
	wantEqual(t, "worktrees", len(h.trees()), 1)
	wantEqual(t, "supervisors", h.read(h.home+"/held"), "fetched\n")
	h.within("fix", "cat runs; git branch --show-current").prints("run\nagent/fix")
}

// The kills fall later and later in the start. Wherever they do, the outcome must be the same.
func TestWorktreeAgentIsCreatedOnceWhereverTheKillFalls(t *testing.T) {
	h := newRepoHost(t, "")
	t.Cleanup(func() { h.sandboxd("daemon", "stop").ok() })
	h.sandboxd("daemon", "start").ok()
	for i := range 5 {
		name, daemon := fmt.Sprint("a", i), h.daemonPID()
		creating := h.start(h.command("sandboxd", slices.Concat([]string{"agent", "create", "--name", name, "--worktree"}, h.runFlags,
			[]string{"--", "sh", "-c", "echo run >>runs; cat runs; git branch --show-current"})...))
		time.Sleep(time.Duration(i) * 20 * time.Millisecond)
		h.kill(daemon)
		creating.wait().ok()
		h.agent("wait", name, "--until", "exited").ok()
		h.agent("read", name, "--lines", "9").prints("run\nagent/" + name)
		wantEqual(t, "worktrees", len(h.trees()), i+1)
		h.sandboxd("daemon", "start").ok()
	}
}

package integration

import (
	"os"
	"syscall"
	"testing"
)

// untilTimeout repeats a script with a longer limit until its shell had the
// time to say "ready", which a loaded machine can put off.
func untilTimeout(h *host, script string, ready func(*process)) result {
	h.t.Helper()
	for _, limit := range []string{"500ms", "4s", "30s"} {
		p := h.start(h.runCommand("--timeout", limit, "--", "sh", "-c", script))
		eventually(h.t, "the command to start", func() bool { return p.stdout.String() != "" || p.ended() })
		if !p.ended() {
			ready(p)
		}
		if r := p.wait(); r.stdout != "" {
			return r
		}
	}
	h.t.Fatal("the command never got ready")
	return result{}
}

func TestTimeoutAsksFirstAndExits124(t *testing.T) {
	h := newHost(t)
	r := untilTimeout(h, `trap 'echo tidied; exit 0' TERM; echo ready; sleep 999 & wait; wait`, func(*process) {}).exits(124)
	wantContains(t, r.stdout, "tidied")
	wantContains(t, r.stderr, "timed out after")
}

func TestTimeoutKillsWhatIgnoresIt(t *testing.T) {
	h := newHost(t)
	untilTimeout(h, `trap '' TERM; echo ready; sleep 999`, func(*process) {}).exits(124)
}

func TestTimeoutCountsWhileTheRunIsSuspended(t *testing.T) {
	h := newHost(t)
	untilTimeout(h, `trap ': >tidied; exit' TERM; echo ready; kill -STOP $$; sleep 999`, func(p *process) {
		_ = p.cmd.Process.Signal(syscall.SIGSTOP) // these fail only if the time is up already
		defer func() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }()
		eventually(t, "the stopped command to be told", func() bool {
			_, err := os.Stat(h.abs("tidied"))
			return err == nil
		})
	}).exits(124)
}

func TestCommandThatEndsInTimeKeepsItsStatus(t *testing.T) {
	h := newHost(t)
	wantLacks(t, h.sh("exit 3", "--timeout", "1h").exits(3).stderr, "timed out")
	wantContains(t, h.sh("true", "--timeout", "90").exits(125).stderr, "not a length of time", `"90s"`)
}

func TestCapThatCannotBeSetStopsTheStart(t *testing.T) {
	h := newHost(t)
	h.mountTmpfs("/sys/fs/cgroup", "4k")
	for _, limit := range [][]string{{"--memory", "1G"}, {"--cpus", "0.5"}, {"--pids", "100"}} {
		r := h.sh("echo ran", limit...).exits(125)
		wantContains(t, r.stderr, "cannot cap", "is not cgroup v2", "systemd-run --user --scope -p Delegate=yes sandboxd run")
		wantEqual(t, "output", r.stdout, "")
	}
	file := h.write("caps.toml", "[limits]\npids = 100\n")
	h.sh("true", "--policy", file).exits(125)
	h.sh("true", "--policy", file, "--pids", "none").ok()
	wantContains(t, h.sandboxd("doctor").stdout, "warn  caps", "is not cgroup v2")
}

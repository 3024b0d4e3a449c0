package integration

import (
	"strings"
	"syscall"
	"testing"
)

func TestWhoamiNamesTheSandboxByItsSocketAlone(t *testing.T) {
	h := newHost(t)
	h.sandbox("--name", "other")
	r := h.sh("SANDBOXD_AGENT=other sandboxd whoami --json", "--name", "this").ok()
	wantContains(t, r.stdout, `"inside":true`, `"name":"this"`)
	wantContains(t, h.sandboxd("whoami").ok().stdout, "not in a sandbox", "other")
}

func TestRunsLeaveNoFolder(t *testing.T) {
	h := newHost(t)
	h.env = append(h.env, "SANDBOXD_HOME="+h.root+"/"+strings.Repeat("long", 40))
	folders := func() int {
		return len(strings.Fields(h.exec("sh", "-c", `ls "$SANDBOXD_HOME/state/agents"`).ok().stdout))
	}
	killed := h.sandbox("--name", "killed")
	h.run("--", "true").ok()
	h.run("--", "missing").exits(127)
	wantEqual(t, "folders beside one live run", folders(), 1)

	killed.signal(syscall.SIGKILL)
	killed.wait()
	wantEqual(t, "folders after SIGKILL", folders(), 1)
	h.run("--", "true").ok()
	wantEqual(t, "folders after the next run", folders(), 0)
}

package integration

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"

	"sandboxd/integration/lab"
)

// dashboard is `sandboxd top` on a terminal.
type dashboard struct{ *screen }

// displays waits until the last whole frame matches the pattern.
func (d dashboard) displays(pattern string) {
	d.t.Helper()
	var frame string
	if !becomes(func() bool {
		all := d.stdout.String()
		all = all[:max(0, strings.LastIndex(all, ansi.ResetModeSynchronizedOutput))]
		frame = ansi.Strip(all[max(0, strings.LastIndex(all, ansi.SetModeSynchronizedOutput)):])
		return regexp.MustCompile(pattern).MatchString(frame)
	}) {
		d.t.Fatalf("never displayed %q:\n%s", pattern, frame)
	}
}

// visit attaches to the agent under the cursor, which runs echoLines, and comes back.
func (d dashboard) visit(name string) {
	d.t.Helper()
	d.seen = len(d.stdout.String())
	d.types("\r")
	d.shows(ansi.ResetModeAltScreenSaveCursor)
	d.shows("ready")
	d.types("hello\r")
	d.shows("got hello")
	d.types("\x1d")
	d.displays("detached from " + name)
}

func TestTopAnswersAttachesAndStopsAcrossADaemonsDeath(t *testing.T) {
	h := newAgentHost(t)
	wantContains(t, h.sandboxd("top").exits(1).stderr, "needs a terminal", "sandboxd discover")
	h.nameSites()
	h.serveHTTP(lab.FarIP, 80, hello)
	h.create("fix", "#\x1b]0;owned\a\n"+echoLines)
	d := dashboard{h.onTerminal("sandboxd", "top")}
	d.displays(`> fix +idle`)

	f := h.fetcher("--ask-timeout", "2m")
	answer := func(key, verb, outcome string) {
		t.Helper()
		ends := f.fetch(api)
		d.displays(`(?s)1 to answer.*\ds ` + api)
		d.types("g" + key)
		d.displays(verb + " " + api + ` for \S+\?`)
		d.types("y")
		ends(outcome)
		d.displays(`top: \d (working|idle)`)
	}
	answer("a", "approve", "got")
	d.displays(`working +1 +0 +[1-9]\d* B +[1-9]\d* B`)
	h.kill(h.daemonPID())
	answer("r", "reject", "failed")
	d.displays(`(?s)DENIED TO.* 1 ` + api + ":80")

	d.types("g")
	d.displays(`> fix`)
	d.visit("fix")
	d.types(ansi.BracketedPasteStart + "sy" + ansi.BracketedPasteEnd + "sn")
	d.displays("nothing was done")
	wantEqual(t, "stopped by a paste or a no", h.get("fix").Stopped, false)
	check(t, pty.Setsize(d.near, &pty.Winsize{Rows: 3, Cols: 30}))
	d.displays(`^[^\n]*\n> fix[^\n]*\n[^\n]*$`)
	d.types("sy")
	d.displays(`> fix +exited`)
	wantEqual(t, "stopped", h.get("fix").Stopped, true)

	d.types("q")
	d.wait().ok()
	d.shows(ansi.ResetModeAltScreenSaveCursor)
	wantEqual(t, "the terminal echoes", d.modes().Lflag&syscall.ECHO != 0, true)
	wantLacks(t, d.stdout.String(), "\x1b]0;owned")
}

func TestTopReachesOtherMachinesAndOutlastsTheHub(t *testing.T) {
	f := newFleet(t)
	laptop, gpu := f.join("laptop"), f.stranger("gpu")
	gpu.connect(f.key(), "--root", gpu.project, "--serve", "agents").ok()
	gpu.startDaemon()
	laptop.awaitOutput(true, "gpu", "machine", "list")
	f.join("mini")
	laptop.awaitOutput(true, "mini", "machine", "list")
	laptop.create("near", echoLines)
	t.Cleanup(func() { laptop.agent("delete", "--force", "near") })
	laptop.createThere("far", echoLines).ok()
	t.Cleanup(func() { gpu.agent("delete", "--force", "far") })

	d := dashboard{laptop.onTerminal("sandboxd", "top")}
	d.displays(`(?s)> near.*far@gpu.*mini serves you no agents`)
	d.types("j")
	d.visit("far@gpu")
	d.types("sy")
	d.displays(`(?s)> far@gpu +exited.*mini serves you no agents.* 1 mini:22`) // it was asked only once

	f.stopHub(syscall.SIGKILL)
	eventually(t, "the hub to be missed", func() bool { return !laptop.connected() })
	d.types("g")
	d.visit("near")
	d.displays("gpu is offline")
	d.types("q")
	d.wait().ok()
}

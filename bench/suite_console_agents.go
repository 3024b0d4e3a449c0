package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"sandboxd/integration/chromium"
	"sandboxd/internal/audit"
	"sandboxd/internal/hubapi"
)

const (
	consoleAgents  = 2000
	consoleRecords = 1_000_000
	echoPage       = "/w/default/agents/real/echo"
)

// report has a machine that is only an uplink tell of its share of the agents.
func report(up *hubapi.Uplink) error {
	closed := hubapi.Errorf(hubapi.CodeDenied, "ask its owner", "it has no daemon")
	r := hubapi.Report{Withheld: hubapi.Withheld{Log: closed, Questions: closed}}
	for i := range consoleAgents / consoleMachines {
		r.Agents = append(r.Agents, hubapi.Agent{
			ID: strings.ToLower(rand.Text()), Name: fmt.Sprint("agent-", i), Kind: "agent", Status: "working", Started: time.Now(),
			CreatedBy: "owner@example.com (console)", Access: hubapi.MayManage, Command: "claude --continue",
		})
	}
	s, err := up.OpenReports()
	if err != nil {
		return err
	}
	return hubapi.Write(s, r)
}

// fillLog writes the last half hour's records, to a thousand hosts.
func fillLog(dir string) error {
	const files = 20
	start := time.Now().Add(-30 * time.Minute)
	err := os.MkdirAll(dir, 0o700)
	for file := 0; file < files && err == nil; file++ {
		r := audit.Record{Version: audit.Version, Kind: audit.Decision, Port: 443, Verdict: audit.Allow, Reason: "rule", Count: 1}
		if r.Agent, r.AgentID = fmt.Sprint("agent-", file), fmt.Sprint(file); file%5 == 0 {
			r.Verdict = audit.Deny
		}
		var text bytes.Buffer
		lines := json.NewEncoder(&text)
		for i := file; i < consoleRecords && err == nil; i += files {
			r.Time, r.Host = start.Add(time.Duration(i)*time.Millisecond), fmt.Sprintf("h%d.example.com", i%997)
			err = lines.Encode(r)
		}
		name := fmt.Sprintf("%019d.%s.%s.ndjson", start.UnixNano(), r.AgentID, r.Verdict)
		err = cmp.Or(err, os.WriteFile(filepath.Join(dir, name), text.Bytes(), 0o600))
	}
	return err
}

// real runs sandboxd on the one machine that has a daemon.
func (h *crowdedHub) real(words ...string) (string, error) {
	return h.output(append([]string{"env", "SANDBOXD_HOME=" + consoleDir + "/real", "SANDBOXD_ENROLLMENT_KEY=" + h.realKey, sandboxdPath}, words...)...)
}

// joinReal adds that machine, with the log and an agent that echoes.
func (h *crowdedHub) joinReal(ctx context.Context) error {
	key, err := h.store.NewEnrollmentKey(ctx, h.workspace, time.Now())
	if err != nil {
		return err
	}
	h.realKey = key.Encode()
	if err := fillLog(consoleDir + "/real/state/log"); err != nil {
		return err
	}
	for _, words := range [][]string{
		{"connect", "--name", "real", "--non-interactive", "--accept-risk", "--no-service", "--serve", "agents", "--root", workDir},
		{"daemon", "start"},
		{"serve", "console", "log,questions"},
		{"agent", "create", "--name", "echo", "--", "sh", "-c", "stty raw -echo; echo ready; exec cat"},
		{"serve", "share", "echo", "--drive"},
	} {
		if _, err := h.real(words...); err != nil {
			return err
		}
	}
	return nil
}

// awaitPage waits until a page has a text.
func (h *crowdedHub) awaitPage(path, text string) (err error) {
	for began := time.Now(); time.Since(began) < 3*stallLimit; time.Sleep(100 * time.Millisecond) {
		var page string
		if page, err = h.get(path); strings.Contains(page, text) {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("%s never had %q", path, text), err)
}

// keystrokes returns the median milliseconds from a key's event to an event of
// the terminal. The pauses let every process fall asleep, and vary against the frames.
const keystrokes = `(async (event) => {
	const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
	while (!terminal.buffer.active.getLine(0).translateToString().includes("ready")) await sleep(20);
	const times = [];
	for (let i = 0; i < 21; i++) {
		await sleep(20 + i);
		const began = performance.now();
		terminal.textarea.dispatchEvent(new KeyboardEvent("keydown", { key: "x", keyCode: 88 }));
		for (const name of new Set(["onWriteParsed", event])) {
			await new Promise((done) => { const once = terminal[name](() => { once.dispose(); done(); }); });
		}
		times.push(performance.now() - began);
	}
	return times.sort((a, b) => a - b)[10];
})(%q)`

// echoRows types in the agent's page, in Chromium.
func (h *crowdedHub) echoRows(unready error) (rows []row) {
	who := contender{name: sandboxd, missing: missing("chromium")}
	var tab context.Context
	if unready == nil && who.missing == "" {
		var browser *process
		var leave func()
		cmd := command("chromium")
		tab, leave, unready = chromium.Open(cmd, consoleDir+"/chromium", func() (err error) {
			browser, err = startProcess(h.Host, cmd)
			return err
		})
		if browser != nil {
			defer browser.kill()
		}
		if unready == nil {
			defer leave()
			unready = h.openTerminal(tab)
		}
	}
	measure := func(w row, event string) row {
		w.decimals, w.lowerIsBetter = 1, true
		w.cells = alternate(w.label, h.rounds, []contender{who}, func(contender) (float64, error) {
			if unready != nil {
				return 0, unready
			}
			ctx, cancel := context.WithTimeout(tab, stallLimit)
			defer cancel()
			return chromedp.Run(ctx, chromedp.Evaluate[float64](fmt.Sprintf(keystrokes, event), chromedp.EvalAwaitPromise))
		})
		return w
	}
	return []row{
		measure(row{label: "Keystroke in Chromium, until xterm.js has the echo, ms", target: target{atMost: 10}}, "onWriteParsed"),
		measure(row{label: "The same, until the next frame draws it, ms"}, "onRender"),
	}
}

func (h *crowdedHub) openTerminal(tab context.Context) error {
	ctx, cancel := context.WithTimeout(tab, stallLimit)
	defer cancel()
	if _, err := chromedp.Call(ctx, network.SetCookie, network.SetCookieParams{Name: loginCookie, Value: h.cookie, URL: h.origin, Path: "/", Secure: new(true)}); err != nil {
		return err
	}
	return chromedp.Do(ctx, chromedp.Navigate(h.origin+echoPage))
}

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"unicode"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// The steps of the journey that need a machine's consent.

func (j *journey) script(source string) string {
	j.t.Helper()
	return ask(j.browser, chromedp.Evaluate[string](source))
}

// shell types a line into the terminal.
func (j *journey) shell(line string) {
	j.t.Helper()
	j.script(fmt.Sprintf(`terminal.input(%q), ""`, line))
	j.press("\r")
}

// press sends small letters and Enter as a keyboard does. chromedp.KeyEvent sends
// a character even after the page has taken its key, so xterm.js would get two.
func (j *journey) press(keys string) {
	j.t.Helper()
	for _, key := range keys {
		event := input.DispatchKeyEventParams{Key: string(key), Text: string(key), WindowsVirtualKeyCode: int64(unicode.ToUpper(key))}
		for _, event.Type = range []input.DispatchKeyEventType{"keyDown", "keyUp"} {
			_, err := chromedp.Call(j.ctx, input.DispatchKeyEvent, event)
			check(j.t, err)
		}
	}
}

// await waits for a link or a button, and follows it.
func (j *journey) await(text string) {
	j.t.Helper()
	j.sees(text)
	j.follow(text)
}

func (j *journey) refusals() {
	j.follow("Agents")
	j.sees("No agents to show", "sandboxd serve on agents")
	j.review("agents-empty")
	j.follow("Network")
	j.follow("Connections")
	j.sees("No log to read", "sandboxd serve console log")
	j.follow("Questions")
	j.sees("sandboxd serve console questions")

	j.laptop.sandboxd("serve", "on", "agents", "--root", j.laptop.project).ok()
	j.laptop.sandboxd("serve", "console", "log,questions").ok()
	j.t.Cleanup(func() {
		for _, name := range []string{"fix-tests", "research"} {
			j.laptop.agent("delete", "--force", name)
		}
	})
	eventually(j.t, "the refusal to go", func() bool { return !strings.Contains(j.text(), "sandboxd serve") })
}

func (j *journey) probe() {
	j.follow("Services")
	j.follow("Probe")
	j.sees("Machine laptop")
	j.laptop.serveHTTP("127.0.0.1", 8080, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "the api answers") })
	j.follow("Probe all")
	j.find(`(connected|HTTP 200) in [\d.]+ ms`)
	j.review("probed")
}

func (j *journey) question() {
	j.laptop.agent("create", "--name", "research", "--mode", "ask", "--ask-timeout", "2m", "--", "sh", "-c",
		"curl -s http://api.internal; curl -s http://docs.example.com; echo finished; exec cat").ok()
	j.follow("Agents")
	j.await("A connection waits for an answer")
	j.sees("api.internal:80")
	j.review("questions")
	j.follow("Allow for this run")
	j.sees("Approved api.internal")
	j.laptop.awaitScreen("research", "the api answers")
	j.act(chromedp.MouseClickXY(0, 0)) // a list stays as it is under the pointer
	j.sees("docs.example.com:80")
	j.follow("Deny")
	j.laptop.awaitScreen("research", "finished")
}

func (j *journey) createAgent() {
	j.laptop.write("src/main.go", "")
	j.follow("Agents")
	j.follow("New agent")
	for _, bad := range [][2]string{{"command", "no-such-program"}, {"presets", "go"}, {"folder", "absent"}, {"name", "research"}} {
		j.fill("command", "bash --norc", "presets", " ", "folder", "src", "name", "fix-tests", bad[0], bad[1])
		j.enter()
		wantEqual(j.t, "the field that is marked", j.script(`[...document.querySelectorAll("[aria-invalid]")].map(e => e.id + "=" + e.value).join()`), bad[0]+"="+bad[1])
		if bad[0] == "presets" {
			j.sees("sandboxd serve policy")
			j.review("agent-new")
		}
	}
	j.fill("name", "fix-tests")
	j.enter()
	if strings.Contains(j.text(), "built without xterm.js") {
		skip(j.t, "xterm.js is missing: run 'make xterm', which needs npm")
	}
}

func (j *journey) terminal() {
	j.sees("Connected", "bash-")
	j.press("ls\r")
	j.sees("main.go")
	j.shell(`printf '\e[38;2;255;120;0m%s\e[m\n' orange-$((1+1))`)
	j.sees("orange-2")
	wantEqual(j.t, "its colour", j.script(`getComputedStyle([...document.querySelectorAll(".xterm-rows span")].find(e => e.textContent == "orange-2")).color`), "rgb(255, 120, 0)")

	j.shell(`printf '\e[?1049h%s' other-$((1+1)); read; printf '\e[?1049l'`)
	j.sees("other-2")
	wantLacks(j.t, j.text(), "orange-2")
	j.shell("")
	j.sees("orange-2")

	eventually(j.t, "bash's prompt", func() bool { return j.script(`String(terminal.modes.bracketedPasteMode)`) == "true" })
	j.script(`{ const clipboardData = new DataTransfer(); clipboardData.setData("text/plain", "echo pasted-$((1+1)) #\x1b[201~\necho held-$((1+1))");
		terminal.textarea.dispatchEvent(new ClipboardEvent("paste", { clipboardData })); "" }`)
	j.sees("held-$")
	wantLacks(j.t, j.text(), "pasted-2")
	j.shell("")
	j.sees("pasted-2", "held-2")

	wide := j.script(`String(terminal.cols)`)
	j.act(chromedp.EmulateViewport(900, 600))
	eventually(j.t, "a new size", func() bool { return j.script(`String(terminal.cols)`) != wide })
	j.shell(`stty size | tr ' ' x`)
	j.sees(j.script(`terminal.rows + "x" + terminal.cols`))

	j.shell(`printf '\e]0;taken\a\e]52;c;aGk=\a\e]8;;http://example.com\aa-link\e]8;;\a <img src=x>%s\n' $((1+1))`)
	j.sees("x>2")
	wantEqual(j.t, "the title, and links and images", j.script(`document.title + holder.querySelectorAll("a, img, [class*=xterm-underline]").length`), "fix-tests · sandboxd0")

	j.clipboard()

	j.shell(`seq 300000; echo flooded-$((1+1))`)
	j.sees("flooded-2")

	// A repaint would wipe the mark.
	j.shell(`clear; echo waiting-$((1+1)); until [ -e go ]; do sleep 0.05; done; echo missed-$((1+1))`)
	j.sees("waiting-2")
	j.laptop.stopDaemon(syscall.SIGTERM)
	j.sees("Reconnecting")
	j.script(`terminal.write("our-mark"), ""`)
	j.laptop.write("src/go", "")
	j.laptop.startDaemon()
	j.sees("our-markmissed-2", "Connected")

	j.shell(`clear; ls --color -l; curl -sS https://paste.example.com; curl -sS https://registry.example.com; echo done-$((1+1))`)
	j.sees("done-2")
	j.follow("Agents")
	j.review("agents")
	j.follow("fix-tests")
	j.sees("done-2")
	j.review("agent")
}

// clipboard has output try to write and to read it: from the agent, and from a machine that filters nothing.
// Command 7777 means nothing, and shows that what the page does not swallow is noticed.
func (j *journey) clipboard() {
	j.script(`window.leaks = [];
		for (const use of ["write", "writeText", "read", "readText"]) navigator.clipboard[use] = async () => leaks.push(use);
		document.addEventListener("copy", () => leaks.push("copy"), true);
		terminal._core._inputHandler._parser.setOscHandlerFallback((command, step) => step == "END" && leaks.push(command)); ""`)
	j.shell(`printf '\e]52;c;aGk=\a\e]52;c;?\a%s\n' copied-$((1+1))`)
	j.sees("copied-2")
	j.script(`terminal.write("\x1b]52;c;aGk=\x07\x1b]52;c;?\x1b\\\x1b]7777;\x07"), ""`)
	eventually(j.t, "the last command", func() bool { return strings.Contains(j.script(`leaks.join()`), "7777") })
	wantEqual(j.t, "what was not swallowed", j.script(`leaks.join()`), "7777")
}

func (j *journey) connections() {
	j.follow("Network")
	j.follow("Connections")
	j.sees("paste.example.com:443", "api.internal:80", "Top destinations")
	j.review("connections")
	j.fill("agent", "fix-tests", "host", "https://Paste.example.com/x")
	j.enter()
	j.sees("0 allowed", "1 denied", "denied-by-rule")
	wantLacks(j.t, j.text(), "api.internal", "registry.example.com")
	j.laptop.agent("prompt", "fix-tests", "curl -s http://paste.example.com").ok()
	j.sees("paste.example.com:80", "2 denied") // with no reload
	j.script(`document.getElementById("verdict").value = "allow"`)
	j.follow("Filter")
	j.sees("No connections match")
	wantEqual(j.t, "the records of all that reading", strings.Count(j.laptop.sandboxd("log", "--json").ok().stdout, "log/query"), 1)
}

func (j *journey) viewer() {
	const name = "Grace <b>Hopper</b>"
	j.follow("People")
	j.follow(name)
	j.script(`document.getElementById("role").value = "viewer"`)
	j.follow("Save role")
	j.signOut("Ada Lovelace")
	j.signIn("grace@example.com")
	j.follow("Agents")
	j.follow("research")
	j.sees("sandboxd serve share research")
	j.review("agent-refused")
	j.follow("Agents")
	j.follow("fix-tests")
	j.sees("watch, but not type")
	wantLacks(j.t, j.text(), "Stop")
	j.script(`type(new TextEncoder().encode("unwanted")), ""`) // past the page's own check
	j.laptop.agent("prompt", "fix-tests", "echo seen-$((1+1))").ok()
	j.sees("seen-2")
	wantLacks(j.t, j.text(), "unwanted")
	j.signOut(name)
	j.signIn("ada@example.com")
}

func (j *journey) endAgent() {
	j.follow("Agents")
	j.follow("fix-tests")
	j.follow("Stop")
	j.sees("fix-tests is stopped", "exited")
	j.follow("fix-tests")
	j.sees("Delete")
	j.review("agent-ended")
	j.follow("Delete")
	wantEqual(j.t, "the agents", names(j.laptop.agent("list", "--json")), "research")
	j.follow("Changes")
	j.sees("created the agent fix-tests on laptop", "deleted the agent fix-tests", "approved api.internal", "rejected docs.example.com")
}

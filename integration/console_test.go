package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
)

const (
	consolePassword = "correct horse battery"
	joinLink        = `https?://\S+/join/\w+`
)

// firstLink returns the link that a new hub prints for its first owner.
func firstLink(hub *process) string {
	hub.t.Helper()
	hub.expect("hub is listening")
	return regexp.MustCompile(joinLink).FindString(hub.stderr.String())
}

// A journey is a team's first day, in one browser. Each step starts where the last ended.
type journey struct {
	*browser
	fleet  *fleet
	laptop *machine
}

func TestATeamsJourneyInChromium(t *testing.T) {
	f := newFleet(t)
	j := &journey{browser: f.browser(), fleet: f}
	j.firstStart()
	j.invitation()
	j.enrolMachine()
	j.services()
	j.workspacePolicy()
	j.housekeeping()
	j.refusals()
	j.probe()
	j.question()
	j.createAgent()
	j.terminal()
	j.connections()
	j.viewer()
	j.endAgent()
}

func (j *journey) firstStart() {
	j.open(hubURL)
	j.sees("Sign in")
	j.review("login")
	j.open(firstLink(j.fleet.hub))
	j.fill("name", "Ada Lovelace", "email", "ada.example.com", "new_password", "short", "organisation", "Analytical Engines")
	j.enter()
	j.sees("not an email address", "A password has 12")
	j.review("join")
	j.fill("email", "Ada@example.com", "new_password", consolePassword)
	j.enter()
	j.sees("Analytical Engines", "No machines in this workspace yet")
	j.review("machines-empty")
	if cookies := ask(j.browser, chromedp.Evaluate[string](`document.cookie`)); cookies != "" {
		j.t.Errorf("a script can read %s", cookies)
	}
}

func (j *journey) signIn(email string) {
	j.fill("email", email, "password", consolePassword)
	j.enter()
}

func (j *journey) signOut(name string) {
	j.click(name)
	j.follow("Sign out")
}

func (j *journey) invitation() {
	const name = "Grace <b>Hopper</b>"
	j.follow("People")
	j.fill("label", "Grace")
	j.enter()
	j.review("handout")
	link := j.find(joinLink)
	j.signOut("Ada Lovelace")
	j.open(link)
	j.fill("name", name, "email", "grace@example.com", "new_password", consolePassword)
	j.enter()
	j.sees(name, "Add machine")
	j.follow("Policy")
	j.review("policy-member")
	j.signOut(name)
	j.signIn("ADA@example.com")
}

func (j *journey) enrolMachine() {
	j.follow("Add machine")
	j.review("machine-add")
	key := j.find(`sbxd1_\w+`)
	j.follow("Done")
	j.laptop = j.fleet.stranger("laptop")
	j.laptop.connect(key).ok()
	j.laptop.startDaemon()
	j.sees("1 of 1 online") // with no reload
	j.fleet.stranger("build-server").connect(j.fleet.key()).ok()
	j.follow("Machines")
	j.find(`laptop\s+online.*\d k?B`)
	j.review("machines")
}

func (j *journey) services() {
	j.follow("Network")
	j.review("network-empty")
	j.laptop.offer("api", 8080)
	j.follow("Network")
	j.sees("api.internal", "127.0.0.1:8080")
	j.review("network")
}

func (j *journey) workspacePolicy() {
	j.follow("Policy")
	j.fill("deny", "# pastebins\npaste.example.com\nexample.com:0", "only", "*.example.com\n*.internal")
	j.follow("Save policy")
	j.sees("Line 3")
	j.review("policy")
	j.fill("deny", "# pastebins\npaste.example.com")
	j.follow("Save policy")
	j.laptop.awaitOutput(true, "policy of workspace default:2", "policy", "check", "--allow", "*", "paste.example.com:443")
}

func (j *journey) housekeeping() {
	j.follow("Machines")
	j.follow("build-server")
	j.fill("name", "builder")
	j.enter()
	j.follow("builder")
	j.review("machine")
	j.fill("confirm", "builder")
	j.enter()
	j.sees("1 of 1 online")

	j.follow("Settings")
	j.fill("workspace", "research")
	j.enter()
	j.follow("Settings")
	j.review("settings")
	j.follow("Delete…")
	j.review("workspace-delete")
	j.fill("confirm", "research")
	j.enter()

	j.follow("People")
	j.fill("label", "Alan")
	j.enter()
	j.follow("Done")
	j.review("people")
	j.follow("Grace <b>Hopper</b>")
	j.review("person")
	j.follow("Changes")
	j.sees("renamed the machine build-server to builder", "machine laptop", "added deny paste.example.com")
	j.review("changes")
	j.click("Ada Lovelace")
	j.follow("Profile")
	j.review("profile")
	j.follow("Change password")
	j.review("password")
}

func TestOnLoopbackAnAgentsPageGetsNoCookieAndCannotDriveTheConsole(t *testing.T) {
	h := newHost(t)
	h.env = append(h.env, "SANDBOXD_ADMIN_PASSWORD="+consolePassword)
	hub := h.start(h.command("sandboxd", "hub", "serve"))
	hub.expect("hub is listening")
	b := h.browser()
	b.open("http://127.0.0.1:7420/admin")
	b.review("admin-login")
	b.fill("password", consolePassword)
	b.enter()
	b.fill("organisation", "Difference Engines")
	b.enter()
	link := b.find(joinLink)
	b.follow("Done")
	b.review("admin")
	b.open(link)
	b.fill("name", "Charles", "email", "charles@example.com", "new_password", consolePassword)
	b.enter()
	b.sees("No workspace yet")
	b.review("welcome")

	// Even a page that has learnt the console's name cannot use it.
	origin, _, _ := strings.Cut(link, "/join")
	h.serveHTTP("127.0.0.1", 3000, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><p>cookies: [%s]<form method=post action="%s/workspaces"><input name=workspace value=planted><button>Go</button></form>`,
			r.Header.Get("Cookie"), origin)
	})
	for _, host := range []string{"127.0.0.1", "localhost", "hub.localhost"} {
		b.open("http://" + host + ":3000")
		b.sees("cookies: []")
		b.follow("Go")
		b.sees("did not come from the console")
	}
	wantLacks(t, h.sandboxd("hub", "workspace", "list").ok().stdout, "planted")
	b.review("error")

	hub.signal(syscall.SIGTERM)
	hub.wait().ok()
	h.start(h.command("sandboxd", "hub", "serve")).expect("hub is listening")
	b.open(origin)
	b.sees("Charles", "No workspace yet") // the login and the name have survived
	b.open(strings.TrimSpace(h.sandboxd("hub", "reset-link", "Charles@example.com").ok().stdout))
	b.review("reset")
	b.fill("new_password", "another long password")
	b.enter()
	b.sees("No workspace yet")
}

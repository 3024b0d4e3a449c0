package console

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
)

// Who may use each route is stated again here, so that a slip in routes.go shows.
const (
	everyone = "stranger administrator outsider viewer member admin owner"
	platform = "administrator"
	viewers  = "viewer member admin owner"
	members  = "member admin owner"
	admins   = "admin owner"
	// The owner of another organisation gets such a page about their own.
	ownToo = " outsider"
)

var whoMay = map[string]string{
	"/":                     "",
	"GET /static/{file...}": everyone,
	"GET /login":            everyone,
	"POST /login":           everyone,
	"GET /join/{secret}":    everyone,
	"POST /join/{secret}":   everyone,
	"GET /reset/{secret}":   everyone,
	"POST /reset/{secret}":  everyone,
	"GET /admin/login":      everyone,
	"POST /admin/login":     everyone,

	"POST /admin/logout":        platform,
	"GET /admin":                platform,
	"POST /admin/organisations": platform,
	"POST /admin/organisations/{organisation}/invitation": platform,

	"POST /logout":                     viewers + ownToo,
	"GET /{$}":                         viewers + ownToo,
	"GET /profile":                     viewers + ownToo,
	"POST /profile":                    viewers + ownToo,
	"GET /profile/password":            viewers + ownToo,
	"POST /profile/password":           viewers + ownToo,
	"POST /profile/logins/{login}/end": "viewer", // whose login it is
	"GET /changes":                     viewers + ownToo,
	"GET /people":                      viewers + ownToo,
	"POST /invitations":                admins + ownToo,
	"POST /links/{link}/withdraw":      admins,
	"GET /people/{person}":             admins,
	"POST /people/{person}/role":       admins,
	"POST /people/{person}/reset":      admins,
	"POST /people/{person}/logout":     admins,
	"POST /people/{person}/remove":     admins,
	"GET /settings":                    admins + ownToo,
	"POST /settings":                   admins + ownToo,
	"POST /workspaces":                 admins + ownToo,

	"GET /w/{workspace}/delete":                     admins,
	"POST /w/{workspace}/delete":                    admins,
	"GET /w/{workspace}/machines":                   viewers,
	"POST /w/{workspace}/machines":                  members,
	"GET /w/{workspace}/machines/{machine}":         viewers,
	"POST /w/{workspace}/machines/{machine}/rename": members,
	"POST /w/{workspace}/machines/{machine}/delete": members,
	"GET /w/{workspace}/network":                    viewers,
	"GET /w/{workspace}/policy":                     viewers,
	"POST /w/{workspace}/policy":                    admins,

	"POST /w/{workspace}/network":                          members,
	"GET /w/{workspace}/network/connections":               viewers,
	"GET /w/{workspace}/network/questions":                 viewers,
	"POST /w/{workspace}/network/questions/{machine}":      members,
	"GET /w/{workspace}/agents":                            viewers,
	"GET /w/{workspace}/agents/new":                        members,
	"POST /w/{workspace}/agents":                           members,
	"GET /w/{workspace}/agents/{machine}/{agent}":          viewers,
	"GET /w/{workspace}/agents/{machine}/{agent}/terminal": viewers,
	"POST /w/{workspace}/agents/{machine}/{agent}/stop":    members,
	"POST /w/{workspace}/agents/{machine}/{agent}/delete":  members,
}

// A walk has something for every wildcard to name. All that is private has "private" in its name.
type walk struct {
	*site
	people  map[string]*visitor
	target  *visitor
	machine store.Actor
	empty   string // an organisation
}

func newWalk(t *testing.T) walk {
	s := newSite(t)
	owner := s.owner()
	owner.post("/settings", "organisation", "private team").done()
	owner.post("/workspaces", "workspace", "private").done()
	w := walk{site: s, people: map[string]*visitor{"owner": owner, "outsider": s.outsider()}}
	for _, role := range []store.Role{store.Viewer, store.Member, store.Admin} {
		w.people[string(role)] = owner.invite(string(role), role)
	}
	w.target, w.machine = owner.invite("private-person", store.Viewer), owner.machine("private", "private-machine")
	must(s.Store.RegisterService(t.Context(), w.machine, hubapi.Service{Name: "private-service", Port: 1}))
	must(s.Store.AddVirtualHost(t.Context(), w.machine, hubapi.VirtualHost{Host: "private.internal", Service: "private-service"}))
	w.empty = must(s.Store.CreateOrganisation(t.Context(), "Empty"))
	return w
}

func (w walk) as(who string) *visitor {
	switch who {
	case "stranger":
		return w.stranger()
	case "administrator":
		return w.administrator()
	}
	return w.people[who].again()
}

// address makes anew whatever a request may use up.
func (w walk) address(pattern, workspace string) (method, path string) {
	ctx, owner := w.t.Context(), w.people["owner"].Person
	method, path, ok := strings.Cut(pattern, " ")
	if !ok {
		return "GET", "/nowhere"
	}
	invitation := func() string { return must(w.Store.Invite(ctx, owner, store.Viewer, "private guest", w.Now())) }
	return method, regexp.MustCompile(`\{.*?\}`).ReplaceAllStringFunc(path, func(wildcard string) string {
		switch wildcard {
		case "{$}":
			return ""
		case "{file...}":
			return "console.css"
		case "{workspace}":
			return workspace
		case "{machine}":
			return w.machine.Machine
		case "{agent}":
			return "0123456789ab"
		case "{person}":
			return w.target.ID
		case "{organisation}":
			return w.empty
		case "{login}":
			return must(w.Store.Login(ctx, w.as("viewer").cookies[loginCookie], w.Now())).ID
		case "{link}":
			return must(w.Store.Link(ctx, invitation(), w.Now())).ID
		case "{secret}":
			if strings.HasPrefix(path, "/join") {
				return invitation()
			}
			return must(w.Store.OfferReset(ctx, owner, w.target.ID, w.Now()))
		}
		w.t.Fatalf("the walk has nothing for %s in %s", wildcard, pattern)
		return ""
	})
}

func (w walk) lastChange() int64 {
	return must(w.Store.Changes(w.t.Context(), store.FirstOrganisation, 1<<62, 1))[0].Number
}

func (a answer) turnedAway() bool {
	signIn := a.status == http.StatusSeeOther && strings.Contains(a.header.Get("Location"), "/login") && len(a.header["Set-Cookie"]) == 0
	return signIn || a.status == http.StatusForbidden || a.status == http.StatusNotFound
}

func TestEveryRouteAdmitsExactlyWhoItShould(t *testing.T) {
	w := newWalk(t)
	if len(w.routes()) != len(whoMay) {
		t.Errorf("%d routes, and %d in the test", len(w.routes()), len(whoMay))
	}
	for _, route := range w.routes() {
		may, known := whoMay[route.pattern]
		if !known {
			t.Fatalf("the test does not know who may use %s", route.pattern)
		}
		for who := range strings.FieldsSeq(everyone) {
			w.advance(60e9) // past the limits on guesses
			v := w.as(who)
			method, path := w.address(route.pattern, "private")
			before := w.lastChange()
			got := v.send(v.request(method, path, strings.NewReader("role=viewer")))
			allowed := slices.Contains(strings.Fields(may), who)
			if got.turnedAway() == allowed || got.status == http.StatusInternalServerError {
				t.Errorf("%s as %s: status %d", route.pattern, who, got.status)
			}
			if (!allowed || who == "outsider" || method == "GET") && w.lastChange() != before {
				t.Errorf("%s as %s changed something", route.pattern, who)
			}
			if (who == "outsider" || who == "stranger") && !strings.Contains(route.pattern, "{secret}") &&
				strings.Contains(got.body, "private") && got.status != http.StatusSeeOther {
				t.Errorf("%s shows the %s something private: %s", route.pattern, who, got.body)
			}
			if policy := got.header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'; script-src 'self';") {
				t.Errorf("%s has the policy %q", route.pattern, policy)
			}
		}
	}
}

func TestAMachineIsNotFoundThroughAnotherWorkspace(t *testing.T) {
	w := newWalk(t)
	for _, route := range w.routes() {
		for who, workspace := range map[string]string{"outsider": "theirs", "owner": "default"} {
			if strings.Contains(route.pattern, "{machine}") {
				v := w.as(who)
				method, path := w.address(route.pattern, workspace)
				v.send(v.request(method, path, strings.NewReader("name=taken&confirm=private-machine"))).want(http.StatusNotFound)
			}
		}
	}
	w.as("viewer").get("/w/private/machines").want(http.StatusOK, "private-machine")
	outsider := w.as("outsider")
	if outsider.get("/w/private/machines").body != outsider.get("/w/absent/machines").body {
		t.Error("another organisation's workspace can be told from one that does not exist")
	}
}

func TestNoOtherPageCanSendAFormOrOpenASocket(t *testing.T) {
	w := newWalk(t)
	origin := string(w.origin)
	for _, route := range w.routes() {
		v := w.as("owner")
		if route.role == administrator {
			v = w.as("administrator")
		}
		method, path := w.address(route.pattern, "private")
		for _, other := range []string{"", "null", "http://127.0.0.1:7420", strings.Replace(origin, "7420", "3000", 1), origin + ".example.test"} {
			r := v.request(method, path, nil)
			if r.Header.Set("Origin", other); other == "" {
				r.Header.Del("Origin")
			}
			if method == "GET" {
				r.Header.Set("Upgrade", "websocket")
			}
			v.send(r).want(http.StatusForbidden, "did not come from the console")
		}
	}
}

func TestMarkupStaysTextOnEveryPage(t *testing.T) {
	const markup = `"'></textarea></title><x-bad>`
	w := newWalk(t)
	owner := w.as("owner")
	owner.post("/settings", "organisation", markup).done()
	owner.post("/profile", "name", markup, "email", owner.Email).done()
	owner.post("/invitations", "label", markup, "role", "viewer").want(http.StatusOK, markup)
	owner.post("/w/private/policy", "deny", "# "+markup, "version", "0").done()
	w.target.post("/profile", "name", markup, "email", w.target.Email).done()
	must(w.Store.Connect(t.Context(), must(w.Store.Credential(t.Context(), w.machine.Machine)), markup))
	must(w.Store.RegisterService(t.Context(), w.machine, hubapi.Service{Name: "api", Port: 1, Agent: markup}))
	escaped := 0
	for _, route := range w.routes() {
		for _, who := range []string{"owner", "viewer", "administrator"} {
			v := w.as(who)
			v.cookies[noticeCookie] = "<x-bad>"
			method, path := w.address(route.pattern, "private")
			got := v.send(v.request(method, path+"?next=%22><x-bad>", strings.NewReader("confirm=<x-bad>&workspace=<x-bad>&email=<x-bad>&only=<x-bad>")))
			if strings.Contains(got.body, "<x-bad") {
				t.Errorf("%s as %s: %s", route.pattern, who, got.body)
			}
			escaped += strings.Count(got.body, "&lt;/title&gt;&lt;x-bad")
		}
	}
	if escaped < len(w.routes()) {
		t.Errorf("the markup was shown only %d times", escaped)
	}
}

func TestPagesNameNothingOutsideAndNothingInline(t *testing.T) {
	forbidden := regexp.MustCompile(`(src|href|action)="(https?:)?//|url\(|@import|<script>|<style| style=| on[a-z]+=`)
	for _, name := range slices.Concat(must(filepath.Glob("pages/*")), must(filepath.Glob("static/*.*s")), []string{"frame.html"}) {
		if found := forbidden.Find(must(os.ReadFile(name))); found != nil {
			t.Errorf("%s has %s", name, found)
		}
	}
}

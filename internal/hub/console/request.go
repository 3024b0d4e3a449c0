package console

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"sandboxd/internal/hint"
	"sandboxd/internal/hub/account"
	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
)

const (
	loginCookie         = "sandboxd_login"
	administratorCookie = "sandboxd_admin"
	workspaceCookie     = "sandboxd_workspace" // the one last seen
	noticeCookie        = "sandboxd_notice"    // what the last form did
)

// A request has passed its route's checks. Its context ends within a second of
// its login ending, its role changing, its workspace going or the hub stopping.
type request struct {
	*http.Request
	w       http.ResponseWriter
	console *Console
	from    netip.Addr

	login      store.Login
	workspaces []store.Workspace // of the login's organisation
	workspace  store.Workspace   // the one in the path, or else the one last seen

	status   int
	problems map[string]string // by field; "" is the form as a whole
}

func (r *request) actor() store.Actor {
	return store.Actor{Workspace: r.workspace.ID, Person: r.login.Person.ID}
}

func (r *request) client() account.Client {
	return account.Client{Address: r.from, Browser: browser(r.UserAgent())}
}

// browser says enough of a user agent to tell one's logins apart.
func browser(agent string) string {
	first := func(otherwise string, marks ...string) string {
		for _, mark := range marks {
			if strings.Contains(agent, mark) {
				return mark
			}
		}
		return otherwise
	}
	return first("A browser", "Firefox", "Chrome", "Safari") + " on " +
		first("an unknown system", "Android", "iPhone", "iPad", "Windows", "Mac", "Linux")
}

func (r *request) workspacePath() string { return "/w/" + r.workspace.Name }

// typed returns a field without the spaces around it.
func (r *request) typed(field string) string { return strings.TrimSpace(r.PostFormValue(field)) }

// cookieName has, under https, the prefix that keeps other hosts of the domain from setting the cookie.
func (r *request) cookieName(name string) string {
	if r.console.origin.secure() {
		return "__Host-" + name
	}
	return name
}

func (r *request) cookie(name string) string {
	cookie, err := r.Cookie(r.cookieName(name))
	if err != nil {
		return ""
	}
	value, _ := url.QueryUnescape(cookie.Value) // a malformed one is empty
	return value
}

// setCookie deletes the cookie if lifetime is negative.
func (r *request) setCookie(name, value string, lifetime time.Duration) {
	http.SetCookie(r.w, &http.Cookie{
		Name: r.cookieName(name), Value: url.QueryEscape(value), Path: "/", MaxAge: int(lifetime / time.Second),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.console.origin.secure(),
	})
}

func (r *request) deleteCookie(name string) { r.setCookie(name, "", -time.Second) }

func (r *request) redirect(path string) error {
	http.Redirect(r.w, r.Request, path, http.StatusSeeOther)
	return nil
}

// done leads from a form to a page that says what it did.
func (r *request) done(path, notice string) error {
	r.setCookie(noticeCookie, notice, time.Minute)
	return r.redirect(path)
}

// fail shows an error: on the form again if there is one, and otherwise alone.
func (r *request) fail(err error, again handler) {
	if errors.Is(err, errSignedOut) {
		_ = r.redirect(r.loginPath()) // it never fails
		return
	}
	r.problems = map[string]string{}
	r.blame(err)
	if again != nil && r.status != http.StatusInternalServerError {
		if err = again(r); err == nil {
			return
		}
		clear(r.problems)
		r.blame(err)
	}
	var said []string
	for _, problem := range r.problems {
		said = append(said, problem)
	}
	clear(r.problems)
	if err := r.show("error", failureTitle(r.status), said); err != nil {
		http.Error(r.w, "The console cannot show this page.", http.StatusInternalServerError)
	}
}

func failureTitle(status int) string {
	switch status {
	case http.StatusNotFound:
		return "Not found"
	case http.StatusForbidden:
		return "Not allowed"
	}
	return "That did not work"
}

func (r *request) loginPath() string {
	switch {
	case strings.HasPrefix(r.URL.Path, "/admin"):
		return "/admin/login"
	case r.Method == http.MethodGet && r.URL.Path != "/":
		return "/login?" + url.Values{"next": {r.URL.RequestURI()}}.Encode()
	}
	return "/login"
}

// blame files an error under its field, and sets the status. The hub's own troubles go to its log instead.
func (r *request) blame(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			r.blame(err)
		}
		return
	}
	field, code := "", hubapi.CodeOf(err)
	if at, ok := errors.AsType[*account.FieldError](err); ok {
		field = at.Field
	}
	switch code {
	case "":
		if r.Context().Err() == nil {
			r.console.Complain("a console request failed", "route", r.Pattern, "error", err)
		}
		r.status, r.problems[""] = http.StatusInternalServerError, "The hub cannot do that now. Try again; its log has the cause."
		return
	case hubapi.CodeNotFound, hubapi.CodeRevoked:
		r.status = http.StatusNotFound
	case hubapi.CodeUnauthorized:
		r.status = http.StatusForbidden
	case hubapi.CodeRateLimited:
		r.status = http.StatusTooManyRequests
	case hubapi.CodeUnavailable:
		r.status = http.StatusServiceUnavailable
	default:
		r.status = http.StatusUnprocessableEntity
	}
	r.problems[field] = explanation(err)
}

// explanation is an error and its hint. It puts no full stop after a command, where it would be copied too.
func explanation(err error) string {
	advice := sentence(hint.Of(err))
	if strings.Contains(advice, ": sandboxd ") {
		advice = strings.TrimSuffix(advice, ".")
	}
	return strings.TrimSpace(sentence(err.Error()) + " " + advice)
}

func sentence(text string) string {
	if text == "" {
		return ""
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:] + "."
}

// confirm refuses a deletion unless its subject's name was typed.
func (r *request) confirm(name string) error {
	if strings.EqualFold(r.typed("confirm"), name) {
		return nil
	}
	return account.At("confirm", hubapi.Errorf(hubapi.CodeInvalid, "", "type “%s” to confirm", name))
}

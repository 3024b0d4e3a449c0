package console

import (
	"net/url"
	"strings"

	"sandboxd/internal/hub/account"
	"sandboxd/internal/hub/store"
)

func (c *Console) loginPage(r *request) error { return r.show("login", "Sign in", r.FormValue("next")) }

func (c *Console) signIn(r *request) error {
	cookie, err := c.accounts.SignIn(r.Context(), r.client(), r.typed("email"), r.PostFormValue("password"))
	if err != nil {
		c.Complain("sign-in refused", "from", r.from, "error", err)
		return err
	}
	return c.enter(r, cookie, r.FormValue("next"))
}

// enter gives the browser its login in place of any other, and leads to a path of the console.
func (c *Console) enter(r *request, cookie, next string) error {
	if old, err := c.Store.Login(r.Context(), r.cookie(loginCookie), c.Now()); err == nil {
		if err := c.Store.EndLogin(r.Context(), old.Person, old.ID); err != nil {
			return err
		}
	}
	r.setCookie(loginCookie, cookie, account.LoginLifetime)
	if _, err := url.ParseRequestURI(next); err != nil || !strings.HasPrefix(next, "/") {
		next = "/"
	}
	return r.redirect(string(c.origin) + next) // whatever follows the slash, the host is ours
}

func (c *Console) signOut(r *request) error {
	if err := c.Store.EndLogin(r.Context(), r.login.Person, r.login.ID); err != nil {
		return err
	}
	r.deleteCookie(loginCookie)
	return r.done("/login", "You have signed out.")
}

// link finds the link in the path, if it is of the kind that the route is for.
func (c *Console) link(r *request, invitation bool) (store.Link, error) {
	// A link at the end of a sentence takes its punctuation along.
	l, err := c.Store.Link(r.Context(), strings.TrimRight(r.PathValue("secret"), `.,;)>"' `), c.Now())
	if err == nil && (l.Role != "") != invitation {
		err = store.DeadLink()
	}
	return l, err
}

func (c *Console) joinPage(r *request) error {
	l, err := c.link(r, true)
	if err != nil {
		return err
	}
	if l.Issuer == "" {
		l.OrganisationName = "" // nobody has chosen one yet
		return r.show("join", "Set up the hub", l)
	}
	return r.show("join", "Join "+l.OrganisationName, l)
}

func (r *request) profile() account.Profile {
	return account.Profile{Name: r.typed("name"), Email: r.typed("email")}
}

func (c *Console) join(r *request) error {
	l, err := c.link(r, true)
	if err != nil {
		return err
	}
	cookie, err := c.accounts.Register(r.Context(), r.client(), l, r.profile(), r.PostFormValue("new_password"), r.typed("organisation"))
	if err != nil {
		return err
	}
	return c.enter(r, cookie, "/")
}

func (c *Console) resetPage(r *request) error {
	l, err := c.link(r, false)
	if err != nil {
		return err
	}
	return r.show("reset", "Choose a new password", l)
}

func (c *Console) reset(r *request) error {
	l, err := c.link(r, false)
	if err != nil {
		return err
	}
	cookie, err := c.accounts.Reset(r.Context(), r.client(), l, r.PostFormValue("new_password"))
	if err != nil {
		return err
	}
	return c.enter(r, cookie, "/")
}

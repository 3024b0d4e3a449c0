package console

import (
	"sandboxd/internal/hub/account"
	"sandboxd/internal/hub/store"
)

func (c *Console) adminLoginPage(r *request) error {
	return r.show("admin-login", "Platform administrator", c.accounts.HasAdministrator())
}

func (c *Console) adminSignIn(r *request) error {
	cookie, err := c.accounts.SignInAdministrator(r.Context(), r.client(), r.PostFormValue("password"))
	if err != nil {
		c.Complain("administrator's sign-in refused", "from", r.from, "error", err)
		return err
	}
	c.Log.Info("the platform administrator signed in", "from", r.from)
	r.setCookie(administratorCookie, cookie, account.AdministratorLifetime)
	return r.redirect("/admin")
}

func (c *Console) adminSignOut(r *request) error {
	if err := c.Store.EndLogin(r.Context(), store.Person{}, r.login.ID); err != nil {
		return err
	}
	r.deleteCookie(administratorCookie)
	return r.done("/admin/login", "You have signed out.")
}

func (c *Console) adminPage(r *request) error {
	organisations, err := c.Store.Organisations(r.Context())
	if err != nil {
		return err
	}
	return r.show("admin", "Organisations", organisations)
}

func (c *Console) createOrganisation(r *request) error {
	name, err := account.CanonicalName(r.typed("organisation"))
	if err != nil {
		return account.At("organisation", err)
	}
	id, err := c.Store.CreateOrganisation(r.Context(), name)
	if err != nil {
		return err
	}
	return c.handOutFirst(r, id)
}

func (c *Console) inviteFirstOwner(r *request) error {
	return c.handOutFirst(r, r.PathValue("organisation"))
}

func (c *Console) handOutFirst(r *request, organisation string) error {
	secret, err := c.Store.InviteFirstOwner(r.Context(), organisation, store.Administrator, c.Now())
	if err != nil {
		return err
	}
	return r.show("handout", "First invitation", handout{
		c.origin.invitation(secret), "Whoever opens it becomes the organisation's owner. It works once, for 7 days.", "/admin",
	})
}

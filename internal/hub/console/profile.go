package console

import "sandboxd/internal/hub/store"

func (c *Console) profilePage(r *request) error {
	logins, err := c.Store.Logins(r.Context(), r.login.Person, c.Now())
	if err != nil {
		return err
	}
	return r.show("profile", "Profile", struct {
		Logins []store.Login
		This   string
	}{logins, r.login.ID})
}

func (c *Console) setProfile(r *request) error {
	if err := c.accounts.SetProfile(r.Context(), r.client(), r.login.Person, r.profile(), r.PostFormValue("password")); err != nil {
		return err
	}
	return r.done("/profile", "Your profile is saved.")
}

func (c *Console) passwordPage(r *request) error { return r.show("password", "Change password", nil) }

func (c *Console) setPassword(r *request) error {
	if err := c.accounts.SetPassword(r.Context(), r.client(), r.login, r.PostFormValue("password"), r.PostFormValue("new_password")); err != nil {
		return err
	}
	return r.done("/profile", "Your password is changed, and your other logins have ended.")
}

func (c *Console) endLogin(r *request) error {
	if err := c.Store.EndLogin(r.Context(), r.login.Person, r.PathValue("login")); err != nil {
		return err
	}
	return r.done("/profile", "That login has ended.")
}

package uplink

import (
	"bytes"
	"cmp"
	"context"
	"os"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/layout"
)

// Application is a wish to join a workspace. Only Key is required.
type Application struct {
	Key         hubapi.EnrollmentKey
	MachineName string
	Workspace   string // Membership.Name
	Root        string
	Via         Via
	Replace     bool // a membership of that name at another hub
}

// Plan checks an application, and returns the membership that it would make.
// What it leaves out is kept from an earlier enrolment in the same workspace.
func (a Application) Plan(d dirs.Dirs) (m Membership, err error) {
	all, err := ReadMemberships(d)
	if err != nil {
		return m, err
	}
	// A hub that moves keeps its pin.
	same := func(old Membership) bool {
		return old.Workspace == a.Key.Workspace && (old.Hub.URL == a.Key.Hub.URL || len(old.Hub.Pin) > 0 && bytes.Equal(old.Hub.Pin, a.Key.Hub.Pin))
	}
	for _, old := range all {
		if same(old) {
			m = old
		}
	}
	name, err := hubapi.CanonicalName("workspace", cmp.Or(a.Workspace, m.Name, a.Key.Workspace))
	if err != nil {
		return m, err
	}
	if m.Name != "" && m.Name != name {
		return m, hubapi.Errorf(hubapi.CodeTaken, "leave --workspace out", "this machine is in that workspace already, and calls it %q", m.Name)
	}
	if i := all.index(name); i >= 0 && !same(all[i]) && !a.Replace {
		return m, hubapi.Errorf(hubapi.CodeTaken, "give the new one another name here with --workspace, or give up the old one with --replace",
			"this machine is in another workspace called %q, at %s", name, all[i].Hub.URL)
	}
	m.Name, m.Hub, m.Workspace, m.Via = name, a.Key.Hub, a.Key.Workspace, cmp.Or(a.Via, m.Via)
	host, _ := os.Hostname() // without one, the error below asks for a name
	if m.MachineName, err = hubapi.CanonicalMachineName(cmp.Or(a.MachineName, m.MachineName, host)); err != nil {
		return m, err
	}
	if a.Root != "" {
		m.Root, err = layout.CheckRoot(d, a.Root)
	}
	return m, err
}

// Enroll spends the key on a membership that Plan returned, and stores it.
func Enroll(ctx context.Context, d dirs.Dirs, key hubapi.EnrollmentKey, m Membership) (Membership, error) {
	self, err := ensureIdentity(d)
	if err != nil {
		return m, err
	}
	dial, err := m.Via.dialer()
	if err != nil {
		return m, err
	}
	if m.Membership, err = hubapi.Enroll(ctx, key, hubapi.Identity(self), m.MachineName, dial); err != nil {
		return m, err
	}
	return m, changeMemberships(d, func(all Memberships) (Memberships, error) {
		if i := all.index(m.Name); i >= 0 {
			all[i] = m
			return all, nil
		}
		return append(all, m), nil
	})
}

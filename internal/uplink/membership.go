package uplink

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/serving"
)

const (
	identityFile    = "identity.json"
	membershipsFile = "memberships.json"
)

// Membership is this machine's place in one workspace.
type Membership struct {
	hubapi.Membership
	// Name is what this machine calls the workspace: the hub's name for it,
	// unless two hubs use the same.
	Name        string           `json:"name"`
	MachineName string           `json:"machine_name"`
	Root        string           `json:"root,omitempty"` // the folder that other machines may be let into
	Via         Via              `json:"via,omitzero"`
	Serving     serving.Settings `json:"serving,omitzero"`
}

// Memberships are in the order of joining. The first is the default.
type Memberships []Membership

// ReadMemberships reads one small file, if there is one.
func ReadMemberships(d dirs.Dirs) (Memberships, error) {
	return load[Memberships](path(d, membershipsFile))
}

func (all Memberships) index(name string) int {
	return slices.IndexFunc(all, func(m Membership) bool { return name == "" || strings.EqualFold(m.Name, name) })
}

// ErrNotEnrolled says that the machine has joined no workspace.
var ErrNotEnrolled = errors.New("this machine is in no workspace")

// Find returns the workspace of that name, or the default one for "".
func (all Memberships) Find(name string) (Membership, error) {
	if i := all.index(name); i >= 0 {
		return all[i], nil
	}
	if len(all) == 0 {
		return Membership{}, hint.Wrap(ErrNotEnrolled, "join one with 'sandboxd connect'")
	}
	var names []string
	for _, m := range all {
		names = append(names, m.Name)
	}
	return Membership{}, hubapi.Errorf(hubapi.CodeNotFound, "it is in: "+strings.Join(names, ", "),
		"this machine is in no workspace called %.80q", name)
}

// locked runs a change to the files that commands and the daemon both write.
func locked(d dirs.Dirs, change func() error) error {
	lock := flock.New(path(d, "lock"), flock.SetPermissions(0o600))
	if err := errors.Join(os.MkdirAll(path(d), 0o700), lock.Lock()); err != nil {
		return hint.Wrap(err, "make sure that %s is writable", d.State)
	}
	defer lock.Close()
	return change()
}

func changeMemberships(d dirs.Dirs, change func(Memberships) (Memberships, error)) error {
	return locked(d, func() error {
		all, err := ReadMemberships(d)
		if err == nil {
			all, err = change(all)
		}
		if err != nil {
			return err
		}
		return save(path(d, membershipsFile), all)
	})
}

// Amend changes a membership's settings, and with first makes it the default.
// The daemon acts on them at its next Reload.
func Amend(d dirs.Dirs, name string, first bool, change func(*Membership)) (m Membership, err error) {
	err = changeMemberships(d, func(all Memberships) (Memberships, error) {
		if m, err = all.Find(name); err != nil {
			return nil, err
		}
		i := all.index(name)
		change(&m)
		if all[i] = m; first {
			all = slices.Insert(slices.Delete(all, i, i+1), 0, m)
		}
		return all, nil
	})
	return m, err
}

// forget removes a membership and its records, unless a later enrolment has replaced it.
func forget(d dirs.Dirs, m Membership) error {
	return changeMemberships(d, func(all Memberships) (Memberships, error) {
		i := all.index(m.Name)
		if i < 0 || all[i].Machine != m.Machine {
			return all, nil
		}
		return slices.Delete(all, i, i+1), os.RemoveAll(path(d, workspacesFolder, m.Name))
	})
}

// identity is the same in every workspace, and outlasts them.
type identity struct {
	Installation string             `json:"installation"`
	Key          ed25519.PrivateKey `json:"key"`
}

func readIdentity(d dirs.Dirs) (identity, error) {
	self, err := load[identity](path(d, identityFile))
	if err == nil && len(self.Key) != ed25519.PrivateKeySize {
		err = hint.Wrap(fmt.Errorf("%s does not hold this machine's key", path(d, identityFile)),
			"restore it from a backup, or delete it and run 'sandboxd connect'")
	}
	return self, err
}

// ensureIdentity makes the machine's key if it has none.
func ensureIdentity(d dirs.Dirs) (self identity, err error) {
	err = locked(d, func() error {
		if _, err := os.Lstat(path(d, identityFile)); !os.IsNotExist(err) {
			self, err = readIdentity(d)
			return err
		}
		self.Installation = rand.Text()
		if _, self.Key, err = ed25519.GenerateKey(nil); err != nil {
			return err
		}
		return save(path(d, identityFile), self)
	})
	return self, err
}

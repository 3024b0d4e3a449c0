package remote

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sandboxd/internal/agent"
	"sandboxd/internal/hint"
	"sandboxd/internal/localapi"
	"sandboxd/internal/project"
	"sandboxd/internal/serving"
)

// Home names the home of the caller's sandbox with this id, since the folder's
// own may hold the logins of the owner's agents. An agent's lasts no longer than the sandbox.
func (v *Visit) Home(id string) (string, error) {
	if v.Caller.Agent.Owner() {
		id = v.Caller.Machine.ID
	}
	if strings.ContainsAny(id, "/.") { // a machine's id is the hub's word
		return "", fmt.Errorf("%q is not a machine's id", id)
	}
	return agent.GuestHome(id), nil
}

// placeAgent returns the policy and the first folder of the agent with this id, which the caller asks for.
func (v *Visit) placeAgent(id string, r localapi.Create, widest serving.Policy) (source project.Source, dir string, err error) {
	asked := serving.Policy{Dir: v.Root, Flags: r.Flags}
	for _, p := range r.Policies {
		asked.Files = append(asked.Files, serving.File{Name: p.Name, Dir: v.Root, Text: p.Text})
	}
	home, err := v.Home(id)
	if err == nil {
		dir, err = v.WorkDir(r.Dir)
	}
	if err == nil {
		source, err = v.source(home, asked, widest)
	}
	if errors.Is(err, fs.ErrPermission) {
		return source, "", localapi.Coded(localapi.Denied, err)
	}
	return source, dir, localapi.Coded(localapi.Invalid, err)
}

// WorkDir returns the folder that a caller names, which must lie in the root.
func (v *Visit) WorkDir(dir string) (string, error) {
	root := v.Root
	const advice = "give a folder in the workspace root, relative to it"
	relative := filepath.Clean(dir)
	if filepath.IsAbs(dir) {
		relative, _ = filepath.Rel(root, dir) // both are absolute
	}
	if relative == "." {
		return root, nil
	}
	top, err := os.OpenRoot(root)
	if err != nil {
		return "", err
	}
	defer top.Close()
	info, err := top.Stat(relative)
	errno, system := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", hint.Wrap(fmt.Errorf("there is no folder %.200q in the workspace root", dir), advice)
	case system:
		return "", hint.Wrap(fmt.Errorf("cannot enter %.200q: %w", dir, errno), advice)
	case err != nil:
		return "", hint.Wrap(fmt.Errorf("%.200q is outside the workspace root", dir), advice)
	case !info.IsDir():
		return "", hint.Wrap(fmt.Errorf("%.200q is not a folder", dir), advice)
	}
	return filepath.Join(root, relative), nil
}

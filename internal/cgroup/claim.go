package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sandboxd/internal/hint"
)

// Mount is where the kernel's cgroups are.
const Mount = "/sys/fs/cgroup"

// machine is where a cgroup is looked for.
type machine struct {
	mount      string
	membership string // /proc/self/cgroup
	bus        string // the socket that leads to the user's systemd; "" without systemd
}

// Claim finds a cgroup in which this process may set caps: its own, if that was
// delegated to it alone, or else a new scope from systemd. A process can hold
// one Group at a time.
func Claim(ctx context.Context, caps Caps) (*Group, error) {
	m := machine{mount: Mount, membership: "/proc/self/cgroup"}
	if _, err := os.Stat("/run/systemd/system"); err == nil {
		m.bus = busPath()
	}
	g, err := m.claim(ctx, caps)
	if err != nil {
		return nil, fmt.Errorf("cannot cap %s: %w", strings.Join(caps.controllers(), ", "), err)
	}
	return g, nil
}

func (m machine) claim(ctx context.Context, caps Caps) (*Group, error) {
	if err := m.offers(caps); err != nil {
		return nil, err
	}
	dir, err := m.current()
	if err != nil {
		return nil, err
	}
	switch unfit := fitness(dir); {
	case unfit == nil && (m.bus == "" || markedDelegated(dir)):
	case m.bus == "":
		return nil, hint.Wrap(fmt.Errorf("%w, and there is no systemd to ask for another", unfit),
			"start sandboxd alone in a cgroup that you own; under systemd that is: %s", systemdRun)
	default:
		scope, err := m.newScope(ctx)
		if err == nil {
			dir = scope
		} else if unfit != nil || os.Geteuid() == 0 { // otherwise it was given to the user, by a systemd too old to mark it
			return nil, hint.Wrap(fmt.Errorf("systemd gave no cgroup: %w", err),
				"log in as this user directly, not by su or sudo, and if need be run: %s\nor, with no login: %s", systemdRun, sudoSystemdRun)
		}
	}
	if name := lacking(dir, caps); name != "" {
		return nil, hint.Wrap(fmt.Errorf("the %s controller is not delegated to %s", name, dir),
			"run: %s\nor delegate it for good: 'sudo systemctl edit user@.service', add [Service] and Delegate=cpu memory pids, "+
				"and log in anew", sudoSystemdRun)
	}
	return &Group{dir: dir, caps: caps}, nil
}

const (
	systemdRun     = "systemd-run --user --scope -p Delegate=yes sandboxd run ..."
	sudoSystemdRun = `sudo systemd-run --uid="$USER" -p Delegate=yes --pty --pipe --same-dir --collect -E PATH="$PATH" ` +
		`"$(command -v sandboxd)" run ...`
)

// offers checks that the kernel has the controllers in cgroup v2 at all.
func (m machine) offers(caps Caps) error {
	const then = "; then, if sandboxd cannot get a cgroup by itself: " + systemdRun
	if _, err := os.Stat(m.mount + "/cgroup.controllers"); err != nil {
		return hint.Wrap(fmt.Errorf("%s is not cgroup v2", m.mount),
			"go without the cap, or boot with systemd.unified_cgroup_hierarchy=1"+then)
	}
	if name := lacking(m.mount, caps); name != "" {
		return hint.Wrap(fmt.Errorf("cgroup v2 has no %s controller here", name),
			"go without the cap, or turn that controller on for this kernel or container"+then)
	}
	return nil
}

// lacking names a controller that the caps need and the cgroup does not have.
func lacking(dir string, caps Caps) string {
	have, _ := words(dir + "/cgroup.controllers") // unreadable is none
	for _, name := range caps.controllers() {
		if !slices.Contains(have, name) {
			return name
		}
	}
	return ""
}

// current returns the folder of this process's cgroup.
func (m machine) current() (string, error) {
	text, err := os.ReadFile(m.membership)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if path, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "0::/"); ok && (path == "" || filepath.IsLocal(path)) {
			return filepath.Join(m.mount, path), nil
		}
	}
	return "", errors.New("this process is in no cgroup under " + m.mount)
}

// fitness says why a cgroup cannot be made this process's own.
func fitness(dir string) error {
	for _, name := range []string{".", "cgroup.procs", "cgroup.subtree_control"} {
		if unix.Access(filepath.Join(dir, name), unix.W_OK) != nil {
			return fmt.Errorf("the cgroup %s is not delegated to this user", dir)
		}
	}
	pids, err := words(dir + "/cgroup.procs")
	if err == nil && !slices.Equal(pids, []string{strconv.Itoa(os.Getpid())}) {
		return fmt.Errorf("the cgroup %s holds other processes", dir)
	}
	return err
}

// markedDelegated reports whether systemd says that it leaves a cgroup alone.
// In any other it may turn controllers off again, and the caps with them.
func markedDelegated(dir string) bool {
	return slices.ContainsFunc([]string{"user.delegate", "trusted.delegate"}, func(name string) bool {
		value := make([]byte, 1)
		_, err := unix.Getxattr(dir, name, value)
		return err == nil && value[0] == '1'
	})
}

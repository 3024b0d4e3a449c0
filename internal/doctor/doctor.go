// Package doctor tries what a sandbox needs of this machine, for real.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"sandboxd/internal/dirs"
	"sandboxd/internal/gate"
	"sandboxd/internal/hint"
	"sandboxd/internal/sandbox"
	"sandboxd/netns"
	"sandboxd/policy"
)

// Status is the outcome of a Check.
type Status string

// The outcomes.
const (
	OK      Status = "ok"
	Warning Status = "warn" // sandboxes run, with less reach or speed
	Failure Status = "fail" // they do not run
)

// Check is one thing that was tried.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Run tries each feature in turn, and stops where the rest would fail for the same cause.
func Run(ctx context.Context, d dirs.Dirs) []Check {
	var checks []Check
	try := func(name string, ifNot Status, success string, err error) bool {
		check := Check{Name: name, Status: OK, Detail: success}
		if err != nil {
			check.Status, check.Detail, check.Fix = ifNot, err.Error(), hint.Of(err)
		}
		checks = append(checks, check)
		return err == nil
	}
	const reached = "reached an allowed local server, was denied another, and logged both"

	if sandbox.Within() {
		try("place", Warning, "", hint.Wrap(errors.New("this is a sandbox, so what follows is not about the machine"), "run doctor on the host"))
	}
	try("state folder", Failure, d.State+" can be written", writable(d.State))
	try("descriptors", Warning, "enough for the most connections that a sandbox may open", descriptors())
	if !try("namespaces", Failure, "user, mount, network and PID namespaces, a new root and seccomp work", namespaces(ctx)) {
		return checks
	}
	try("proxy-env mode", Failure, reached, trial(ctx, policy.CaptureProxyEnv, policy.DataPathAuto))
	if try("TUN, rewrite path", Warning, reached, trial(ctx, policy.CaptureTransparent, policy.DataPathRewrite)) {
		try("TUN, nftables shortcut", Warning, reached, trial(ctx, policy.CaptureTransparent, policy.DataPathShortcut))
	}
	try("caps", Warning, "memory, CPU and process caps can be set in a delegated cgroup", caps(ctx))
	return checks
}

func writable(dir string) error {
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		var f *os.File
		if f, err = os.CreateTemp(dir, "doctor"); err == nil {
			_, err = f.WriteString("trial")
			err = errors.Join(err, f.Close(), os.Remove(f.Name()))
		}
	}
	return hint.Wrap(err, "make room there and make it writable, or set SANDBOXD_HOME to another folder")
}

func descriptors() error {
	const need = 2*gate.MaxConns + 1000
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil || limit.Max >= need {
		return err
	}
	return hint.Wrap(fmt.Errorf("the hard limit of %d open files allows under %d connections in a sandbox", limit.Max, limit.Max/2),
		"if that is too few, raise nofile to %d in /etc/security/limits.conf", need)
}

func namespaces(ctx context.Context) error {
	box, _, err := netns.Start(ctx, netns.Spec{
		Hostname: "doctor",
		Mounts:   func() ([]netns.Mount, error) { return netns.System(nil) },
	})
	if err == nil {
		box.Close()
	}
	return err
}

package sandbox

import (
	"context"
	"fmt"
	"os"

	"sandboxd/internal/cgroup"
	"sandboxd/internal/hint"
	"sandboxd/internal/written"
	"sandboxd/netns"
	"sandboxd/policy"
)

// limits are a sandbox's time limit and caps.
type limits struct {
	timeout policy.Timeout
	group   *cgroup.Group // nil without caps
}

// claimLimits comes before init starts, and apply after.
func claimLimits(ctx context.Context, l policy.Limits) (claimed limits, err error) {
	claimed.timeout = l.Timeout.Value
	if caps := (cgroup.Caps{Memory: l.Memory.Value, CPUs: l.CPUs.Value, PIDs: l.PIDs.Value}); caps != (cgroup.Caps{}) {
		claimed.group, err = cgroup.Claim(ctx, caps)
	}
	return claimed, err
}

func (l limits) apply() error {
	if l.group == nil {
		return nil
	}
	return l.group.Apply()
}

func (l limits) cgroup() *os.File {
	if l.group == nil {
		return nil
	}
	return l.group.Commands()
}

// checkMounts keeps other cgroups out of view: a read-only one is enough for
// clone3 to start a process in.
func (l limits) checkMounts(mounts []netns.Mount) error {
	for _, m := range mounts {
		if l.group != nil && m.Kind == netns.Bind && (written.Within(m.Source, cgroup.Mount) || written.Within(cgroup.Mount, m.Source)) {
			return hint.Wrap(fmt.Errorf("%s cannot be shared, because the command could leave its caps through it", m.Source),
				"go without that path, or without the caps")
		}
	}
	return nil
}

// close says what the limits did to the commands, which must have ended.
func (l limits) close(box *netns.Sandbox) (notices []string) {
	if box.TimedOut() {
		notices = append(notices, fmt.Sprintf("timed out after %s; raise the limit with --timeout", l.timeout))
	}
	if l.group == nil {
		return notices
	}
	notices = append(notices, l.group.Report()...)
	if err := l.group.Close(); err != nil {
		notices = append(notices, err.Error())
	}
	return notices
}

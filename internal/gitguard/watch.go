package gitguard

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sandboxd/netns"
)

const (
	// pollEvery applies while something can change without an event.
	pollEvery = 100 * time.Millisecond
	// settleIn is how long the first look waits. Most of it is spent starting the command.
	settleIn = 10 * time.Millisecond
	// A survey is followed by a rest of this many times its length, up to maxRest.
	restFactor = 10
	maxRest    = 250 * time.Millisecond
)

// The events of fcntl(F_NOTIFY), from linux/fcntl.h.
const (
	onModify  = 0x02
	onEntries = 0x04 | 0x08 | 0x10 | 0x20 // create, delete, rename, change of mode
)

// alarms asks the kernel for one SIGIO at the next change in each folder.
// Unlike inotify, dnotify has no quota for sandboxes to share and costs nothing
// to close. It names no file, but a survey needs none.
type alarms []int

// set reports whether every folder that exists is covered.
func (a *alarms) set(folders map[string]bool) bool {
	const most = 1024 // descriptors
	a.clear()
	for _, dir := range slices.Sorted(maps.Keys(folders)) { // parents first: they announce what replaces a child
		fd, err := open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
		if missing(err) {
			continue
		}
		if err != nil {
			return false
		}
		*a = append(*a, fd)
		events := onEntries
		if folders[dir] {
			events |= onModify
		}
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_NOTIFY, events); err != nil || len(*a) == most {
			return false
		}
	}
	return true
}

func (a *alarms) clear() {
	for _, fd := range *a {
		unix.Close(fd)
	}
	*a = nil
}

// keepWatch returns nil when ctx ends, or else why the sandbox must. It gives
// each sound survey to respond, which may ask for another.
func (g *Guard) keepWatch(ctx context.Context, respond func(*survey) (again bool, err error)) error {
	wait := func(timer <-chan time.Time, changed <-chan os.Signal) bool {
		select {
		case <-ctx.Done():
		case <-timer:
		case <-changed:
		}
		return ctx.Err() == nil
	}
	if len(g.Roots) == 0 || !wait(time.After(settleIn), nil) {
		return nil
	}
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, unix.SIGIO)
	defer signal.Stop(changed)
	var a alarms
	defer a.clear()
	for watches := g.initial.watches; ; {
		began := time.Now()
		covered := a.set(watches)
		g.mu.Lock()
		s := g.look(true)
		g.mu.Unlock()
		if err := s.judge(); err != nil {
			return err
		}
		again, err := respond(s)
		if err != nil {
			return err
		}
		again = again || !maps.Equal(watches, s.watches)
		watches = s.watches
		var poll <-chan time.Time
		if !covered || s.restive {
			poll = time.After(pollEvery)
		}
		if !wait(time.After(min(restFactor*time.Since(began), maxRest)), nil) || !again && !wait(poll, changed) {
			return nil
		}
	}
}

// judge says why the sandbox cannot go on, if it cannot.
func (s *survey) judge() error {
	if len(s.risks) > 0 {
		return fmt.Errorf("for a moment %s %.200s", s.risks[0].path, s.risks[0].what)
	}
	if s.failed != nil {
		return s.failed
	}
	for root, id := range s.Folders {
		if _, repository := s.initial.watches[root+"/.git"]; repository && stat(root).ID != id {
			return fmt.Errorf("%s was moved or removed, and can no longer be guarded", root)
		}
	}
	return nil
}

// reseal seals what the host has replaced. It reports whether there was any,
// since the sandbox could write it until now.
func (g *Guard) reseal(s *survey, box *netns.Sandbox) (bool, error) {
	if g.saved != len(g.Accepted) {
		_ = g.save() // without it, a check after SIGKILL only doubts more
	}
	var replaced []string
	for path, st := range s.seals {
		if id, ok := g.sealed[path]; ok && id != st.ID {
			replaced, g.sealed[path] = append(replaced, path), st.ID
		}
	}
	if replaced == nil {
		return false, nil
	}
	return true, box.Protect(g.protection(replaced, false))
}

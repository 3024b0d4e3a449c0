// Package gitguard lets git work in a sandbox, and keeps the sandbox from
// leaving behind anything that git or an editor on the host would run by itself.
//
// It never runs git, and reads every file as if the agent had written it. What
// exists at the start is the owner's, and is made read-only. What a mount cannot
// guard is judged by its contents whenever a folder changes.
package gitguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"sandboxd/internal/hint"
	"sandboxd/internal/written"
	"sandboxd/netns"
)

// Config describes one sandbox.
type Config struct {
	User   User
	State  string        // sandboxd's state folder
	Dir    string        // where commands start
	Mounts []netns.Mount // the whole root
	// Named lists the paths that the user asked to have writable. Editor and
	// agent config among them is left so.
	Named []string
	// Projects lists more checkouts to guard, within the shares.
	Projects []string
}

// Guard guards the writable shares of one sandbox. Call Start, and then Close.
type Guard struct {
	// mu lets StandIn read the baseline while the watcher adds to it.
	mu      sync.Mutex
	standIn func() error // waits for the stand-in's verdict; nil if there is none

	// The watcher owns these from Start until done is closed.
	baseline
	home        string
	userConfigs []string
	mounts      []netns.Mount // the writable binds
	named       []string
	inUse       []string // git folders of checkouts that the sandbox sees
	started     bool     // commands may have run
	initial     *survey
	sealed      map[string]identity
	configs     map[string]parsedFile
	configBytes int
	indexes     map[string]indexReading
	prefix      string // of this project's baseline files
	file        *os.File
	saved       int
	verdict     error

	cancel context.CancelFunc
	done   chan struct{}
}

func newGuard(home string, userConfigs []string) *Guard {
	return &Guard{
		baseline: baseline{
			Folders: map[string]identity{}, Accepted: map[string]bool{},
			Intact: map[string]identity{}, Indexes: map[string]stamp{},
		},
		home: home, userConfigs: userConfigs, sealed: map[string]identity{},
		configs: map[string]parsedFile{}, indexes: map[string]indexReading{},
	}
}

// New takes stock of what is there. It fails if a run that was killed left
// something behind, which it sets aside.
func New(c Config) (*Guard, error) {
	g := newGuard(c.User.Home, c.User.configs())
	const clockTick = 20 * time.Millisecond // file times lag by up to one
	g.Version, g.Began = baselineVersion, time.Now().Add(-clockTick).UnixNano()
	for _, path := range c.Named {
		g.named = append(g.named, realPath(path))
	}
	state := realPath(c.State)
	var tops []string
	for _, m := range c.Mounts {
		if m.Kind != netns.Bind || !m.Writable || state != "" && written.Within(m.Source, state) {
			continue
		}
		g.mounts = append(g.mounts, m)
		g.Roots = append(g.Roots, m.Source)
		if st := stat(m.Source); st.isFolder() {
			g.Folders[m.Source] = st.ID
		}
		tops = append(tops, enclosing(m.Source), m.Source)
	}
	for _, top := range append(tops, c.Projects...) {
		if top != "" && !slices.Contains(g.Checkouts, top) {
			g.Checkouts = append(g.Checkouts, top)
			g.inUse = append(g.inUse, realPath(readPointer(top+"/.git", "gitdir: ")))
		}
	}
	g.prefix = filepath.Join(c.State, "git", "runs", digest(cmp.Or(enclosing(c.Dir), c.Dir))+"-")
	if err := g.checkAbandoned(); err != nil {
		return nil, err
	}
	g.initial = g.look(false)
	if err := cmp.Or(g.initial.failed, g.initial.broken); err != nil {
		return nil, hint.Wrap(err, "mend or remove it; until then sandboxd cannot tell what git would run there")
	}
	for path, st := range g.initial.seals {
		g.Intact[path], g.sealed[path] = st.ID, st.ID
	}
	for path, st := range g.initial.seals {
		if st.linked { // its other name may be writable
			delete(g.Intact, path)
			delete(g.Intact, filepath.Dir(path))
		}
	}
	if len(g.Roots) == 0 {
		return g, nil
	}
	if err := g.save(); err != nil {
		g.forget()
		return nil, hint.Wrap(fmt.Errorf("sandboxd's state: %w", err), "make that folder writable and make room on its disk, or set SANDBOXD_HOME to another")
	}
	return g, nil
}

// protection gives the sandbox's own names for real paths, of which it may have several.
func (g *Guard) protection(paths []string, fix bool) netns.Protection {
	slices.Sort(paths)
	var p netns.Protection
	for _, m := range g.mounts {
		folders := map[string]bool{}
		for _, path := range paths {
			_, covered := g.Intact[filepath.Dir(path)]
			switch target := m.Target + strings.TrimPrefix(path, m.Source); {
			case fix && covered:
			case written.Within(m.Source, path):
				p.ReadOnly = append(p.ReadOnly, m.Target)
			case written.Within(path, m.Source):
				p.ReadOnly = append(p.ReadOnly, target)
				for dir := filepath.Dir(target); fix && dir != m.Target; dir = filepath.Dir(dir) {
					folders[dir] = true
				}
			}
		}
		if len(folders) > 0 {
			p.Fixed = append(p.Fixed, netns.Fixed{Mount: m.Target, Folders: slices.Sorted(maps.Keys(folders))})
		}
	}
	slices.Sort(p.ReadOnly)
	p.ReadOnly = slices.Compact(p.ReadOnly)
	return p
}

// Start protects what New found, before any command runs, and then watches.
// When it finds a risk it closes box, sets the risk aside and calls stop.
func (g *Guard) Start(box *netns.Sandbox, stop func(cause error)) error {
	if len(g.sealed) > 0 {
		if err := box.Protect(g.protection(slices.Collect(maps.Keys(g.sealed)), true)); err != nil {
			return fmt.Errorf("guard git's hooks and config: %w", err)
		}
	}
	g.started = true
	ctx, cancel := context.WithCancel(context.Background())
	g.cancel, g.done = cancel, make(chan struct{})
	go func() {
		defer close(g.done)
		err := g.keepWatch(ctx, func(s *survey) (bool, error) { return g.reseal(s, box) })
		if err == nil || errors.Is(err, netns.ErrEnded) {
			return
		}
		box.Close()
		if g.verdict = g.awaitStandIn(); g.verdict == nil { // otherwise it has done the rest
			g.verdict = g.condemn(err)
		}
		stop(g.verdict)
	}()
	return nil
}

// condemn sets aside what is in a sandbox that was killed for cause, and returns the verdict.
func (g *Guard) condemn(cause error) error {
	const stopped = "the sandbox was stopped, because"
	_, found := g.settle(stopped)
	return cmp.Or(found, fmt.Errorf("%s %w", stopped, cause))
}

// Close checks once more, after the last process has ended. It returns what the
// user should look at, and an error if it or the watch set anything aside.
func (g *Guard) Close() (notices []string, err error) {
	defer g.forget()
	if g.done == nil {
		return nil, nil
	}
	g.cancel()
	<-g.done
	g.done, g.verdict = nil, cmp.Or(g.verdict, g.awaitStandIn())
	last, err := g.settle("while the sandbox ran,")
	for _, path := range last.tools {
		file := realPath(path)
		if !slices.Contains(g.initial.tools, path) {
			notices = append(notices, path+" is new, and an editor or agent may run what it says; read it first")
		} else if st, ok := last.seals[file]; ok && st.stamp != g.initial.seals[file].stamp && !last.untouchable(file, st) {
			notices = append(notices, path+" was replaced during the run; if that was not you, read it before an editor or agent does")
		}
	}
	for _, todo := range last.todos {
		if stat(todo).Changed >= g.Began || stat(filepath.Dir(todo)).Changed >= g.Began {
			notices = append(notices, todo+" has exec lines, which 'git rebase --continue' would run; read it first")
		}
	}
	return notices, errors.Join(g.verdict, err)
}

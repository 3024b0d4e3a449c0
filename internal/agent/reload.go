package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sandboxd/internal/dirs"
	"sandboxd/internal/gate"
	"sandboxd/internal/news"
	"sandboxd/internal/project"
	"sandboxd/internal/uplink"
	"sandboxd/policy"
)

// ownRules is the key under which a supervisor's folder stores the rules that
// were added for its sandbox alone.
const ownRules = "this run"

func ownStore(folder string) dirs.Dirs { return dirs.Dirs{State: folder} }

// livePolicy keeps a gate's rules in step with where they come from.
type livePolicy struct {
	source  project.Source
	started policy.File // what the sandbox started with
	begun   atomic.Bool // gate and folder are set; until then no command runs
	gate    *gate.Gate
	folder  *folder
	seen    atomic.Uint64 // the stamp that the gate's rules are no older than

	limits    policy.Narrowing // of a child
	ancestors []string

	mu       sync.Mutex    // held by a reload
	good     []policy.Rule // from the last load that worked
	imposed  []policy.Rule // by workspaces; not among the good, since no failure holds up a change to them
	inForce  []policy.Rule
	reloaded news.Bell
	compiled *policy.Policy
	failure  error // of the last reload
	cut      int   // connections that no report has counted yet
}

// begin comes once commands can find the folder. A change since the policy was
// read, which was no earlier than started, may have missed it.
func (l *livePolicy) begin(g *gate.Gate, f *folder, started time.Time) {
	const coarsest = 2 * time.Second // of file systems' times
	l.gate, l.folder, l.inForce = g, f, slices.Concat(l.good, l.imposed)
	if info, err := os.Stat(l.source.Dirs.Rules()); l.ancestors != nil || l.limits.Only != nil || err == nil && info.ModTime().After(started.Add(-coarsest)) {
		l.seen.Store(1) // which no stamp is
	}
	l.begun.Store(true)
}

// catchUp returns once the gate has the rules of the present stamp.
func (l *livePolicy) catchUp() {
	if !l.begun.Load() || l.folder.stamp.value() == l.seen.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if stamp := l.folder.stamp.value(); stamp != l.seen.Load() {
		l.reload()
		l.seen.Store(stamp)
	}
}

// reload keeps the old rules if any part cannot be read. The deny rules that
// were added still count then, since a typo elsewhere must not hold them up.
func (l *livePolicy) reload() {
	file, err := l.source.Load()
	if err == nil {
		l.imposed, file.Imposed = file.Imposed, nil
	} else if imposed, err := uplink.Imposed(l.source.Dirs); err == nil {
		l.imposed = imposed
	}
	own, ownDeny, ownErr := l.ownRules()
	rules := slices.Concat(file.Rules(), own, policy.Reinspected(l.started, file))
	if l.failure = errors.Join(err, ownErr); l.failure != nil {
		added, _ := l.source.Added() // if this is what failed, it is in err
		rules = slices.Concat(l.good, added.Network.Deny, ownDeny)
	} else {
		l.good = rules
	}
	l.inForce = slices.Concat(rules, l.imposed)
	l.compiled = l.limits.Compile(l.inForce)
	l.reloaded.Ring()
	l.cut += l.gate.SetPolicy(l.compiled)
}

const callReload call[reloadRequest, Reloaded] = "reload"

type reloadRequest struct {
	// Expect lists HOST:PORT that the change was meant to allow.
	Expect []string `json:"expect"`
}

// Reloaded is what a change did to one sandbox.
type Reloaded struct {
	Closed int `json:"closed"` // connections
	// StillDenied says why, for each thing that the change was meant to allow and does not.
	StillDenied []string `json:"still_denied,omitempty"`
}

func (l *livePolicy) report(_ context.Context, r reloadRequest) (Reloaded, error) {
	l.catchUp()
	l.mu.Lock()
	defer l.mu.Unlock()
	result := Reloaded{Closed: l.cut}
	l.cut = 0
	if l.failure != nil {
		return result, fmt.Errorf("it keeps its old rules, and any deny rule added since: %w", l.failure)
	}
	if l.compiled != nil {
		result.StillDenied = stillDenied(l.compiled, r.Expect)
	}
	return result, nil
}

func stillDenied(rules *policy.Policy, targets []string) (reasons []string) {
	for _, text := range targets {
		if target, err := policy.ParseTarget(text); err == nil {
			if d := rules.Decide(target); !d.Allowed {
				reasons = append(reasons, d.Message())
			}
		}
	}
	return reasons
}

package gate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// answerLife is short enough that a changed record is hardly noticed late,
	// and long enough that a burst of connections asks once.
	answerLife = 5 * time.Second
	// silenceLife is how long a proxy's clients are spared a second wait for a resolver that does not answer.
	silenceLife   = 5 * time.Minute
	maxAnswers    = 1024
	maxLookups    = 32 // at once; each holds two sockets
	lookupTimeout = 20 * time.Second
)

// A LookupFunc has the signature of net.Resolver's LookupNetIP.
type LookupFunc func(ctx context.Context, network, host string) ([]netip.Addr, error)

// resolver remembers answers, not verdicts: the guard judges each address anew.
type resolver struct {
	lookup  LookupFunc
	life    context.Context // a look-up is shared, so it outlives whoever began it
	slots   chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	answers map[string]*answer
}

type answer struct {
	ready chan struct{} // closed once the rest is set

	// Guarded by resolver.mu.
	addrs   []netip.Addr // replaced, never changed in place
	err     error
	expires time.Time // zero while the look-up runs
}

func newResolver(life context.Context, lookup LookupFunc) *resolver {
	return &resolver{lookup: lookup, life: life, slots: make(chan struct{}, maxLookups), answers: map[string]*answer{}}
}

// resolve returns at least one address for a canonical name. The caller must
// not change the slice.
func (r *resolver) resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	a, err := r.find(ctx, name)
	if err != nil {
		return nil, err
	}
	select {
	case <-a.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return a.addrs, a.err
}

// find returns the answer that is cached or on its way, or starts a look-up.
func (r *resolver) find(ctx context.Context, name string) (*answer, error) {
	r.mu.Lock()
	a := r.fresh(name)
	r.mu.Unlock()
	if a != nil {
		return a, nil
	}
	select {
	case r.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.fresh(name); a != nil {
		<-r.slots
		return a, nil
	}
	if len(r.answers) >= maxAnswers {
		clear(r.answers)
	}
	a = &answer{ready: make(chan struct{})}
	r.answers[name] = a
	r.running.Go(func() {
		began := time.Now()
		addrs, err := r.ask(name)
		life := answerLife
		if took := time.Since(began); err != nil && took > answerLife/2 {
			life = silenceLife
		}
		r.mu.Lock()
		a.addrs, a.err, a.expires = addrs, err, time.Now().Add(life)
		r.mu.Unlock()
		close(a.ready)
		<-r.slots
	})
	return a, nil
}

// fresh never returns a failure, so a retry asks again.
func (r *resolver) fresh(name string) *answer {
	if a := r.answers[name]; a != nil && a.err == nil && (a.expires.IsZero() || time.Now().Before(a.expires)) {
		return a
	}
	return nil
}

// failedLately reports whether the last look-up of a name failed, and is still current.
func (r *resolver) failedLately(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.answers[name]
	return a != nil && a.err != nil && time.Now().Before(a.expires)
}

func (r *resolver) ask(name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(r.life, lookupTimeout)
	defer cancel()
	// A final dot keeps search domains away. A single label goes without: Go
	// would not find "localhost." in /etc/hosts.
	query := name
	if strings.Contains(name, ".") {
		query += "."
	}
	found, err := r.lookup(ctx, "ip", query)
	// The cause is not wrapped, since a resolver that refuses is not a target
	// that refuses, and the resolver's address is not for the sandbox to see.
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound || err == nil && len(found) == 0 {
		return nil, fmt.Errorf("cannot resolve %s: no such host", name)
	} else if err != nil {
		return nil, errors.New("cannot resolve " + name + ": this machine's resolver failed or did not answer")
	}
	addrs := make([]netip.Addr, len(found))
	for i, addr := range found {
		addrs[i] = addr.Unmap()
	}
	return addrs, nil
}

// prefer puts the address that answered first, so that the next connections
// do not wait for a dead one.
func (r *resolver) prefer(name string, addr netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.answers[name]; a != nil {
		if i := slices.Index(a.addrs, addr); i > 0 {
			a.addrs = slices.Concat(a.addrs[i:i+1], a.addrs[:i], a.addrs[i+1:])
		}
	}
}

package uplink

import (
	"crypto/ed25519"
	"maps"
	"net"
	"sync"
	"sync/atomic"
)

// records are what this machine has decided for itself in one workspace.
type records struct {
	Machine  string             `json:"machine"`  // whose they are: a later membership starts afresh
	Services map[string]Service `json:"services"` // by name
	// Keys are pinned under both the id and the name of a machine, which never look alike.
	Keys map[string]ed25519.PublicKey `json:"keys"`
}

// recordFile holds records, which are never changed in place, so readers need no lock.
type recordFile struct {
	path    string
	current atomic.Pointer[records]

	mu     sync.Mutex
	closed bool
}

func (f *recordFile) open(path, machine string) error {
	r, err := load[records](path)
	if r.Machine != machine {
		r = records{Machine: machine}
	}
	f.path = path
	f.current.Store(&r)
	return err
}

func (f *recordFile) get() *records { return f.current.Load() }

// change puts an edit in force once it is on disk.
func (f *recordFile) change(edit func(*records) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return net.ErrClosed
	}
	old := f.get()
	next := &records{Machine: old.Machine, Services: map[string]Service{}, Keys: map[string]ed25519.PublicKey{}}
	maps.Copy(next.Services, old.Services)
	maps.Copy(next.Keys, old.Keys)
	if err := edit(next); err != nil {
		return err
	}
	if err := save(f.path, next); err != nil {
		return err
	}
	f.current.Store(next)
	return nil
}

func (f *recordFile) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
}

package uplink

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

	"sandboxd/internal/audit"
	"sandboxd/internal/hubapi"
)

// The codes of this package's errors, beside the hub's.
const (
	CodeDenied                 = hubapi.CodeDenied
	CodeKeyChanged hubapi.Code = "key_changed"
)

// maxPins keeps a hub that invents machines from filling the disk.
const maxPins = 100_000

// Peer is a machine of the workspace, perhaps this one. Only Key is beyond the hub's say.
type Peer struct {
	ID   string            `json:"id"`
	Name string            `json:"name"`
	Key  ed25519.PublicKey `json:"key"`
}

// Fingerprint is the key as people compare it.
func (p Peer) Fingerprint() string {
	sum := sha256.Sum256(p.Key)
	return "SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:])
}

// Find returns the machine with an id or a name, or this one for "self" or ".".
func (w *Workspace) Find(target string) (Peer, error) {
	m, ok := w.Snapshot().Machine(target)
	switch {
	case strings.EqualFold(target, "self") || target == "." || target == w.ID || m.ID == w.ID:
		return w.Self(), nil
	case ok:
		return Peer{m.ID, m.Name, m.Key}, nil
	}
	if _, err := w.uplink(); err != nil {
		return Peer{}, err
	}
	return Peer{}, hubapi.Errorf(hubapi.CodeNotFound, "see 'sandboxd machine list'", "there is no machine %.80q in the workspace %s", target, w.Name)
}

// Pin is Find, and pins the machine's key unless it has changed.
func (w *Workspace) Pin(target string) (Peer, error) {
	p, err := w.Find(target)
	if err != nil {
		return p, err
	}
	return p, w.pin(p)
}

// changed reports whether another key is pinned under the machine's id or name.
// The name counts, or a hub could put a new machine in the place of a known one.
func (r *records) changed(p Peer) bool {
	return slices.ContainsFunc([]string{p.ID, p.Name}, func(as string) bool { return r.Keys[as] != nil && !r.Keys[as].Equal(p.Key) })
}

func (r *records) pinned(p Peer) bool {
	return r.Keys[p.ID].Equal(p.Key) && r.Keys[p.Name].Equal(p.Key)
}

func (w *Workspace) pin(p Peer) error {
	check := func(r *records) error {
		switch {
		case r.changed(p):
			return w.keyChanged(p)
		case len(r.Keys) >= maxPins:
			return hubapi.Errorf(hubapi.CodeLimit, "leave the workspace and join it again", "this machine has pinned %d keys, which is its limit", maxPins)
		}
		return nil
	}
	if p.ID == w.ID || w.records.get().pinned(p) {
		return nil
	}
	if err := check(w.records.get()); err != nil {
		return err
	}
	return w.records.change(func(r *records) error {
		err := check(r)
		r.Keys[p.ID], r.Keys[p.Name] = p.Key, p.Key
		return err
	})
}

func (w *Workspace) keyChanged(p Peer) error {
	return hubapi.Errorf(CodeKeyChanged,
		"if 'sandboxd machine list' there shows "+p.Fingerprint()+", run 'sandboxd machine trust "+p.Name+"' on "+w.Self().Name,
		"the key of the machine %s has changed", p.Name)
}

// verify is asked about each connection with another machine, in either direction.
func (w *Workspace) verify(id string, key ed25519.PublicKey) error {
	m, ok := w.Snapshot().Machine(id)
	if !ok || m.ID != id || id == w.ID {
		return hubapi.Errorf(CodeDenied, "see 'sandboxd machine list'", "the machine %.80q is not in the workspace", id)
	}
	if !m.Key.Equal(key) {
		return hubapi.Errorf(CodeKeyChanged, "the hub sent the stream to another machine; tell whoever runs it",
			"what answers as the machine %s does not hold its key", m.Name)
	}
	return w.pin(Peer{m.ID, m.Name, key})
}

// refuseKey logs a caller whose key was not accepted.
func (w *Workspace) refuseKey(id string, cause error) {
	m, _ := w.Snapshot().Machine(id)
	_ = w.machine.logs.deny(Caller{Machine: Peer{ID: id, Name: m.Name}, Agent: Agent{Name: "(unknown)"}},
		audit.Record{Host: w.Self().Name, Reason: "key-changed", Route: routeServed}, cause)
}

// Trust accepts the key that a machine has now, wherever its old one was
// accepted. A fingerprint, if given, must be that key's.
func (w *Workspace) Trust(target, fingerprint string) (Peer, error) {
	p, err := w.Find(target)
	if err != nil || p.ID == w.ID {
		return p, err
	}
	if fingerprint = strings.TrimSpace(fingerprint); fingerprint != "" && fingerprint != p.Fingerprint() && "SHA256:"+fingerprint != p.Fingerprint() {
		return p, hubapi.Errorf(CodeDenied, "nothing was trusted; compare with 'sandboxd machine list' on that machine",
			"the hub gives the key of %s as %s, which is not that fingerprint", p.Name, p.Fingerprint())
	}
	defer w.review()
	return p, w.records.change(func(r *records) error {
		r.Keys[p.ID], r.Keys[p.Name] = p.Key, p.Key
		for name, s := range r.Services {
			s.Machines = slices.Clone(s.Machines)
			for i, listed := range s.Machines {
				if listed.ID == p.ID || listed.Name == p.Name {
					s.Machines[i] = p
				}
			}
			r.Services[name] = s
		}
		return nil
	})
}

// MachineStatus describes a machine of the workspace.
type MachineStatus struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Self        bool   `json:"self"`
	Online      bool   `json:"online"` // and within this machine's reach
	Release     string `json:"version"`
	Fingerprint string `json:"fingerprint"`
	Trust       string `json:"trust"` // "self", "pinned", "new" or "changed"
}

// Machines lists the workspace's machines.
func (w *Workspace) Machines() []MachineStatus {
	list, pins, connected := []MachineStatus{}, w.records.get(), w.link.Load().up != nil
	for _, m := range w.Snapshot().Machines {
		p, trust := Peer{m.ID, m.Name, m.Key}, "new"
		switch {
		case m.ID == w.ID:
			p, trust = w.Self(), "self" // from its own key, since people compare with this
		case pins.changed(p):
			trust = "changed"
		case pins.Keys[m.ID] != nil:
			trust = "pinned"
		}
		list = append(list, MachineStatus{p.ID, p.Name, m.ID == w.ID, m.Online && connected, m.Release, p.Fingerprint(), trust})
	}
	return list
}

// Package serving is the owner's choice of what a machine serves to the others
// of a workspace, and to whom. It decides, and does no I/O.
package serving

import (
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"

	"sandboxd/internal/hint"
)

// Kind is something that a machine can serve.
type Kind string

// The kinds.
const (
	SSH    Kind = "ssh"
	Files  Kind = "files"
	Agents Kind = "agents"
)

// Kinds lists every kind.
func Kinds() []Kind { return []Kind{SSH, Files, Agents} }

// ParseKinds reads lists of kinds, separated by commas or spaces. "none" adds none.
func ParseKinds(lists ...string) ([]Kind, error) {
	var kinds []Kind
	for _, word := range Words(lists...) {
		kind := Kind(strings.ToLower(word))
		if kind != "none" && !slices.Contains(Kinds(), kind) {
			return nil, hint.Wrap(fmt.Errorf("a machine cannot serve %.40q", word), "choose among ssh, files and agents")
		}
		kinds = append(kinds, kind)
	}
	return slices.DeleteFunc(Kinds(), func(k Kind) bool { return !slices.Contains(kinds, k) }), nil
}

// Words splits lists at commas and spaces.
func Words(lists ...string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(lists, " "), ",", " "))
}

// Describe lists kinds for people.
func Describe(kinds []Kind) string {
	if len(kinds) == 0 {
		return "nothing"
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(kinds), "[]"), " ", ", ")
}

// Settings are stored with a membership. The zero Settings serve nothing.
type Settings struct {
	Serve []Kind `json:"serve"`
	// OnlyListed serves no machine but those in Listed, even if there are none.
	OnlyListed bool     `json:"only_listed"`
	Listed     []Listed `json:"listed"`
	Widest     Policy   `json:"widest"`
	Shared     []Shared `json:"shared,omitempty"`
	Console    []Kind   `json:"console,omitempty"` // what the hub's console may do beyond what any machine may
}

// Listed is a machine that the owner has named.
type Listed struct {
	ID          string            `json:"id"`
	Name        string            `json:"name"` // when it was listed; for people only
	Key         ed25519.PublicKey `json:"key"`
	Unsandboxed bool              `json:"unsandboxed"`
}

// Policy is files and flags of run, as they were given.
type Policy struct {
	Dir   string   `json:"dir,omitempty"` // what relative paths in flags start from
	Files []File   `json:"files,omitempty"`
	Flags []string `json:"flags,omitempty"` // as "--allow=example.com"
}

// File is a copy of a policy file.
type File struct {
	Name string `json:"name"`
	Dir  string `json:"dir"`
	Text string `json:"text"`
}

// Empty reports whether p says nothing.
func (p Policy) Empty() bool { return len(p.Files)+len(p.Flags) == 0 }

// Turn turns some kinds on, and then some off.
func (s *Settings) Turn(on, off []Kind) {
	s.Serve = slices.DeleteFunc(Kinds(), func(k Kind) bool {
		return slices.Contains(off, k) || !slices.Contains(on, k) && !slices.Contains(s.Serve, k)
	})
}

// List serves only listed machines, and makes l one of them.
func (s *Settings) List(l Listed) {
	s.Unlist(l.ID)
	s.OnlyListed, s.Listed = true, append(s.Listed, l)
}

// Unlist takes machines with an id or a name off the list, and reports whether there were any.
func (s *Settings) Unlist(machine string) bool {
	before := len(s.Listed)
	s.Listed = slices.DeleteFunc(slices.Clone(s.Listed), func(l Listed) bool { return l.ID == machine || strings.EqualFold(l.Name, machine) })
	return len(s.Listed) < before
}

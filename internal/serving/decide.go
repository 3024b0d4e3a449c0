package serving

import (
	"crypto/ed25519"
	"fmt"
	"io/fs"
	"slices"

	"sandboxd/internal/printable"
)

// Caller is who asks. Its machine has proved Key.
type Caller struct {
	ID, Name string
	Key      ed25519.PublicKey
	Agent    bool // it is not that machine's owner
	Console  bool // it is the hub itself, which has no key
}

// Place is the serving machine.
type Place struct {
	Machine   string
	Workspace string // empty for its default one
	Root      string
}

// Refuse returns a refusal that 'sandboxd serve' with these words would lift.
func (p Place) Refuse(reason, words, format string, args ...any) *Refusal {
	if p.Workspace != "" {
		words += " --workspace " + printable.Word(p.Workspace)
	}
	return &Refusal{reason, fmt.Sprintf(format, args...), p.Machine, "sandboxd serve " + words}
}

// A Refusal says why a caller is not served. It matches fs.ErrPermission.
type Refusal struct {
	Reason  string // for programs
	Message string
	Machine string
	Command string // for that machine's owner
}

func (r *Refusal) Error() string { return r.Message }

// Is makes it a denial.
func (r *Refusal) Is(target error) bool { return target == fs.ErrPermission }

// Hint names the command.
func (r *Refusal) Hint() string {
	return fmt.Sprintf("on %s, its owner can run: %s", r.Machine, r.Command)
}

// Terms are what a caller is served on.
type Terms struct {
	Root        string
	Unsandboxed bool // the caller may have a shell outside any sandbox, which no agent may
}

// Hosts reports whether the agents that a caller has created may go on. Its key was proved then.
func (s Settings) Hosts(c Caller) bool {
	if i := slices.IndexFunc(s.Listed, func(l Listed) bool { return l.ID == c.ID }); i >= 0 {
		c.Key = s.Listed[i].Key
	}
	_, err := s.Decide(Place{Root: "."}, Agents, c)
	return err == nil
}

// Decide returns the caller's terms, or a *Refusal.
func (s Settings) Decide(at Place, kind Kind, c Caller) (Terms, error) {
	if c.Console {
		return s.decideConsole(at, kind)
	}
	if !slices.Contains(s.Serve, kind) || at.Root == "" {
		words := "on " + string(kind)
		if at.Root == "" {
			words += " --root DIR"
		}
		return Terms{}, at.Refuse("not-served", words, "%s does not serve %s", at.Machine, kind)
	}
	i := slices.IndexFunc(s.Listed, func(l Listed) bool { return l.ID == c.ID })
	pinned := i >= 0 && len(c.Key) > 0 && s.Listed[i].Key.Equal(c.Key)
	switch add := "add " + printable.Word(c.Name); {
	case pinned || !s.OnlyListed:
		return Terms{at.Root, slices.Contains(s.Serve, SSH) && pinned && s.Listed[i].Unsandboxed && !c.Agent}, nil
	case i >= 0:
		return Terms{}, at.Refuse("not-listed", add, "the key of %s is not the one that the owner of %s listed", c.Name, at.Machine)
	default:
		return Terms{}, at.Refuse("not-listed", add, "%s serves only the machines that its owner has listed, and %s is not one", at.Machine, c.Name)
	}
}

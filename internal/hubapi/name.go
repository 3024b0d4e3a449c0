package hubapi

import (
	"crypto/rand"
	"strings"
)

// DefaultWorkspace exists on every hub, from the start and for good.
const DefaultWorkspace = "default"

const (
	maxName       = 63
	maxAgent      = 128
	machinePrefix = "m_"
	idLength      = 16
)

// NewMachineID returns a random machine id. No name can be mistaken for one.
func NewMachineID() string { return machinePrefix + strings.ToLower(rand.Text()[:idLength]) }

func isMachineID(text string) bool {
	return strings.HasPrefix(text, machinePrefix) && len(text) == len(machinePrefix)+idLength
}

// CanonicalName returns the name of a workspace or service in lower case.
// kind is what to call it in an error.
func CanonicalName(kind, name string) (string, error) {
	const advice = "a name is up to 63 letters, digits, dots, hyphens and underscores, and starts and ends with a letter or digit"
	notAlphanumeric := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9')
	}
	misfit := func(r rune) bool { return notAlphanumeric(r) && !strings.ContainsRune(".-_", r) }
	switch {
	case name == "":
		return "", Errorf(CodeInvalid, advice, "the %s name is empty", kind)
	case len(name) > maxName || strings.ContainsFunc(name, misfit) || strings.TrimFunc(name, notAlphanumeric) != name:
		return "", Errorf(CodeInvalid, advice, "%.80q is not a valid %s name", name, kind)
	}
	return strings.ToLower(name), nil
}

// CanonicalMachineName is [CanonicalName] for a machine, which may not be
// called "self" or look like an id.
func CanonicalMachineName(name string) (string, error) {
	name, err := CanonicalName("machine", name)
	if name == "self" || isMachineID(name) {
		return "", Errorf(CodeInvalid, "choose another name", "the machine name %q is reserved", name)
	}
	return name, err
}

// CheckAgent refuses what cannot be an agent's name. Its machine decides the rest.
func CheckAgent(name string) error {
	if len(name) > maxAgent || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Errorf(CodeInvalid, "an agent's name is up to 128 ASCII characters, with no spaces",
			"%.140q is not a valid agent name", name)
	}
	return nil
}

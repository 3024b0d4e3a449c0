package policy

import (
	"net/netip"
	"path/filepath"
	"strings"
)

// Capture is how a sandbox's connections reach the gate.
type Capture string

// The ways to capture.
const (
	CaptureAuto        Capture = "auto"        // transparent if possible
	CaptureTransparent Capture = "transparent" // a TUN device
	CaptureProxyEnv    Capture = "proxy-env"   // proxy variables
)

// DataPath is how captured packets reach the listener inside the sandbox.
type DataPath string

// The data paths.
const (
	DataPathAuto     DataPath = "auto"     // the shortcut if possible
	DataPathShortcut DataPath = "shortcut" // nftables
	DataPathRewrite  DataPath = "rewrite"  // rewriting each packet's header
)

func rulesOf(kind Kind) func(string, source) ([]Rule, *Error) {
	return func(text string, from source) ([]Rule, *Error) { return parseRules(kind, text, from.origin) }
}

func (r Rule) entry() Entry { return Entry{Value: r.String(), Origin: r.Origin.String()} }

func parsePool(text string) (netip.Prefix, *Error) {
	const (
		widest, narrowest = 8, 24
		fix               = "give an IPv4 range such as 198.18.0.0/15 or 100.64.0.0/16"
	)
	hosts, err := parseRange(text)
	pool := hosts.Prefix
	switch {
	case err != nil:
		err.Fix = fix
		return pool, err
	case !pool.Addr().Is4():
		return pool, problem(fix, "the pool %s is not IPv4", pool)
	case pool.Bits() < widest || pool.Bits() > narrowest:
		return pool, problem(fix, "the pool %s is not between /%d and /%d in size", pool, widest, narrowest)
	}
	for _, r := range classRanges() {
		special := r.class == Unusable || r.class == Loopback || r.class == LinkLocal
		if special && r.prefix.Overlaps(pool) {
			return pool, problem(fix, "the pool %s overlaps the %s range %s", pool, r.class, r.prefix)
		}
	}
	return pool, nil
}

// Path is a file or folder as it was written. Whether it exists is for the
// caller to check.
type Path struct {
	Text   string
	Base   string // the folder that a relative Text starts from
	Origin Origin
}

// Expand returns the path with "~" replaced by home, or joined to its Base.
func (p Path) Expand(home string) string {
	switch {
	case p.Text == "~" || strings.HasPrefix(p.Text, "~/"):
		return filepath.Join(home, p.Text[1:])
	case filepath.IsAbs(p.Text):
		return filepath.Clean(p.Text)
	}
	return filepath.Join(p.Base, p.Text)
}

func (p Path) entry() Entry { return Entry{Value: p.Expand("~"), Origin: p.Origin.String()} }

func parsePath(text string, from source) ([]Path, *Error) {
	first, _, _ := strings.Cut(text, "/")
	switch {
	case strings.TrimSpace(text) == "":
		return nil, problem(`give a path, or "." for this folder`, "the path is empty")
	case strings.Contains(text, "\x00"):
		return nil, problem("remove it", "the path %s contains a NUL", quote(text))
	case first != "~" && strings.HasPrefix(first, "~"):
		return nil, problem("write ~/NAME for your own home, or the full path",
			"%s names another user's home", quote(text))
	case strings.HasPrefix(first, "$"):
		return nil, problem("write ~ for your home, or the full path",
			"variables are not expanded in the path %s", quote(text))
	}
	return []Path{{text, from.dir, from.origin}}, nil
}

// Variable is an environment variable to give the command.
type Variable struct {
	Name     string
	Value    string
	HasValue bool // if not, the host's value is passed on
	Origin   Origin
}

// String returns the variable without its value, which may be secret.
func (v Variable) String() string {
	if v.HasValue {
		return v.Name + "=<hidden>"
	}
	return v.Name
}

func (v Variable) entry() Entry { return Entry{Value: v.String(), Origin: v.Origin.String()} }

// parseVariable never repeats the text in an error, as it may be a secret.
func parseVariable(text string, from source) ([]Variable, *Error) {
	const fix = "write NAME or NAME=VALUE, one to an entry, with letters, digits and underscores in NAME"
	name, value, hasValue := strings.Cut(text, "=")
	if name = strings.TrimSpace(name); name == "" {
		return nil, problem(fix, "the variable has no name")
	}
	for _, r := range name {
		if !isNameChar(r) && r != '.' {
			return nil, problem(fix, "the variable's name contains %+q", r)
		}
	}
	if strings.Contains(value, "\x00") {
		return nil, problem("remove it", "the value of %s contains a NUL", name)
	}
	return []Variable{{name, value, hasValue, from.origin}}, nil
}

package policy

import (
	"path/filepath"
	"strings"
)

// Preset names a ready-made policy. Finding and merging it is for the caller.
type Preset struct {
	Name   string
	Origin Origin
}

func (p Preset) entry() Entry { return Entry{Value: p.Name, Origin: p.Origin.String()} }

func parsePresets(text string, from source) ([]Preset, *Error) {
	var presets []Preset
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		name, err := parseLabel(word)
		if err != nil {
			return nil, err
		}
		presets = append(presets, Preset{name, from.origin})
	}
	if len(presets) == 0 {
		return nil, problem("give a name, such as npm", "the preset has no name")
	}
	return presets, nil
}

// parseLabel reads the name of a preset or a home, which is safe as a file's name.
func parseLabel(text string) (string, *Error) {
	const longest = 64
	if text == "" || len(text) > longest || text[0] == '-' || strings.ContainsFunc(text, func(r rune) bool { return !isNameChar(r) }) {
		return "", problem(`give a name of up to 64 letters, digits, "-" and "_", not a path`, "%s is not a name", quote(text))
	}
	return strings.ToLower(text), nil
}

// ownHome is the name of the home that no other folder's sandboxes have.
const ownHome = "private"

// NamedHome returns the name of the home that was asked for, or "" for the private one.
func (f Files) NamedHome() string {
	if f.Home.Value == ownHome {
		return ""
	}
	return f.Home.Value
}

// Login is a file in a sandbox's home that every project shares.
type Login struct {
	Path   string   // relative to the home
	Fields []string // if any, the file is a JSON object, and only these are shared
	Origin Origin
}

// String returns the login as it is written: ~/PATH or ~/PATH#FIELD,FIELD.
func (l Login) String() string {
	if len(l.Fields) == 0 {
		return "~/" + l.Path
	}
	return "~/" + l.Path + "#" + strings.Join(l.Fields, ",")
}

func (l Login) entry() Entry { return Entry{Value: l.String(), Origin: l.Origin.String()} }

func parseLogin(text string, from source) ([]Login, *Error) {
	path, list, partial := strings.Cut(text, "#")
	path, inHome := strings.CutPrefix(path, "~/")
	fields := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if !inHome || !filepath.IsLocal(path) || filepath.Clean(path) == "." || strings.Contains(path, "\x00") || partial && len(fields) == 0 {
		return nil, problem(`write "~/PATH", or "~/PATH#FIELD,FIELD" for part of a JSON file`, "%s is not a file in the home", quote(text))
	}
	return []Login{{filepath.Clean(path), fields, from.origin}}, nil
}

// APIKey is a variable that holds a credential, and the hosts that it is meant for.
type APIKey struct {
	Name   string
	Hosts  []string // canonical names
	Origin Origin
}

func (k APIKey) entry() Entry {
	return Entry{Value: k.Name + "=" + strings.Join(k.Hosts, ","), Origin: k.Origin.String()}
}

// parseAPIKey never repeats the text in an error, as it may be the key itself.
func parseAPIKey(text string, from source) ([]APIKey, *Error) {
	variables, err := parseVariable(text, from)
	if err != nil {
		return nil, err
	}
	key := APIKey{Name: variables[0].Name, Origin: from.origin}
	for host := range strings.SplitSeq(variables[0].Value, ",") {
		name, err := CanonicalName(strings.TrimSpace(host))
		if err != nil || !strings.Contains(name, ".") {
			return nil, problem("write NAME=HOST[,HOST]; the key itself comes from the variable", "%s is not followed by host names", key.Name)
		}
		key.Hosts = append(key.Hosts, name)
	}
	return []APIKey{key}, nil
}

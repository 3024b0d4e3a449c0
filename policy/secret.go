package policy

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Secret says where a credential comes from and which sites may be sent it.
// It never holds the value.
type Secret struct {
	Name    string // the variable that holds its stand-in
	Sites   []Site
	From    SecretSource
	Headers []string // in lower case; they carry it besides the well-known ones
	Origin  Origin
}

// SecretSource has at most one field set. With none, the value is in the
// host's variable of the secret's own name.
type SecretSource struct {
	Env     string
	File    Path
	Command []string
}

// String returns the source as a line of TOML, or "" if no field is set.
func (s SecretSource) String() string {
	switch {
	case s.Env != "":
		return "env = " + tomlString(s.Env)
	case s.File.Text != "":
		return "file = " + tomlString(s.File.Expand("~"))
	case s.Command != nil:
		return "command = " + tomlList(s.Command)
	}
	return ""
}

func (s Secret) details() (lines []string) {
	if from := s.From.String(); from != "" {
		lines = append(lines, from)
	}
	if s.Headers != nil {
		lines = append(lines, "headers = "+tomlList(s.Headers))
	}
	return lines
}

func (s Secret) entry() Entry {
	parts := append([]string{s.Name + "=" + strings.Join(texts(s.Sites), ",")}, s.details()...)
	return Entry{Value: strings.Join(parts, "; "), Origin: s.Origin.String()}
}

func (s Secret) toml() string {
	lines := append([]string{"name = " + tomlString(s.Name), "hosts = " + tomlList(texts(s.Sites))}, s.details()...)
	return strings.Join(lines, "\n") + "\n"
}

const secretFix = "write NAME=HOST[,HOST], as in GH_TOKEN=api.github.com; the value comes from the variable NAME"

// parseSecret reads the flag. Its errors leave out any text that may be the value.
func parseSecret(text string, from source) ([]Secret, *Error) {
	name, hosts, ok := strings.Cut(text, "=")
	if !ok {
		return nil, problem(secretFix, "the secret has no host")
	}
	s := Secret{Origin: from.origin}
	if err := cmp.Or(variableName(&s.Name)(strings.TrimSpace(name)), s.addSites(hosts)); err != nil {
		return nil, err
	}
	return []Secret{s}, nil
}

func variableName(name *string) func(string) *Error {
	return func(text string) *Error {
		if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !isNameChar(r) || r == '-' }) {
			return problem("give the variable's name in letters, digits and underscores, with no $", "this is not the name of a variable")
		}
		*name = text
		return nil
	}
}

func (s *Secret) addSites(list string) *Error {
	sites, err := parseSites(list)
	bare := func(site Site) bool { return !strings.Contains(site.String(), ".") && site.Hosts.Name != "localhost" }
	if err != nil && !strings.ContainsAny(list, ".*") || slices.ContainsFunc(sites, bare) {
		return problem(secretFix, "the secret's host is not a name with a dot in it")
	}
	s.Sites = append(s.Sites, sites...)
	return err
}

func secretTable(t table) ([]Secret, *Error) {
	s := Secret{Origin: t.origin}
	command := t.cells["command"]
	s.From.Command = command.texts
	err := cmp.Or(
		t.one("name", variableName(&s.Name)),
		t.each("hosts", s.addSites),
		t.one("env", variableName(&s.From.Env)),
		t.one("file", func(text string) *Error {
			paths, err := parsePath(text, source{t.cells["file"].origin, t.dir})
			if err == nil {
				s.From.File = paths[0]
			}
			return err
		}),
		t.each("headers", func(name string) *Error {
			if !httpguts.ValidHeaderFieldName(name) {
				return problem("give only the name, such as X-Signature", "this is not the name of a header")
			}
			s.Headers = append(s.Headers, strings.ToLower(name))
			return nil
		}),
	)
	sources := slices.DeleteFunc([]string{"env", "file", "command"}, func(key string) bool { return t.cells[key].texts == nil })
	switch {
	case err != nil:
		return nil, err
	case s.Name == "":
		return nil, problem(`add name = "VARIABLE"`, "the secret has no name")
	case s.Sites == nil:
		return nil, problem(`add hosts = ["api.example.com"]`, "the secret %s has no hosts", s.Name)
	case len(sources) > 1:
		return nil, problem("keep one of them", "the secret %s has both %s and %s", s.Name, sources[0], sources[1])
	case command.texts != nil && (!command.isList || command.texts[0] == ""):
		return nil, problem(`write command = ["gh", "auth", "token"]; no shell is used`,
			"secret.command must be a list of a program and its arguments").at(command.origin)
	}
	return []Secret{s}, nil
}

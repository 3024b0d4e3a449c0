package layout

import (
	"path/filepath"
	"slices"
	"strings"

	"sandboxd/internal/written"
)

// Environ is a list of NAME=VALUE.
type Environ []string

// Lookup returns a variable's value, and whether it is set.
func (e Environ) Lookup(name string) (string, bool) {
	for _, v := range slices.Backward(e) {
		if n, value, _ := strings.Cut(v, "="); n == name {
			return value, true
		}
	}
	return "", false
}

// Get returns a variable's value, or "".
func (e Environ) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// Set gives a variable a value, in place of any other.
func (e *Environ) Set(name, value string) {
	*e = append(slices.DeleteFunc(*e, func(v string) bool { return strings.HasPrefix(v, name+"=") }), name+"="+value)
}

// harmless reports whether a variable is inherited as it is. None holds a credential.
func harmless(name string) bool {
	switch name {
	case "PATH", "SHELL", "USER", "LOGNAME", "EDITOR", "VISUAL", "PAGER", "CI",
		"TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR", "FORCE_COLOR",
		"LANG", "LANGUAGE", "TZ", "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT",
		"LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME",
		"GOROOT", "GOTOOLCHAIN", "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX",
		"PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN":
		return true
	}
	return slices.Contains(trustVariables(), name)
}

// trustVariables name files or folders of certificate authorities.
func trustVariables() []string {
	return []string{
		"SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
		"NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
	}
}

// inherited returns the part of the user's environment that a command gets.
func (p *planner) inherited(dir string) Environ {
	env := Environ{"PATH=/usr/local/bin:/usr/bin:/bin"}
	for _, v := range p.Environ {
		if name, value, _ := strings.Cut(v, "="); harmless(name) {
			env.Set(name, value)
		}
	}
	for _, tool := range toolchains() {
		root := p.Environ.Get(tool.variable)
		// A tool that writes to its root needs one that is writable inside.
		if filepath.IsAbs(root) && (!tool.writes || written.Within(filepath.Clean(root), p.Dirs.Home)) {
			env.Set(tool.variable, root)
		}
	}
	env.Set("HOME", p.Dirs.Home)
	env.Set("PWD", dir)
	return env
}

package registry

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"sandboxd/internal/hint"
	"sandboxd/policy"
)

// Answer is what a sandbox needs in order to use a tool's registries.
type Answer struct {
	Policy string            `json:"policy"` // in TOML
	Etc    map[string][]byte `json:"etc"`    // files for /etc, by name
}

// draft collects an Answer.
type draft struct {
	uploads               bool // whether its hosts accept them
	public, private, read []string
	env, hostPorts        []string
}

// add allows a registry, and returns the URL that the sandbox is given for it.
func (d *draft) add(address string, chosen bool) (string, error) {
	u, err := d.allow(address, chosen)
	if err != nil {
		return "", err
	}
	if holdsToken(u.Path) {
		return "", hint.Wrap(fmt.Errorf("the URL of the registry %s seems to have a token in its path, which the sandbox could read", u.Host),
			"use its URL without the token; or, in place of the preset, allow the host and pass the URL on purpose with --env")
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return u.String(), nil
}

// allow adds a registry's rule. One that the user chose, unlike a tool's
// default, may be a private mirror.
func (d *draft) allow(address string, chosen bool) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("a registry's address is not an http or https URL") // quoting it might show a password
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	target, err := policy.ParseTarget(net.JoinHostPort(u.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("the registry %s: %w", u.Host, err)
	}
	rule := net.JoinHostPort(target.Host(), port)
	switch {
	case target.Host() == "localhost" || target.Addr().IsLoopback(): // inside, that is the sandbox's own
		d.hostPorts = append(d.hostPorts, port)
	case chosen:
		d.private = append(d.private, rule)
	default:
		d.public = append(d.public, rule)
	}
	return u, nil
}

func (d *draft) answer() Answer {
	var text strings.Builder
	list := func(key string, values []string, marked bool) {
		comment := ""
		if marked {
			comment = " # uploads"
		}
		fmt.Fprintf(&text, "%s = [\n", key)
		slices.Sort(values)
		for _, value := range slices.Compact(values) {
			fmt.Fprintf(&text, "  %s,%s\n", strconv.Quote(value), comment)
		}
		text.WriteString("]\n")
	}
	list("network.allow", d.public, d.uploads)
	list("network.allow_private", d.private, d.uploads)
	list("ports.host", d.hostPorts, false)
	list("files.read", d.read, false)
	list("process.env", d.env, false)
	return Answer{Policy: text.String()}
}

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

// add allows a registry, and returns its URL without user, password or query.
// One that the user chose, unlike a tool's default, may be a private mirror.
func (d *draft) add(address string, chosen bool) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("a registry's address is not an http or https URL") // quoting it might show a password
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	target, err := policy.ParseTarget(net.JoinHostPort(u.Hostname(), port))
	if err != nil {
		return "", fmt.Errorf("the registry %s: %w", u.Host, err)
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
	return u.String(), nil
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

package policy

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// Target is the far end of a connection: a canonical name or an address, and
// a port. Targets are comparable. The zero Target is always denied.
type Target struct {
	name string
	addr netip.Addr
	port uint16
}

// NewTarget checks a host, which is a name or an IP address without brackets,
// and a port. An IPv4-mapped address becomes the IPv4 address that it is.
func NewTarget(host string, port uint16) (Target, error) {
	target, err := parseHost(host)
	if err != nil {
		return Target{}, err
	}
	if port == 0 {
		return Target{}, problem(portFix, "0 is not a port")
	}
	target.port = port
	return target, nil
}

// ParseTarget reads a target as a person types it: HOST:PORT, [IPv6]:PORT or
// the URL of a site.
func ParseTarget(text string) (Target, error) {
	if err := refuseCredentials(text); err != nil {
		return Target{}, err
	}
	rule, err := parseRule(strings.TrimSpace(text))
	if err != nil {
		return Target{}, err
	}
	host := rule.Hosts
	switch {
	case host.Wildcard || host.Prefix.IsValid() && !host.Prefix.IsSingleIP():
		return Target{}, problem("give one name or address, such as example.com:443",
			"%s is more than one host", quote(text))
	case rule.Ports == Ports{} || rule.Ports.First != rule.Ports.Last:
		return Target{}, problem("write "+host.String()+":443, or another port",
			"%s needs one port", quote(text))
	}
	return Target{name: host.Name, addr: host.Prefix.Addr(), port: rule.Ports.First}, nil
}

// parseHost returns a Target without its port.
func parseHost(host string) (Target, *Error) {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		name, err := canonicalName(host)
		return Target{name: name}, err
	}
	if addr.Zone() != "" {
		return Target{}, problem("remove the % and what follows it", "%s has a zone", quote(host))
	}
	return Target{addr: addr.Unmap()}, nil
}

// Name returns the canonical name, or "" if the target is an address.
func (t Target) Name() string { return t.name }

// Addr returns the address, which is invalid if the target is a name.
func (t Target) Addr() netip.Addr { return t.addr }

// Port returns the port.
func (t Target) Port() uint16 { return t.port }

// Host returns the name, or the address without brackets.
func (t Target) Host() string {
	if t.addr.IsValid() {
		return t.addr.String()
	}
	return t.name
}

// String returns HOST:PORT.
func (t Target) String() string { return net.JoinHostPort(t.Host(), strconv.Itoa(int(t.port))) }

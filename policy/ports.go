package policy

import (
	"net/netip"
	"strconv"
	"strings"
)

// PortGrants is the [ports] table.
type PortGrants struct {
	Publish []PortGrant
	Host    []PortGrant
}

// PortGrant joins a port of the host to a port on a sandbox's localhost.
type PortGrant struct {
	// Publish is set if the host connects to the sandbox, and not the sandbox to the host.
	Publish bool
	// Addr is where a published port listens. The zero Addr is the host's localhost.
	Addr           netip.Addr
	HostPort, Port uint16
	Origin         Origin
}

// String returns the grant as its flag takes it.
func (g PortGrant) String() string {
	port := strconv.Itoa(int(g.Port))
	switch {
	case g.Addr.IsValid():
		return netip.AddrPortFrom(g.Addr, g.HostPort).String() + ":" + port
	case g.HostPort != g.Port:
		return strconv.Itoa(int(g.HostPort)) + ":" + port
	}
	return port
}

// Flag returns the flag that makes this grant.
func (g PortGrant) Flag() string {
	if g.Publish {
		return "--publish " + g.String()
	}
	return "--host-port " + g.String()
}

func (g PortGrant) entry() Entry { return Entry{Value: g.String(), Origin: g.Origin.String()} }

// grantsOf reads a list separated by commas.
func grantsOf(parse func(string) (PortGrant, *Error)) func(string, source) ([]PortGrant, *Error) {
	return func(list string, from source) ([]PortGrant, *Error) {
		var grants []PortGrant
		for text := range strings.SplitSeq(list, ",") {
			text = strings.ToLower(strings.TrimSpace(text))
			if strings.HasSuffix(text, "/udp") {
				return nil, problem("give a TCP port", "%s is UDP, which never enters or leaves a sandbox", quote(text))
			}
			if err := refuseCredentials(text); err != nil {
				return nil, err
			}
			if _, site, isURL := strings.Cut(text, "://"); isURL { // as a dev server prints it
				text, _, _ = strings.Cut(site, "/")
			}
			grant, err := parse(strings.TrimSuffix(text, "/tcp"))
			if err != nil {
				return nil, err
			}
			grant.Origin = from.origin
			grants = append(grants, grant)
		}
		return grants, nil
	}
}

func parseOnePort(text, fix string) (uint16, *Error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, problem(fix, "%s is not a port from 1 to 65535", quote(text))
	}
	return uint16(port), nil
}

// cutLast cuts at the last colon. With none, all of the text comes after.
func cutLast(text string) (before, after string) {
	i := strings.LastIndexByte(text, ':')
	return text[:max(i, 0)], text[i+1:]
}

func parsePublish(text string) (PortGrant, *Error) {
	const fix = "write [ADDR:][HOSTPORT:]PORT, such as 3000, 8080:3000 or 0.0.0.0:8080:3000"
	if strings.HasPrefix(text, ":") { // which means every address to some programs
		return PortGrant{}, problem(fix+", with an IPv6 address in brackets", "%s starts with a colon", quote(text))
	}
	rest, last := cutLast(text)
	port, err := parseOnePort(last, fix)
	if err != nil {
		return PortGrant{}, err
	}
	grant := PortGrant{Publish: true, HostPort: port, Port: port}
	if before, last := cutLast(rest); last != "" && strings.Trim(last, "0123456789") == "" {
		if grant.HostPort, err = parseOnePort(last, fix); err != nil {
			return PortGrant{}, err
		}
		rest = before
	}
	if rest == "" || rest == "localhost" {
		return grant, nil
	}
	addr, bad := netip.ParseAddrPort(rest + ":0")
	if bad != nil || addr.Addr().Zone() != "" {
		return PortGrant{}, problem(fix+", with an IPv6 address in brackets", "%s is not an IP address", quote(rest))
	}
	grant.Addr = addr.Addr().Unmap()
	return grant, nil
}

func parseHostGrant(text string) (PortGrant, *Error) {
	const fix = "give one port of the host's localhost, such as 5432; for another machine use --allow-private HOST:PORT"
	host, last := cutLast(text)
	if host != "" && host != "localhost" && host != "127.0.0.1" && host != "[::1]" {
		return PortGrant{}, problem(fix, "%s is more than a port", quote(text))
	}
	port, err := parseOnePort(last, fix)
	return PortGrant{HostPort: port, Port: port}, err
}

// Socket is a unix socket of the host.
type Socket struct{ Path }

// SSHAgent stands for the socket that this variable names, since its path
// changes with each login.
const SSHAgent = "$SSH_AUTH_SOCK"

func (s Socket) entry() Entry {
	if s.Text == SSHAgent {
		return Entry{Value: s.Text, Origin: s.Origin.String()}
	}
	return s.Path.entry()
}

func parseSocket(text string, from source) ([]Socket, *Error) {
	switch strings.TrimSpace(text) {
	case "":
		return nil, problem("give a socket's path; if it came from SSH_AUTH_SOCK, start ssh-agent first", "the path is empty")
	case SSHAgent, "${SSH_AUTH_SOCK}":
		return []Socket{{Path{Text: SSHAgent, Origin: from.origin}}}, nil
	}
	paths, err := parsePath(strings.TrimPrefix(text, "unix://"), from)
	if err != nil {
		return nil, err
	}
	return []Socket{{paths[0]}}, nil
}

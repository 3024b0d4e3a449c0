package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
)

const (
	ruleFix = "write a rule as HOST or HOST:PORT, such as example.com or *.example.com:8443"
	portFix = "give a port from 1 to 65535, a range such as 8000-8099, or * for every port"

	// maxRule is well above the longest name with a scheme and a port range.
	maxRule = 1024
)

// ParseRules reads one rule, or several separated by commas. A failure is an
// [*Error] that carries the origin.
func ParseRules(kind Kind, list string, origin Origin) ([]Rule, error) {
	rules, err := parseRules(kind, list, origin)
	if err != nil {
		return nil, err.at(origin)
	}
	return rules, nil
}

func parseRules(kind Kind, list string, origin Origin) ([]Rule, *Error) {
	if err := refuseCredentials(list); err != nil {
		return nil, err
	}
	var rules []Rule
	for text := range strings.SplitSeq(list, ",") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		rule, err := parseRule(text)
		if err != nil {
			return nil, err
		}
		if kind == AllowVirtual && rule.Hosts.Name == "" {
			return nil, problem("give a name such as api.corp or *.corp",
				"%s cannot be a virtual host", quote(text))
		}
		rule.Kind, rule.Origin = kind, origin
		rules = append(rules, rule)
	}
	if len(rules) == 0 {
		return nil, problem(ruleFix, "the rule is empty")
	}
	return rules, nil
}

// refuseCredentials comes before any error that would repeat the text.
func refuseCredentials(text string) *Error {
	if !strings.Contains(text, "@") {
		return nil
	}
	return problem("give the host alone, as in github.com:22, with no user name or password and no path",
		"a host cannot contain an @")
}

func parseRule(text string) (Rule, *Error) {
	switch {
	case len(text) > maxRule:
		return Rule{}, problem(ruleFix, "the rule is longer than %d characters", maxRule)
	case strings.ContainsFunc(text, unicode.IsSpace):
		return Rule{}, problem("separate rules with commas, and put no space inside one",
			"%s contains a space", quote(text))
	}
	if scheme, rest, ok := strings.Cut(text, "://"); ok {
		return parseURL(strings.ToLower(scheme), rest)
	}
	text = strings.TrimSuffix(text, "/")
	if site, path, ok := strings.Cut(text, "/"); ok && !startsWithAddr(site) {
		rule, err := parseHostPort(site)
		if err != nil {
			return Rule{}, err
		}
		return Rule{}, pathProblem(rule, path)
	}
	return parseHostPort(text)
}

func startsWithAddr(text string) bool {
	_, err := netip.ParseAddr(strings.Trim(text, "[]"))
	return err == nil
}

func parseURL(scheme, rest string) (Rule, *Error) {
	site, path := rest, ""
	if i := strings.IndexAny(rest, "/?#"); i >= 0 {
		site, path = rest[:i], strings.TrimPrefix(rest[i:], "/")
	}
	rule, err := parseHostPort(site)
	if err != nil {
		return Rule{}, err
	}
	if rule.Ports == (Ports{}) {
		port := schemePort(scheme)
		if port == 0 {
			return Rule{}, problem("write "+rule.String()+":PORT",
				"the scheme %s has no known port", quote(scheme))
		}
		rule.Ports = Ports{port, port}
	}
	if path != "" {
		return Rule{}, pathProblem(rule, path)
	}
	return rule, nil
}

func schemePort(scheme string) uint16 {
	switch scheme {
	case "http", "ws":
		return 80
	case "https", "wss":
		return 443
	case "ssh":
		return 22
	}
	return 0
}

// pathProblem refuses a path: dropping it would cover more than was written.
func pathProblem(rule Rule, path string) *Error {
	if i := strings.IndexAny(path, "?#"); i >= 0 {
		path = path[:i+1] + "..." // a query may hold a token
	}
	return problem("write "+rule.String()+" if you mean every path on that host",
		"a rule covers a whole host, so %s cannot have the path %s", rule, quote("/"+path))
}

func parseHostPort(text string) (Rule, *Error) {
	host, port, hasPort, err := splitPort(text)
	if err != nil {
		return Rule{}, err
	}
	if host == "" {
		return Rule{}, problem(ruleFix, "%s has no host", quote(text))
	}
	var rule Rule
	if rule.Hosts, err = parseHosts(host); err != nil {
		return Rule{}, err
	}
	if hasPort {
		var ok bool
		if rule.Ports, ok = parsePorts(port); !ok {
			return Rule{}, problem(portFix, "%s in %s is not a port or a range of ports", quote(port), quote(text))
		}
	}
	return rule, nil
}

// splitPort also takes the brackets off an IPv6 address or range.
func splitPort(text string) (host, port string, hasPort bool, err *Error) {
	if rest, ok := strings.CutPrefix(text, "["); ok {
		inside, after, closed := strings.Cut(rest, "]")
		bits, port, hasPort := strings.Cut(after, ":")
		if !closed || !strings.Contains(inside, ":") || bits != "" && bits[0] != '/' {
			return "", "", false, problem("brackets go around an IPv6 address only, as in [2001:db8::1]:443",
				"%s has misplaced brackets", quote(text))
		}
		return inside + bits, port, hasPort, nil
	}
	last := strings.LastIndexByte(text, ':')
	if last < 0 || last < strings.IndexByte(text, '/') {
		return text, "", false, nil
	}
	host, port = text[:last], text[last+1:]
	if !strings.Contains(host, ":") || strings.Contains(host, "/") {
		return host, port, true, nil
	}
	if _, isPort := parsePorts(port); isPort && startsWithAddr(host) {
		fix := "write " + printable("["+host+"]:"+port)
		if startsWithAddr(text) {
			fix += " for that port, or " + printable("["+text+"]") + " if it is all one address"
		}
		return "", "", false, problem(fix, "%s needs brackets to tell the address from a port", quote(text))
	}
	return text, "", false, nil
}

func parsePorts(text string) (Ports, bool) {
	if text == "*" {
		return everyPort(), true
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.ParseUint(from, 10, 16)
	last, err2 := strconv.ParseUint(to, 10, 16)
	return Ports{uint16(first), uint16(last)}, cmp.Or(err1, err2) == nil && 0 < first && first <= last
}

func parseHosts(text string) (Hosts, *Error) {
	if text == "*" {
		return Hosts{Wildcard: true}, nil
	}
	if strings.Contains(text, "/") {
		return parseRange(text)
	}
	name, wildcard := strings.CutPrefix(text, "*.")
	host, err := parseHost(name)
	switch {
	case err != nil:
		return Hosts{}, explainHost(text, err)
	case host.name != "":
		return Hosts{Name: host.name, Wildcard: wildcard}, nil
	case wildcard:
		return Hosts{}, problem("write a range of addresses as 10.0.0.0/8",
			"%s puts a wildcard before an address", quote(text))
	}
	return onlyAddr(host.addr), nil
}

func parseRange(text string) (Hosts, *Error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return Hosts{}, problem("write a range as 10.0.0.0/8 or [2001:db8::/32], with no path",
			"%s is not a range of addresses", quote(text))
	}
	if prefix != prefix.Masked() {
		return Hosts{}, problem(fmt.Sprintf("write %s for the range, or %s for the one address",
			Hosts{Prefix: prefix.Masked()}, onlyAddr(prefix.Addr())),
			"%s has bits set beyond its first %d", quote(text), prefix.Bits())
	}
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return Hosts{Prefix: prefix}, nil
}

// explainHost improves err for the mistakes that people make when typing.
func explainHost(text string, err *Error) *Error {
	name := strings.TrimPrefix(text, "*.")
	if base, bad := canonicalName(strings.TrimLeft(text, "*.")); bad == nil {
		return problem(fmt.Sprintf("write *.%s for the names below it, and %[1]s for the name itself", base),
			"%s is not a name or a wildcard", quote(text))
	}
	switch {
	case strings.Contains(name, "*") && strings.Trim(text, "0123456789.*") == "":
		return problem("write a range of addresses as 192.168.0.0/16", "%s has a wildcard in an address", quote(text))
	case strings.Contains(name, "*"):
		return problem("list each name, or write *.example.com for all names below example.com",
			"%s has a wildcard that is not the whole first label", quote(text))
	case isDigits(text):
		return problem("give each port a rule with its host, as in example.com:80,example.com:8080",
			"%s is a number, not a host", quote(text))
	case strings.Contains(text, ":") && !strings.Contains(text, "%"):
		return problem(ruleFix, "%s is neither a name nor an IPv6 address", quote(text))
	case !isASCII(name):
		if ascii, bad := idna.Lookup.ToASCII(name); bad == nil {
			err.Fix = "write the name in its ASCII form: " + strings.TrimSuffix(text, name) + ascii
		}
	}
	return err
}

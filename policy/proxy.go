package policy

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// ProxyPassword is the variable that holds an upstream proxy's password.
const ProxyPassword = "SANDBOXD_VIA_PASSWORD"

// Proxy is an upstream proxy. The zero Proxy is none.
type Proxy struct {
	Scheme  string // "http", "https" or "socks5"
	User    string
	Address string // HOST:PORT
}

// String returns the proxy's URL.
func (p Proxy) String() string {
	u := url.URL{Scheme: p.Scheme, Host: p.Address}
	if p.User != "" {
		u.User = url.User(p.User)
	}
	return noneIf(p == Proxy{}, u.String())
}

// Resolver says who picks the address of a name that goes through a proxy.
type Resolver string

// The resolvers.
const (
	ResolveAuto    Resolver = "auto"  // as local if the name resolves here, and else as proxy
	ResolveAtProxy Resolver = "proxy" // it is sent the name
	ResolveLocally Resolver = "local" // it is sent an address that the guard has passed
)

// ParseProxy reads a proxy's URL, or "none". A failure is an [*Error].
func ParseProxy(text string) (Proxy, error) {
	proxy, err := parseProxy(strings.TrimSpace(text))
	if err != nil {
		return Proxy{}, err
	}
	return proxy, nil
}

// parseProxy never repeats the text in an error, as it may hold a password.
func parseProxy(text string) (Proxy, *Error) {
	const fix = `write http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT, or "none"`
	if strings.EqualFold(text, none) || strings.EqualFold(text, "off") {
		return Proxy{}, nil
	}
	scheme, site, ok := strings.Cut(text, "://")
	if !ok {
		scheme, site = "http", text
	}
	proxy := Proxy{Scheme: strings.ToLower(scheme)}
	if at := strings.LastIndexByte(site, '@'); at >= 0 {
		user, err := url.PathUnescape(site[:at])
		if err != nil || strings.Contains(user, ":") {
			return Proxy{}, problem("write only USER@ in the URL, and put the password in "+ProxyPassword,
				"the proxy's URL holds a password, which others could read")
		}
		proxy.User, site = user, site[at+1:]
	}
	var usual uint16
	switch proxy.Scheme {
	case "http", "https":
		usual = schemePort(proxy.Scheme)
	case "socks5", "socks5h":
		proxy.Scheme, usual = "socks5", 1080
	default:
		return Proxy{}, problem(fix, "the proxy's scheme is not http, https or socks5")
	}
	site = strings.TrimSuffix(site, "/")
	if strings.ContainsAny(site, "/?#") {
		return Proxy{}, problem("give the proxy itself, as a PAC file names it after PROXY: http://HOST:PORT", "the proxy's URL has a path")
	}
	rule, err := parseHostPort(site)
	if err != nil || rule.Hosts.Wildcard || rule.Ports.First != rule.Ports.Last {
		return Proxy{}, problem(fix, "the proxy's URL does not give one host and port")
	}
	host := Target{name: rule.Hosts.Name, addr: rule.Hosts.Prefix.Addr()}.Host()
	proxy.Address = net.JoinHostPort(host, strconv.Itoa(int(cmp.Or(rule.Ports.First, usual))))
	return proxy, nil
}

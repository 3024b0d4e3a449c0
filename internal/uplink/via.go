package uplink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strconv"

	"golang.org/x/net/http/httpproxy"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/upstream"
	"sandboxd/policy"
)

// Via is the company proxy that leads to a hub. It is stored with its password,
// because a daemon that starts at boot has no environment.
type Via struct {
	URL      string `json:"url,omitempty"` // as policy.ParseProxy reads it, so perhaps "none"
	Password string `json:"password,omitempty"`
}

// FindVia returns the proxy that flag names, or else the user's policy file, or
// else the usual variables. If none says anything it returns the zero Via.
func FindVia(d dirs.Dirs, flag, hubURL string) (Via, error) {
	if flag != "" {
		proxy, err := policy.ParseProxy(flag)
		return withPassword(proxy), err
	}
	hub, err := url.Parse(hubURL)
	if err != nil || hubapi.IsLoopback(hub.Hostname()) {
		return Via{}, err
	}
	if _, err := os.Lstat(d.UserPolicy()); errors.Is(err, fs.ErrNotExist) {
		return viaEnvironment(hub)
	}
	file, err := policy.Load(d.UserPolicy())
	if err != nil {
		return Via{}, err
	}
	if file.Network.Via.Origin == (policy.Origin{}) {
		return viaEnvironment(hub)
	}
	target, err := targetOf(net.JoinHostPort(hub.Hostname(), cmp.Or(hub.Port(), "443")))
	if err != nil || policy.Compile(file.Network.ViaBypass).Decide(target).Reason == policy.ReasonDenied {
		return Via{}, err
	}
	return withPassword(file.Network.Via.Value), nil
}

func withPassword(proxy policy.Proxy) Via {
	if proxy.User == "" {
		return Via{URL: proxy.String()}
	}
	return Via{proxy.String(), os.Getenv(policy.ProxyPassword)}
}

func viaEnvironment(hub *url.URL) (Via, error) {
	config := httpproxy.FromEnvironment()
	config.HTTPSProxy = cmp.Or(config.HTTPSProxy, os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	found, err := config.ProxyFunc()(hub)
	if err != nil || found == nil {
		return Via{}, err
	}
	proxy, err := policy.ParseProxy(found.Scheme + "://" + found.Host)
	if err != nil {
		return Via{}, fmt.Errorf("HTTPS_PROXY: %w", err)
	}
	proxy.User = found.User.Username()
	password, _ := found.User.Password()
	return Via{proxy.String(), password}, nil
}

// Direct reports whether there is no proxy.
func (v Via) Direct() bool { return v.URL == "" || v.URL == policy.Proxy{}.String() }

func (v Via) dialer() (hubapi.DialFunc, error) {
	if v.Direct() {
		return (&net.Dialer{}).DialContext, nil
	}
	server, err := policy.ParseProxy(v.URL)
	if err != nil {
		return nil, err
	}
	proxy, err := upstream.New(server, nil, func(string) (string, bool) { return v.Password, v.Password != "" })
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		target, err := targetOf(address)
		if err != nil {
			return nil, err
		}
		return proxy.Dial(ctx, target)
	}, nil
}

func targetOf(address string) (policy.Target, error) {
	host, number, err := net.SplitHostPort(address)
	port, err2 := strconv.ParseUint(number, 10, 16)
	if err := errors.Join(err, err2); err != nil {
		return policy.Target{}, err
	}
	return policy.NewTarget(host, uint16(port))
}

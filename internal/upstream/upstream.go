// Package upstream connects through an HTTP CONNECT or SOCKS5 proxy.
package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"sandboxd/internal/duplex"
	"sandboxd/internal/hint"
	"sandboxd/internal/printable"
	"sandboxd/policy"
)

const (
	reachTimeout     = 10 * time.Second
	handshakeTimeout = time.Minute // the proxy resolves and connects meanwhile
)

// Proxy is a way through one proxy. It is safe for concurrent use.
type Proxy struct {
	server   policy.Proxy
	password string
	bypass   *policy.Policy
}

// New prepares the way through server, with the password that lookupEnv finds.
// bypass holds deny rules for the hosts that do not go through it.
func New(server policy.Proxy, bypass []policy.Rule, lookupEnv func(string) (string, bool)) (*Proxy, error) {
	p := &Proxy{server: server, bypass: policy.Compile(bypass)}
	password, ok := lookupEnv(policy.ProxyPassword)
	if server.User != "" && !ok {
		return nil, hint.Wrap(fmt.Errorf("the proxy %s has a user and no password", p), "export it as %s", policy.ProxyPassword)
	}
	p.password = strings.TrimRight(password, "\r\n")
	return p, nil
}

// String returns the proxy's URL without its user.
func (p *Proxy) String() string { return p.server.Scheme + "://" + p.server.Address }

// Bypasses reports whether a connection goes round the proxy.
func (p *Proxy) Bypasses(target policy.Target) bool {
	return Local(target) || p.bypass.Decide(target).Reason == policy.ReasonDenied
}

// Local reports whether a target would mean another machine if a proxy were asked for it.
func Local(target policy.Target) bool {
	if addr := target.Addr(); addr != (netip.Addr{}) {
		class := policy.Classify(addr)
		return class == policy.Loopback || class == policy.LinkLocal || class == policy.Metadata
	}
	return strings.HasSuffix("."+target.Name(), ".localhost")
}

// Check connects to the proxy, and asks it for nothing.
func (p *Proxy) Check(ctx context.Context) error {
	conn, err := p.reach(ctx)
	if err == nil {
		conn.Close()
	}
	return err
}

// Dial asks the proxy for a tunnel to target. The error matches
// syscall.ECONNREFUSED only if the proxy says that the target refused. Unless
// the proxy speaks TLS the tunnel is a bare *net.TCPConn, which can be spliced.
func (p *Proxy) Dial(ctx context.Context, target policy.Target) (net.Conn, error) {
	conn, err := p.reach(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = duplex.Abort(conn) }) // which ends the handshake
	if p.server.Scheme == "socks5" {
		err = p.askSOCKS(conn, target.String())
	} else {
		err = p.askHTTP(conn, target.String())
	}
	if !keep() {
		err = fmt.Errorf("did not answer: %w", ctx.Err())
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the proxy %s %w", p, err)
	}
	return conn, nil
}

func (p *Proxy) reach(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", p.server.Address)
	if err != nil {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		// Not wrapped: a proxy that refuses is not a target that refuses.
		return nil, hint.Wrap(fmt.Errorf("cannot reach the proxy %s: %s", p, err.Error()),
			"check its address, and that this machine is on its network; --via none goes without it")
	}
	if p.server.Scheme != "https" {
		return conn, nil
	}
	host, _, _ := net.SplitHostPort(p.server.Address) // it has just been dialled
	secure := tls.Client(conn, &tls.Config{ServerName: host})
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		advice := "most proxies speak plain HTTP, even for HTTPS sites: try http://" + p.server.Address
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			advice = "check the proxy's name, or set SSL_CERT_FILE to a file that holds its certificate authority"
		}
		return nil, hint.Wrap(fmt.Errorf("cannot reach the proxy %s: %w", p, err), "%s", advice)
	}
	return tlsTunnel{secure}, nil
}

// tlsTunnel can be aborted. Closing a tls.Conn tells the peer that all went well.
type tlsTunnel struct{ *tls.Conn }

func (t tlsTunnel) Abort() error { return duplex.Abort(t.NetConn()) }

// Suggest returns the flag for the proxy that the usual variables name, and
// that variable, or "" if they name none. It leaves any credentials out.
func Suggest(getenv func(string) string) (flag, variable string) {
	for _, variable := range []string{"HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy", "HTTP_PROXY", "http_proxy"} {
		text := strings.TrimSpace(getenv(variable))
		if text == "" {
			continue
		}
		note := ""
		if at := strings.LastIndexByte(text, '@'); at >= 0 {
			scheme, _, ok := strings.Cut(text[:at], "://")
			if !ok {
				scheme = "http"
			}
			text, note = scheme+"://USER"+text[at:], ", with your user name, and the password in "+policy.ProxyPassword
		}
		server, err := policy.ParseProxy(text)
		if err != nil {
			return "--via PROXY_URL", variable
		}
		return "--via " + printable.Word(server.String()) + note, variable
	}
	return "", ""
}

package inspect

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"sandboxd/internal/gate"
	"sandboxd/internal/secret"
	"sandboxd/policy"
)

// refusal is why a request is not sent.
type refusal struct {
	reason policy.Reason
	detail string
}

func refusef(reason policy.Reason, format string, args ...any) *refusal {
	return &refusal{reason, fmt.Sprintf(format, args...)}
}

func limitText(limit int, what string) string {
	return fmt.Sprintf("the sandbox has %d %s open, which is its limit", limit, what)
}

// check judges the request, and leaves it as it is to be sent.
func (x *exchange) check(r *http.Request) *refusal {
	switch {
	case r.Method == http.MethodConnect:
		return refusef(ReasonUninspectable, "CONNECT would open a tunnel through %s", x.target.Name())
	case !x.isOwnHost(r.Host):
		return refusef(gate.ReasonInnerName, "the request asks for %.100q on a connection to %s", r.Host, x.target)
	case r.URL.Opaque != "" || r.URL.User != nil:
		return refusef(policy.ReasonAmbiguousPath, "the request's target is not a plain path")
	}
	// Only a WebSocket can be followed. A server is free to ignore any other offer, such as h2c.
	x.webSocket = r.Method == http.MethodGet && strings.EqualFold(r.Header.Get("Upgrade"), "websocket") &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade")
	method := r.Method
	if x.webSocket {
		method = policy.MethodWebSocket
	} else {
		r.Header.Del("Upgrade")
	}
	x.record.Method = method
	d := x.Rules.Decide(x.target, method, x.path)
	if x.path, x.record.Rule = d.Path, d.Rule; !d.Allowed {
		return &refusal{d.Reason, d.Detail}
	}
	if refused := x.checkOverrides(r, d.Rule != ""); refused != nil {
		return refused
	}
	if x.keys != nil {
		var err error
		if x.use, err = x.keys.Swap(r); err != nil {
			return &refusal{ReasonOtherCredential, err.Error()}
		}
		x.askForMaskable(r.Header)
	}
	return nil
}

// isOwnHost reports whether a Host header or :authority means the session's target.
func (s *session) isOwnHost(authority string) bool {
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host, port = authority, ""
	}
	name, _ := policy.CanonicalName(host)
	return authority == "" || name == s.target.Name() && (port == "" || port == strconv.Itoa(int(s.target.Port())))
}

// sentPath returns the path just as the client spelled it.
func sentPath(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	if path := u.EscapedPath(); path != "" {
		return path
	}
	return "/"
}

// checkOverrides covers what asks a server to act on another method, path or host than the request's own.
func (x *exchange) checkOverrides(r *http.Request, ruled bool) *refusal {
	check := func(name, value string) *refusal {
		switch name {
		case "x-http-method-override", "x-http-method", "x-method-override", "-method", "-httpmethod", "$httpmethod":
			if d := x.Rules.Decide(x.target, strings.ToUpper(strings.TrimSpace(value)), x.path); !d.Allowed {
				return refusef(d.Reason, "the request overrides its method, and %s", d.Detail)
			}
		case "x-original-url", "x-original-uri", "x-rewrite-url", "x-forwarded-uri", "x-forwarded-prefix", "x-envoy-original-path", "$httpheaders":
			if ruled {
				return refusef(policy.ReasonAmbiguousPath, "%s could make the server act on another request", name)
			}
		case "forwarded":
			if strings.Contains(strings.ToLower(value), "host") {
				return refusef(gate.ReasonInnerName, "%s could make the server act for another host", name)
			}
		case "x-forwarded-host", "x-original-host", "x-host", "x-http-host-override", "x-forwarded-server":
			if !x.isOwnHost(value) {
				return refusef(gate.ReasonInnerName, "%s could make the server act for another host", name)
			}
		}
		return nil
	}
	for name, values := range r.Header {
		for _, value := range values {
			if refused := check(secret.FoldName(name), value); refused != nil {
				return refused
			}
		}
	}
	for name := range r.Trailer {
		if refused := check(secret.FoldName(name), "host?"); refused != nil { // its value is not known yet
			return refused
		}
	}
	for key, value := range secret.Fields(r.URL.RawQuery) {
		if refused := check(key, value); refused != nil {
			return refused
		}
	}
	return nil
}

package hubapi

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// PinnedName is the TLS server name that a machine tries when its pin does not
// match. A hub that has since been given another certificate then shows its own.
const PinnedName = "pinned.sandboxd.invalid"

// Address says where a hub is and how to know it.
type Address struct {
	URL string `json:"url"`           // canonical
	Pin []byte `json:"pin,omitempty"` // without one, the system's roots vouch for the hub
}

// CanonicalURL returns a hub's URL as scheme, host and any unusual port.
// It refuses plain HTTP except on loopback.
func CanonicalURL(text string) (string, error) {
	const advice = "give a URL such as https://hub.example.com"
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", Errorf(CodeInvalid, advice, "%.300q is not an http or https URL", text)
	}
	if u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return "", Errorf(CodeInvalid, advice, "a hub's URL has only a scheme, a host and a port, unlike %.300q", u.Redacted())
	}
	host := u.Hostname()
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr = addr.Unmap(); addr.IsUnspecified() || addr.Zone() != "" {
			return "", Errorf(CodeInvalid, advice, "no machine can reach a hub at %q", host)
		}
		host = addr.String()
	} else if host, err = CanonicalHost(host); err != nil {
		return "", Errorf(CodeInvalid, advice, "the hub's URL has an %v", err)
	}
	if u.Scheme == "http" && !IsLoopback(host) {
		return "", Errorf(CodeInvalid, "use https: the hub makes its own certificate if it is given none",
			"plain HTTP is accepted on loopback only, not at %s", host)
	}
	usual := ":443"
	if u.Scheme == "http" {
		usual = ":80"
	}
	port := usual[1:]
	if u.Port() != "" {
		n, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || n == 0 {
			return "", Errorf(CodeInvalid, advice, "%.20q is not a port", u.Port())
		}
		port = strconv.FormatUint(n, 10)
	}
	return u.Scheme + "://" + strings.TrimSuffix(net.JoinHostPort(host, port), usual), nil
}

// IsLoopback reports whether a host is localhost or a loopback address.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.Unmap().IsLoopback()
}

// PinOf returns the SHA-256 of a certificate's public key.
func PinOf(cert *x509.Certificate) []byte {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return sum[:]
}

// TLSConfig authenticates the hub: by its pin and nothing else, if it has one.
func (a Address) TLSConfig() *tls.Config {
	if len(a.Pin) == 0 {
		return &tls.Config{MinVersion: tls.VersionTLS12}
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true, // the pin stands in for the chain
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(PinOf(state.PeerCertificates[0]), a.Pin) {
				return Errorf(CodeWrongPin,
					"another hub or a proxy that inspects TLS answers there, or the hub lost its database; no secret was sent",
					"the certificate at %s does not match the pin in the enrolment key", a.URL)
			}
			return nil
		},
	}
}

package hubapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"sandboxd/internal/hint"
)

const postTimeout = 25 * time.Second

// DialFunc reaches a hub's host and port, as through a company's proxy. Nil connects directly.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// A route is one way of reaching and recognising a hub.
type route struct {
	url  string
	tls  *tls.Config
	dial DialFunc
}

func (a Address) route(dial DialFunc) (route, error) {
	canonical, err := CanonicalURL(a.URL)
	if dial == nil || strings.HasPrefix(canonical, "http:") { // plain text never goes to a proxy
		dial = new(net.Dialer).DialContext
	}
	return route{url: canonical, tls: a.TLSConfig(), dial: dial}, err
}

func versionHeader() http.Header { return http.Header{HeaderVersion: {strconv.Itoa(Version)}} }

// post makes one request. It follows no redirect, which could carry a secret elsewhere.
func post[R any, B EnrollRequest | ChallengeRequest](ctx context.Context, to route, path string, body B) (reply R, err error) {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	data, err := json.Marshal(body)
	if err != nil {
		return reply, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url+path, bytes.NewReader(data))
	if err != nil {
		return reply, err
	}
	req.Header = versionHeader()
	req.Header.Set("Content-Type", "application/json")
	transport := &http.Transport{DialContext: to.dial, TLSClientConfig: to.tls, DisableKeepAlives: true}
	response, err := transport.RoundTrip(req)
	if err != nil {
		return reply, to.unreachable(err)
	}
	defer response.Body.Close()
	if data, err = io.ReadAll(io.LimitReader(response.Body, MaxRequest)); err != nil {
		return reply, to.unreachable(err)
	}
	if response.StatusCode != http.StatusOK || json.Unmarshal(data, &reply) != nil {
		return reply, to.refusal(response.StatusCode, data)
	}
	return reply, nil
}

func (r route) unreachable(err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	advice := hint.Of(err)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		advice = "check the hub's certificate, or set SSL_CERT_FILE to a file that holds its certificate authority"
	} else if advice == "" {
		advice = "check that the hub is running, and that this machine can reach that address"
	}
	return hint.Wrap(fmt.Errorf("cannot reach the hub at %s: %w", r.url, err), "%s", advice)
}

// refusal believes only the hub's own form of error: a status alone may be a proxy's.
func (r route) refusal(status int, body []byte) error {
	var reply Reply
	if json.Unmarshal(body, &reply) == nil && reply.Error != nil {
		return reply.Error
	}
	return Errorf(CodeUnavailable, "check that the hub is running, and that any proxy in front passes on requests and WebSockets",
		"%s answered HTTP %d, and not as a hub does", r.url, status)
}

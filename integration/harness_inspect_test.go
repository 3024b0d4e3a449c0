package integration

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"sandboxd/integration/lab"
)

// realValue is the secret that no sandbox may see.
const realValue = "Rv7Qm2ZpK9xLw4TbN8cYd3HfJ6sGu5Ae"

// inspected serves HTTPS and HTTP for api and other, and returns a line for each request that arrives.
func (h *host) inspected(handler http.HandlerFunc) *transcript {
	h.t.Helper()
	seen := new(transcript)
	note := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(seen, r.Method, r.Host+r.RequestURI, r.Header.Get("Authorization")+r.Header.Get("X-Api-Key"))
		handler(w, r)
	}
	h.nameSites()
	h.serveTLS(lab.FarIP, 443, note, "h2")
	h.serveHTTP(lab.FarIP, 80, note)
	h.env = append(h.env, "SSL_CERT_FILE="+caFile, "TOKEN="+realValue)
	h.runFlags = append(h.runFlags, "--allow-private", api+","+other)
	return seen
}

// demandsSecret is hello for those who have the real value.
func demandsSecret(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+realValue {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	hello(w, r)
}

// webClient is one HTTP connection from a sandbox. It verifies nothing: real clients test that.
type webClient struct {
	*http.ClientConn
	t    *testing.T
	site url.URL
}

func dialed(conn net.Conn) func(context.Context, string, string) (net.Conn, error) {
	return func(context.Context, string, string) (net.Conn, error) { return conn, nil }
}

func (s *sandbox) web(scheme, name string, major int) webClient {
	s.t.Helper()
	port := map[string]int{"http": 80, "https": 443}[scheme]
	raw := s.connect(name, port)
	transport := &http.Transport{
		DialContext:     dialed(raw),
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, Protocols: new(http.Protocols), DisableCompression: true,
	}
	transport.Protocols.SetHTTP1(major == 1)
	transport.Protocols.SetHTTP2(major == 2)
	conn, err := transport.NewClientConn(s.t.Context(), scheme, hostPort(name, port))
	check(s.t, err)
	return webClient{conn, s.t, url.URL{Scheme: scheme, Host: name}}
}

// request has its target just as given. Headers are "Name: value".
func (c webClient) request(method, target string, headers ...string) *http.Request {
	site := c.site
	site.Opaque, site.RawQuery, _ = strings.Cut(target, "?")
	r := &http.Request{Method: method, URL: &site, Header: http.Header{}}
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		if r.Header.Add(name, value); name == "Host" {
			r.Host = value
		}
	}
	return r
}

// answer is a whole response.
type answer struct {
	status          int
	body            string
	header, trailer http.Header
}

func (c webClient) do(method, target string, headers ...string) answer {
	c.t.Helper()
	response, err := c.RoundTrip(c.request(method, target, headers...))
	check(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(c.t, err)
	return answer{response.StatusCode, string(body), response.Header, response.Trailer}
}

// wantStatus sends "METHOD TARGET".
func (c webClient) wantStatus(status int, request string, headers ...string) answer {
	c.t.Helper()
	method, target, _ := strings.Cut(request, " ")
	a := c.do(method, target, headers...)
	if a.status != status {
		c.t.Errorf("%s %q: got %d %q, want %d", request, headers, a.status, a.body, status)
	}
	return a
}

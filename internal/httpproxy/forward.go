package httpproxy

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"

	"sandboxd/internal/duplex"
)

// forward sends one plain HTTP request over server, and its response back.
// Connections to servers are not reused, so every request is decided afresh.
func forward(w http.ResponseWriter, r *http.Request, server net.Conn) {
	proxy := httputil.ReverseProxy{
		Rewrite: keepAsSent,
		Transport: &http.Transport{
			DialContext:            func(context.Context, string, string) (net.Conn, error) { return server, nil },
			DisableKeepAlives:      true,
			DisableCompression:     true,
			MaxResponseHeaderBytes: 1 << 20,
		},
		FlushInterval: -1,
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
		ErrorLog:      silent(),
	}
	// A server may answer while the request's body is still arriving.
	if err := http.NewResponseController(w).EnableFullDuplex(); err != nil {
		fail(w, err)
		return
	}
	w.Header()["Content-Type"] = nil // or net/http would guess one

	// ReverseProxy panics with http.ErrAbortHandler when a body is cut short.
	// A plain close would look like the body's end to an HTTP/1.0 client.
	whole := false
	defer func() {
		if !whole {
			_ = duplex.Abort(r.Context().Value(clientKey{}).(net.Conn))
		}
	}()
	proxy.ServeHTTP(w, r)
	whole = true
}

// keepAsSent undoes the tidying that suits a reverse proxy, but would break a
// client's signed URL. Hop-by-hop and proxy headers stay removed, and net/http
// has already replaced the Host header with the URL's host.
func keepAsSent(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	if path := r.In.URL.RawPath; !strings.HasPrefix(path, "//") {
		r.Out.URL.Opaque = path
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

// Package httpproxy is the HTTP proxy of a sandbox that has no TUN device. It
// turns each CONNECT, and each plain HTTP request, into a call of a dial
// function, and never opens a connection itself.
package httpproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"sandboxd/internal/hint"
	"sandboxd/internal/printable"
	"sandboxd/socks"
)

const (
	maxHeaderBytes = 64 << 10
	// idleTimeout frees the place of a kept-alive connection with no request.
	idleTimeout = time.Minute
)

// A Server is the HTTP twin of a socks.Server, and has its defaults. Auth and
// Dial are required.
type Server struct {
	Auth socks.AuthFunc
	Dial socks.DialFunc
	// HandshakeTimeout is how long a client has to send a request's head. It
	// does not limit Dial.
	HandshakeTimeout time.Duration
	// MaxPending limits the client connections that have not become tunnels.
	// Others wait in the listener's backlog.
	MaxPending int
}

// clientKey is the context key of a request's net.Conn.
type clientKey struct{}

// Serve serves the clients of ln until ctx ends, when it returns nil, or until
// ln fails. It closes ln, ends every connection and waits for them.
func (s *Server) Serve(ctx context.Context, ln net.Listener) error {
	if s.Auth == nil || s.Dial == nil || s.MaxPending < 0 {
		ln.Close()
		return errors.New("httpproxy: a Server needs Auth and Dial, and MaxPending cannot be negative")
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	limited := &limitedListener{ln, ctx.Done(), make(chan struct{}, cmp.Or(s.MaxPending, socks.DefaultMaxPending))}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// A handler that hijacks outlives the count of its connection.
			running.Add(1)
			defer running.Done()
			s.route(ctx, w, r)
		}),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, client net.Conn) context.Context {
			running.Add(1)
			return context.WithValue(ctx, clientKey{}, client)
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateHijacked || state == http.StateClosed {
				<-limited.places
				running.Done()
			}
		},
		ReadHeaderTimeout:            cmp.Or(s.HandshakeTimeout, socks.DefaultHandshakeTimeout),
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     silent(),
	}
	running.Go(func() {
		<-ctx.Done()
		server.Close()
	})
	if err := server.Serve(limited); ctx.Err() == nil {
		return fmt.Errorf("serve HTTP proxy: %w", err)
	}
	return nil
}

// route serves one request. Unlike the request's own context, ctx outlasts a
// client's half-close.
func (s *Server) route(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	credentials := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	user, password, ok := credentials.BasicAuth()
	if ok {
		ctx, ok = s.Auth(ctx, user, password)
	}
	if r.Method == http.MethodConnect {
		// Bytes sent ahead for a tunnel that fails are not a next request.
		w.Header().Set("Connection", "close")
	}
	if !ok {
		w.Header().Set("Proxy-Authenticate", `Basic realm="sandboxd"`)
		http.Error(w, "this proxy needs the user and password that are in $HTTP_PROXY", http.StatusProxyAuthRequired)
		return
	}
	host, port, err := target(r)
	if err != nil {
		http.Error(w, printable.Line(err.Error()), http.StatusBadRequest)
		return
	}
	server, err := s.Dial(ctx, host, port)
	if err != nil {
		fail(w, err)
		return
	}
	defer server.Close()
	if r.Method == http.MethodConnect {
		tunnel(ctx, w, server)
	} else {
		forward(w, r, server)
	}
}

// target returns where the request line points. The Host header has no say.
func target(r *http.Request) (host string, port uint16, err error) {
	var digits string
	switch {
	case r.Method == http.MethodConnect:
		if host, digits, err = net.SplitHostPort(r.RequestURI); err != nil {
			return "", 0, fmt.Errorf("CONNECT takes HOST:PORT: %w", err)
		}
	case r.URL.Scheme != "http" || r.URL.Host == "":
		return "", 0, errors.New("this is a proxy: ask for a whole http:// URL, or use CONNECT for https and other protocols")
	case r.URL.User != nil:
		return "", 0, errors.New("the URL has a user name in it: send an Authorization header instead")
	default:
		host, digits = r.URL.Hostname(), cmp.Or(r.URL.Port(), "80")
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("%q is not a port number", digits)
	}
	return host, uint16(n), nil
}

// fail tells the client why its target was not reached.
func fail(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	if errors.Is(err, fs.ErrPermission) {
		status = http.StatusForbidden
	}
	text := printable.Line(err.Error())
	if advice := hint.Of(err); advice != "" {
		text += "\n" + printable.Line(advice)
	}
	http.Error(w, text, status)
}

// silent keeps net/http's remarks about clients off the user's terminal.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }

// A limitedListener takes a place for each connection that it accepts. Unlike
// netutil.LimitListener it returns the connection bare, so that it can splice.
type limitedListener struct {
	net.Listener
	done   <-chan struct{}
	places chan struct{}
}

func (l *limitedListener) Accept() (net.Conn, error) {
	select {
	case l.places <- struct{}{}:
	case <-l.done:
		return nil, net.ErrClosed
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		<-l.places
	}
	return conn, err
}

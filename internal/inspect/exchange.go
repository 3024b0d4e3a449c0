package inspect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"sandboxd/internal/audit"
	"sandboxd/internal/duplex"
	"sandboxd/internal/hint"
	"sandboxd/internal/printable"
	"sandboxd/internal/secret"
	"sandboxd/policy"
)

// lastWord is how long a request goes on after an HTTP/1 client's FIN, which may
// be a half-close, or the exit of a program that wants no answer.
const lastWord = time.Second

// An exchange is one request and its response.
type exchange struct {
	*session
	record    audit.Record
	path      string // as it is sent
	webSocket bool
	use       secret.Use
	part      *byteRange // that the client asked for, if more was fetched
	link      *link
	logged    bool
	status    int  // of the response
	small     bool // it goes out in one piece, and is logged after that
}

func (s *session) handle(w http.ResponseWriter, r *http.Request) {
	x := &exchange{session: s, path: sentPath(r.URL), record: audit.Record{Method: r.Method}}
	defer s.requests.Add(-1)
	if s.requests.Add(1) > maxRequests {
		w.Header().Set("Retry-After", "1")
		x.refuse(w, http.StatusServiceUnavailable, &refusal{ReasonRequestLimit, limitText(maxRequests, "inspected requests")})
	} else if refused := x.check(r); refused != nil {
		x.refuse(w, http.StatusForbidden, refused)
	} else if s.broken != nil {
		w.Header().Set("Connection", "close")
		x.fail(w, r, s.broken)
	} else {
		x.forward(w, r)
	}
}

func (x *exchange) refuse(w http.ResponseWriter, status int, why *refusal) {
	x.record.Reason, x.record.Detail = string(why.reason), x.Vault.Hide(why.detail)
	_ = x.log(status) // a refusal is always an error
	http.Error(w, fmt.Sprintf("sandboxd refused the request (%s): %s", why.reason, printable.Line(x.record.Detail)), status)
}

func (x *exchange) log(status int) error {
	x.logged = true
	x.record.Path, x.record.Status = x.Vault.Hide(x.path), status
	server := x.upstream.first
	if x.link != nil {
		server, x.record.Secret = x.link.raw, strings.Join(x.use.Names, ",")
	}
	if x.record.Reason == "" {
		x.record.Verdict, x.record.Reason = audit.Allow, string(policy.ReasonAllowed)
	}
	return x.Gate.Request(server, x.record)
}

func (x *exchange) forward(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	if r.ProtoMajor == 1 {
		_ = control.EnableFullDuplex() // net/http's own writer has it
		ctx, cancel := context.WithCancel(valuesOf{x.ctx, r.Context()})
		defer cancel()
		defer context.AfterFunc(r.Context(), func() { time.AfterFunc(lastWord, cancel) })()
		r = r.WithContext(ctx)
	}
	proxy := httputil.ReverseProxy{
		Rewrite: x.rewrite, Transport: x, ModifyResponse: x.receive, ErrorHandler: x.fail,
		BufferPool: bufferPool{}, ErrorLog: log.Default(),
	}
	// ReverseProxy panics when a body is cut short. To an HTTP/1.0 client, a plain close would be its end.
	whole := false
	defer func() {
		if !x.logged && x.small {
			_ = x.log(x.status) // if this fails, the next request is denied
		}
		if !whole && !r.ProtoAtLeast(1, 1) {
			_ = duplex.Abort(x.client.Conn)
		}
	}()
	proxy.ServeHTTP(&writer{w, control, x}, r)
	x.maskHeader(w.Header()) // which now has the trailers
	whole = true
}

// valuesOf is one context with the values of another.
type valuesOf struct {
	context.Context
	other context.Context
}

func (c valuesOf) Value(key any) any {
	if key == http.ServerContextKey { // by which ReverseProxy knows that it may abort
		return c.other.Value(key)
	}
	return c.Context.Value(key)
}

// rewrite sends what was checked, and undoes the tidying that suits only a site's own proxy.
func (x *exchange) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL = &url.URL{Scheme: x.upstream.scheme, Host: x.target.String(), Opaque: x.path,
		RawQuery: r.In.URL.RawQuery, ForceQuery: r.In.URL.ForceQuery}
	if strings.HasPrefix(x.path, "//") { // which as Opaque would be a host; a normal form never starts so
		r.Out.URL.Opaque, r.Out.URL.Path, r.Out.URL.RawPath = "", r.In.URL.Path, r.In.URL.RawPath
	}
	if r.Out.Host = x.target.Name(); strings.Contains(r.In.Host, ":") {
		r.Out.Host = x.target.String()
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
	if x.keys != nil { // here, where a Connection header cannot take it out again
		r.Out.Header.Set("Accept-Encoding", "identity")
	}
	if r.Out.Body != nil && len(r.Out.Trailer) > 0 {
		r.Out.Body = trailing{r.Out.Body, r.In, r.Out.Trailer}
	}
}

// trailing passes on the trailers that a request announced, and so were checked.
type trailing struct {
	io.ReadCloser
	in  *http.Request
	out http.Header
}

func (t trailing) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		for name := range t.out {
			t.out[name] = t.in.Trailer[name]
		}
	}
	return n, err
}

// RoundTrip is the only place where a request leaves.
func (x *exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	l, err := x.upstream.reserve(r.Context())
	if err != nil {
		return nil, err
	}
	if err := x.Gate.Ready(l.raw); err != nil {
		l.http.Release()
		return nil, err
	}
	x.link = l
	return l.http.RoundTrip(r)
}

func (x *exchange) receive(response *http.Response) error {
	if response.Close && !x.upstream.http2 && response.StatusCode != http.StatusSwitchingProtocols {
		response.Header.Set("Connection", "close")
	}
	if x.keys != nil {
		if err := x.maskResponse(response); err != nil {
			return err
		}
	}
	x.answered.Store(true)
	const onePiece = 4 << 10
	x.status = response.StatusCode
	if x.small = x.status >= http.StatusOK && 0 <= response.ContentLength && response.ContentLength <= onePiece; x.small {
		return nil
	}
	return x.log(response.StatusCode)
}

// fail answers for a server that gave no response that could be passed on.
func (x *exchange) fail(w http.ResponseWriter, r *http.Request, err error) {
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		x.refuse(w, http.StatusBadGateway, refusef(ReasonUnverified,
			"nothing was sent to %s, which could not be verified (%v); if its authority is your own, name it in SSL_CERT_FILE outside the sandbox",
			x.target, unverified.Err))
		return
	}
	if withheld, ok := errors.AsType[unmaskable](err); ok {
		x.refuse(w, http.StatusBadGateway, &refusal{ReasonUninspectable, withheld.Error()})
		return
	}
	status, text := http.StatusBadGateway, x.describe(err)
	if errors.Is(err, fs.ErrPermission) { // the gate has logged it
		status = http.StatusForbidden
	} else if !x.logged {
		x.record.Error = text
		_ = x.log(0) // nothing is passed on either way
	}
	// Clients try again by themselves when a kept connection is closed under them.
	if x.link != nil && x.answered.Load() && r.ProtoMajor == 1 {
		panic(http.ErrAbortHandler)
	}
	http.Error(w, "sandboxd got no response from "+x.target.String()+": "+printable.Line(strings.TrimSpace(text+"\n"+hint.Of(err))), status)
}

// describe leaves out errors that may quote a piece of what the server sent.
func (x *exchange) describe(err error) string {
	_, network := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return "the client left"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the server closed the connection"
	case x.keys == nil || x.link == nil || network:
		return x.Vault.Hide(err.Error())
	}
	return fmt.Sprintf("the server reset the request, or its response was malformed or had a header over %d KiB", maxResponseHeader>>10)
}

// writer masks every head, interim ones too, and passes each piece of a body on at once.
type writer struct {
	http.ResponseWriter
	control  *http.ResponseController
	exchange *exchange
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *writer) WriteHeader(status int) {
	header := w.Header()
	w.exchange.maskHeader(header)
	if _, ok := header["Content-Type"]; !ok {
		header["Content-Type"] = nil // or net/http would guess one
	}
	w.ResponseWriter.WriteHeader(status)
	if w.exchange.logged && status == w.exchange.status {
		_ = w.control.Flush() // its body may be long in coming; a failure shows in Write
	}
}

func (w *writer) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	if err == nil {
		err = w.control.Flush()
	}
	return n, err
}

type buffer = [64 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

type bufferPool struct{}

func (bufferPool) Get() []byte  { return buffers.Get().(*buffer)[:] }
func (bufferPool) Put(b []byte) { buffers.Put((*buffer)(b)) }

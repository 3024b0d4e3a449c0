package agent

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"sandboxd/internal/daemon/process"
	"sandboxd/internal/localapi"
)

// maxPassed bounds the body of a request that an agent makes of the daemon.
const maxPassed = 2 << 20

// API returns a client of the local API, as a supervisor's inside socket offers it.
func (c Client) API() localapi.Client {
	return localapi.Client{Dial: func(context.Context) (net.Conn, error) { return c.dial() }}
}

// pass hands a request from the inside socket to the daemon, under this agent's
// id. Of its headers, only those that the API needs go with it.
func (s *Supervisor) pass(w http.ResponseWriter, r *http.Request) {
	self := s.Record()
	// An agent with a grant may bring back a daemon that died, never one that the owner stopped.
	conn, err := process.Control{Dirs: s.config.Source.Dirs, Environ: s.config.Environ}.DialForAgent(r.Context(), len(self.Grants) > 0)
	if errors.Is(err, process.ErrDown) {
		s.withoutDaemon(w, r)
		return
	} else if err != nil {
		localapi.WriteError(w, localapi.Errorf(localapi.Unavailable, "the daemon cannot be reached").WithHint("try again, or ask the owner"))
		return
	}
	defer conn.Close()
	r.Body = http.MaxBytesReader(w, r.Body, maxPassed)
	(&httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			header := http.Header{process.AgentHeader: {self.ID}}
			for _, name := range []string{localapi.OperationHeader, "Connection", "Upgrade"} {
				if value := p.Out.Header.Get(name); value != "" {
					header.Set(name, value)
				}
			}
			p.Out.URL, p.Out.Header, p.Out.Trailer = &url.URL{Scheme: "http", Host: "daemon", Path: r.URL.Path}, header, nil
		},
		Transport: &http.Transport{
			DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
			DisableKeepAlives: true,
		},
		ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, long := errors.AsType[*http.MaxBytesError](err); !long {
				panic(http.ErrAbortHandler) // a broken connection makes the client try again
			}
			localapi.WriteError(w, localapi.Errorf(localapi.OverLimit, "the request is over %d MiB", maxPassed>>20).WithHint("put long text in a file"))
		},
	}).ServeHTTP(w, r)
}

// withoutDaemon lets an agent with no grants, which sees only itself, do so without a daemon.
func (s *Supervisor) withoutDaemon(w http.ResponseWriter, r *http.Request) {
	self := s.Record()
	caller := localapi.Caller{Agent: self.ID}
	get := func(ctx context.Context, _ localapi.Caller, t localapi.Target) (localapi.Agent, error) {
		e, err := View{self: self, all: []Entry{{Record: self, Alive: true, folder: s.folder.path}}}.Find(t.Target, See)
		if err != nil {
			return localapi.Agent{}, err
		}
		info, err := e.Info(ctx)
		return info.Public(caller), err
	}
	server := localapi.Server{Routes: []localapi.Route{
		localapi.GetAgent.Route(get).ForAgents(),
		localapi.ListAgents.Route(func(ctx context.Context, c localapi.Caller, _ localapi.Nothing) ([]localapi.Agent, error) {
			one, err := get(ctx, c, localapi.Target{Target: self.ID})
			return []localapi.Agent{one}, err
		}).ForAgents(),
	}}
	switch name := r.URL.Path[len(localapi.Prefix):]; {
	case name == string(localapi.CreateAgent) && self.MayCreate() != nil:
		localapi.WriteError(w, self.MayCreate())
	case len(self.Grants) == 0 && (name == string(localapi.GetAgent) || name == string(localapi.ListAgents)):
		r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
		server.Handler(func(*http.Request) localapi.Caller { return caller }).ServeHTTP(w, r)
	default:
		localapi.WriteError(w, localapi.Errorf(localapi.Unavailable, "the daemon is not running").WithHint("ask the owner to run 'sandboxd daemon start'"))
	}
}

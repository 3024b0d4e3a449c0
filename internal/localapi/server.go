// Package localapi is the daemon's API: its requests and their types, a handler
// that serves them on any listener, and a client over any dial function.
// docs/local-api.md describes it for other programs.
//
// A request is a constant of type Call, Change or Tunnel. The daemon lists its
// Route, and a command calls its Do.
package localapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	// Prefix begins the path of every request.
	Prefix = "/v1/"
	// OperationHeader carries the id that makes a Change safe to repeat.
	OperationHeader = "Operation-Id"
	// MaxRequest bounds a request's body.
	MaxRequest = 8 << 20
)

// Caller is who makes a request. It comes from the connection, never from the
// request. The zero Caller may do nothing.
type Caller struct {
	Owner bool
	Agent string // the id of an agent of this machine
	// Visitor is set, alone, by a server that has only the routes for visitors.
	Visitor *Visitor
}

// Nothing is the body of a request or an answer that needs none.
type Nothing struct{}

// Route is the server's side of one request. Only the owner may use it, unless it is ForAgents.
type Route struct {
	name      string
	forAgents bool
	serve     func(*exchange) error
}

// ForAgents opens the route to agents. Its handler must then check what the caller may do.
func (r Route) ForAgents() Route {
	r.forAgents = true
	return r
}

// Server answers requests.
type Server struct {
	Routes  []Route
	Journal *Journal
	// Served, if set, is told of each request that had a route, and how it ended.
	Served func(name string, err error)
}

// exchange is one request that is being served.
type exchange struct {
	*Server
	w      http.ResponseWriter
	r      *http.Request
	caller Caller
	body   []byte
}

// Handler serves the callers that who names.
func (s *Server) Handler(who func(*http.Request) Caller) http.Handler {
	routes := map[string]Route{}
	for _, r := range s.Routes {
		routes[Prefix+r.name] = r
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route, ok := routes[r.URL.Path]
		if !ok {
			WriteError(w, Errorf(UnknownRequest, "the daemon does not know the request %.80q", r.URL.Path).
				WithHint("if sandboxd was updated, run 'sandboxd daemon restart', which disturbs no agent"))
			return
		}
		x := &exchange{Server: s, w: w, r: r, caller: who(r)}
		err := x.follow(route)
		if s.Served != nil {
			s.Served(route.name, err)
		}
		if r.Context().Err() != nil && err != nil {
			panic(http.ErrAbortHandler) // the server is stopping: a broken connection makes the client try again
		}
		if err != nil {
			WriteError(w, err)
		}
	})
}

func (x *exchange) follow(route Route) (err error) {
	if !x.caller.Owner && (!route.forAgents || x.caller.Agent == "" && x.caller.Visitor == nil) {
		return Errorf(Denied, "only the owner may ask for %s", route.name).WithHint("ask the owner to do it, outside the sandbox")
	}
	if x.r.Method != http.MethodPost {
		return Errorf(Invalid, "the method is %.20s", x.r.Method).WithHint("every request is a POST")
	}
	if x.body, err = io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, MaxRequest)); err != nil {
		return Errorf(Invalid, "the request cannot be read: %v", err).WithHint("send at most %d MiB, within 5 seconds", MaxRequest>>20)
	}
	return route.serve(x)
}

// decode refuses unknown fields: one that was ignored might have been a limit.
func decode[In any](body []byte) (in In, err error) {
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		return in, nil
	}
	dec := json.NewDecoder(bytes.NewReader(body))
	dec.DisallowUnknownFields()
	if err = dec.Decode(&in); err == nil && dec.InputOffset() < int64(len(body)) {
		err = fmt.Errorf("more follows byte %d", dec.InputOffset())
	}
	if err != nil {
		return in, Errorf(Invalid, "the request is not valid: %.200s", strings.TrimPrefix(err.Error(), "json: ")).
			WithHint("send one JSON object; if sandboxd was updated, run 'sandboxd daemon restart'")
	}
	return in, nil
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // fails only if the client has gone
}

// A Call is the name of a request that can be repeated without harm.
type Call[In, Out any] string

// Route serves the request with answer.
func (c Call[In, Out]) Route(answer func(context.Context, Caller, In) (Out, error)) Route {
	return Route{name: string(c), serve: func(x *exchange) error {
		return x.reply(invoke(x.r.Context(), x, answer))
	}}
}

// A Change is the name of a request that takes effect once for each operation id.
type Change[In, Out any] string

// Route serves the request with answer, and repeats its result for a retry. If
// the daemon died before there was one, answer is called again: see Remember.
func (c Change[In, Out]) Route(answer func(context.Context, Caller, In) (Out, error)) Route {
	return Route{name: string(c), serve: func(x *exchange) error {
		return x.reply(x.Journal.once(x, func(ctx context.Context) ([]byte, error) { return invoke(ctx, x, answer) }))
	}}
}

func invoke[In, Out any](ctx context.Context, x *exchange, answer func(context.Context, Caller, In) (Out, error)) ([]byte, error) {
	in, err := decode[In](x.body)
	if err != nil {
		return nil, err
	}
	out, err := answer(ctx, x.caller, in)
	if err != nil {
		return nil, err
	}
	return json.Marshal(out)
}

func (x *exchange) reply(body []byte, err error) error {
	if err == nil {
		writeJSON(x.w, http.StatusOK, body)
	}
	return err
}

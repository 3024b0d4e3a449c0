package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"sandboxd/internal/hint"
)

// Both sockets speak HTTP/1.1, one request to a connection. A request is
// POST /v1/NAME with a JSON body. The answer's head is sent at once, which
// shows that the supervisor is awake. Its body is lines of JSON: any number of
// {"data":…}, and then {"done":true} or {"error":…,"hint":…}. An unknown
// request is a 404.
//
// A supervisor can be older or newer than its client. So fields and requests
// may be added, unknown fields are ignored, and a change of meaning takes a
// new name or a new prefix.
const protocolPrefix = "/v1/"

// maxRequest bounds a request's body.
const maxRequest = 64 << 10

type frame[T any] struct {
	Data  *T     `json:"data,omitempty"`
	Done  bool   `json:"done,omitempty"`
	Error string `json:"error,omitempty"`
	Hint  string `json:"hint,omitempty"`
}

// nothing is the body of a request or an answer that needs none.
type nothing struct{}

// route is the supervisor's side of one request. One that carries raw bytes
// can hijack its connection.
type route struct {
	name   string
	handle http.HandlerFunc
}

// A call is the name of a request that has one answer. To add one, declare a
// constant, list its route in the Supervisor and give Client a method.
type call[In, Out any] string

func (c call[In, Out]) route(answer func(context.Context, In) (Out, error)) route {
	return stream[In, Out](c).route(func(ctx context.Context, in In, send func(Out) error) error {
		out, err := answer(ctx, in)
		if err != nil {
			return err
		}
		return send(out)
	})
}

func (c call[In, Out]) do(ctx context.Context, client Client, in In) (out Out, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callPatience, ErrNoAnswer)
	defer cancel()
	err = stream[In, Out](c).do(ctx, client, in, func(o Out) error {
		out = o
		return nil
	})
	return out, err
}

// A stream is the name of a request whose answers are pushed as they come.
type stream[In, Item any] string

func (s stream[In, Item]) route(answer func(ctx context.Context, in In, send func(Item) error) error) route {
	return s.routeUpTo(maxRequest, answer)
}

func (s stream[In, Item]) routeUpTo(limit int64, answer func(ctx context.Context, in In, send func(Item) error) error) route {
	return route{string(s), func(w http.ResponseWriter, r *http.Request) {
		var in In
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
		if err == nil {
			err = json.Unmarshal(body, &in)
		}
		if err != nil {
			http.Error(w, "bad request: "+err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/x-ndjson")
		lines, flush := json.NewEncoder(w), http.NewResponseController(w).Flush
		if flush() != nil {
			return
		}
		last := frame[Item]{Done: true}
		if err := answer(r.Context(), in, func(item Item) error {
			return errors.Join(lines.Encode(frame[Item]{Data: &item}), flush())
		}); err != nil {
			last = frame[Item]{Error: err.Error(), Hint: hint.Of(err)}
		}
		_ = lines.Encode(last) // fails only if the client has gone
	}}
}

func (s stream[In, Item]) do(ctx context.Context, client Client, in In, each func(Item) error) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	answer, hangUp, err := client.request(ctx, string(s), body)
	if err != nil {
		return err
	}
	defer hangUp()
	for lines := json.NewDecoder(answer); ; {
		var f frame[Item]
		switch err := lines.Decode(&f); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return fmt.Errorf("%w: %w", ErrEnded, err)
		case f.Error != "":
			return hint.Wrap(errors.New(f.Error), "%s", f.Hint)
		case f.Done:
			return nil
		case f.Data != nil:
			if err := each(*f.Data); err != nil {
				return err
			}
		}
	}
}

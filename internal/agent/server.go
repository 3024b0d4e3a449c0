package agent

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// requestPatience is how long a client has to send its request.
const requestPatience = 5 * time.Second

// serve answers requests until ctx ends, and then waits for their handlers.
func serve(ctx context.Context, listener net.Listener, routes func() []route) {
	var conns sync.WaitGroup
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			known := routes()
			i := slices.IndexFunc(known, func(k route) bool { return r.URL.Path == protocolPrefix+k.name })
			if i < 0 || r.Method != http.MethodPost {
				http.NotFound(w, r)
				return
			}
			known[i].handle(w, r)
		}),
		ReadTimeout:    requestPatience, // net/http lifts it once the body is read
		MaxHeaderBytes: 4 << 10,
		ErrorLog:       log.New(io.Discard, "", 0), // stderr is the command's screen
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				conns.Add(1)
			case http.StateClosed, http.StateHijacked:
				conns.Done()
			}
		},
	}
	server.SetKeepAlivesEnabled(false)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	_ = server.Serve(listener) // it retries what can be retried; the sandbox works without it
	conns.Wait()
}

package agent

import (
	"context"
	"net"
	"net/http"
	"slices"

	"sandboxd/internal/localsock"
)

// serve answers requests until ctx ends, and then waits for their handlers.
func serve(ctx context.Context, listener net.Listener, routes func() []route) {
	localsock.Serve(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		known := routes()
		i := slices.IndexFunc(known, func(k route) bool { return r.URL.Path == protocolPrefix+k.name })
		if i < 0 || r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		known[i].handle(w, r)
	}))
}

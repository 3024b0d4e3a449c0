package agent

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strings"

	"sandboxd/internal/localsock"
)

// serve answers requests until ctx ends, and then waits for their handlers.
// Those of the local API, whose names have a slash, go to api if that is set.
func serve(ctx context.Context, listener net.Listener, routes func() []route, api http.HandlerFunc) {
	localsock.Serve(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, ok := strings.CutPrefix(r.URL.Path, protocolPrefix); ok && api != nil && strings.Contains(name, "/") {
			api(w, r)
			return
		}
		known := routes()
		i := slices.IndexFunc(known, func(k route) bool { return r.URL.Path == protocolPrefix+k.name })
		if i < 0 || r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		known[i].handle(w, r)
	}))
}

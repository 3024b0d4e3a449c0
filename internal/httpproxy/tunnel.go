package httpproxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"

	"sandboxd/internal/duplex"
)

// tunnel accepts a CONNECT and joins its client to server.
func tunnel(ctx context.Context, w http.ResponseWriter, server net.Conn) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		fail(w, err)
		return
	}
	defer client.Close()
	abort := func() {
		_ = duplex.Abort(client)
		_ = duplex.Abort(server)
	}
	defer context.AfterFunc(ctx, abort)()

	if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		abort()
		return
	}
	if err := passEarlyData(server, buffered.Reader); err != nil {
		abort()
		return
	}
	duplex.Join(client, server)
}

// passEarlyData sends on what net/http read beyond the request's head.
func passEarlyData(server io.Writer, r *bufio.Reader) error {
	early, err := r.Peek(r.Buffered())
	if len(early) > 0 {
		_, err = server.Write(early)
	}
	return err
}

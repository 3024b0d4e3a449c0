package localapi

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"

	"sandboxd/internal/duplex"
	"sandboxd/internal/frame"
)

// A Stream is a Tunnel that keeps a half-close and an abort apart: its
// connection becomes a frame.Pipe.
type Stream[In any] string

// Route joins the caller to the connection that open returns.
func (s Stream[In]) Route(open func(context.Context, Caller, In) (net.Conn, error)) Route {
	return Route{name: string(s), serve: func(x *exchange) error {
		in, err := decodeUpgrade[In](x)
		if err != nil {
			return err
		}
		far, err := open(x.r.Context(), x.caller, in)
		if err != nil {
			return err
		}
		conn, _, err := http.NewResponseController(x.w).Hijack()
		if err != nil {
			_ = duplex.Abort(far) // nobody else has it, so this cannot fail
			return err
		}
		near := frame.NewPipe(conn, bufio.NewReader(conn)) // the caller waits for the answer
		defer context.AfterFunc(x.r.Context(), func() { _ = near.Abort() })()
		_, _ = io.WriteString(conn, switching) // Join meets any failure again
		duplex.Join(near, far)
		return nil
	}}
}

// Open makes the request, and returns the stream, which ctx then no longer affects.
func (s Stream[In]) Open(ctx context.Context, client Client, in In) (*frame.Pipe, error) {
	conn, rest, err := openUpgrade(ctx, client, string(s), in)
	if err != nil {
		return nil, err
	}
	return frame.NewPipe(conn, rest), nil
}

package localapi

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"sync"
)

// upgrade names what a Tunnel's connection becomes.
const upgrade = "sandboxd"

const switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + upgrade + "\r\n\r\n"

// A Tunnel is the name of a request whose connection then carries another protocol, both ways.
type Tunnel[In any] string

// Route joins the caller to the stream that open returns, until either ends.
func (t Tunnel[In]) Route(open func(context.Context, Caller, In) (io.ReadWriteCloser, error)) Route {
	return Route{name: string(t), serve: func(x *exchange) error {
		in, err := decodeUpgrade[In](x)
		if err != nil {
			return err
		}
		far, err := open(x.r.Context(), x.caller, in)
		if err != nil {
			return err
		}
		defer far.Close()
		near, buffered, err := http.NewResponseController(x.w).Hijack()
		if err != nil {
			return err
		}
		var sending sync.WaitGroup
		defer sending.Wait()
		defer near.Close()
		defer context.AfterFunc(x.r.Context(), func() { near.Close() })()
		// From here on, each end learns of a failure from its own connection.
		_, _ = io.WriteString(near, switching)
		sending.Go(func() {
			defer far.Close()
			_, _ = io.Copy(far, buffered)
			_, _ = io.Copy(io.Discard, buffered) // what has stopped reading may have more to say
		})
		_, _ = io.Copy(near, far)
		return nil
	}}
}

// Open makes the request, and returns the stream, which ctx then no longer affects.
func (t Tunnel[In]) Open(ctx context.Context, client Client, in In) (io.ReadWriteCloser, error) {
	conn, rest, err := openUpgrade(ctx, client, string(t), in)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.WriteCloser
	}{rest, conn}, nil
}

func decodeUpgrade[In any](x *exchange) (in In, err error) {
	if x.r.Header.Get("Upgrade") != upgrade {
		return in, Errorf(Invalid, "this request opens a stream").WithHint("send 'Connection: Upgrade' and 'Upgrade: %s'", upgrade)
	}
	return decode[In](x.body)
}

func openUpgrade[In any](ctx context.Context, client Client, name string, in In) (net.Conn, *bufio.Reader, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, nil, err
	}
	conn, err := client.Dial(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, rest, err := send(conn, name, http.Header{"Connection": {"Upgrade"}, "Upgrade": {upgrade}}, body) //nolint:bodyclose // it has none
	if err != nil {
		conn.Close()
		return nil, nil, unavailable(err)
	}
	return conn, rest, nil
}

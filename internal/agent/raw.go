package agent

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

// A raw request has no body. After the head of its answer, the connection
// carries another protocol both ways.
const (
	rawAttach = "attach" // package term's
	rawWatch  = "watch"  // the same, read-only whatever the viewer says
	rawExec   = "exec"
)

// lastWords is how long a raw connection may go on once the command has ended.
const lastWords = 2 * time.Second

func (s *Supervisor) raw(name string, use func(context.Context, net.Conn)) route {
	return route{name, func(w http.ResponseWriter, _ *http.Request) {
		s.work.Add(1) // the server does not wait for what it has handed over
		defer s.work.Done()
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer context.AfterFunc(s.life, func() {
			_ = await(ctx, time.After(lastWords))
			cancel()
			conn.Close()
		})()
		if _, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
			use(ctx, conn)
		}
	}}
}

func (c Client) open(name string) (io.ReadWriteCloser, error) {
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	// The client speaks first, so nothing but the head has been read.
	if _, err := exchange(conn, name, nil); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

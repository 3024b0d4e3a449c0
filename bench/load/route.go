package main

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"golang.org/x/net/proxy"
)

// patience is how long after its planned end a workload counts as stalled.
const patience = 3 * time.Second

// A route reaches the server as an ordinary client would: through HTTPS_PROXY
// (HTTP or SOCKS5) if that is set, and otherwise directly.
type route struct {
	server   string   // HOST:PORT
	proxy    *url.URL // nil when direct
	deadline time.Time
}

func newRoute(server string, planned time.Duration) (r route, err error) {
	r = route{server: server, deadline: time.Now().Add(planned + patience)}
	if proxy := os.Getenv("HTTPS_PROXY"); proxy != "" {
		if r.proxy, err = url.Parse(proxy); err == nil {
			r.proxy.Host, err = resolve(r.proxy.Host)
		}
	}
	return r, err
}

// cached returns a route that looks nothing up again. A proxy still gets the name.
func (r route) cached() (_ route, err error) {
	if r.proxy == nil {
		r.server, err = resolve(r.server)
	}
	return r, err
}

func resolve(hostPort string) (string, error) {
	addr, err := net.ResolveTCPAddr("tcp4", hostPort)
	return addr.String(), err
}

// open connects and sends op.
func (r route) open(op byte) (net.Conn, error) {
	first := r.server
	if r.proxy != nil {
		first = r.proxy.Host
	}
	conn, err := (&net.Dialer{Deadline: r.deadline, KeepAlive: -1}).Dial("tcp", first)
	if err != nil {
		return nil, err
	}
	if err = conn.SetDeadline(r.deadline); err == nil && r.proxy != nil {
		err = r.tunnel(conn)
	}
	if err == nil {
		_, err = conn.Write([]byte{op})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// dialled is a proxy.Dialer whose connection is made already.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

func (r route) tunnel(conn net.Conn) error {
	if r.proxy.Scheme != "http" {
		socks, err := proxy.FromURL(r.proxy, dialled{conn})
		if err == nil {
			_, err = socks.Dial("tcp", r.server)
		}
		return err
	}
	password, _ := r.proxy.User.Password()
	login := base64.StdEncoding.EncodeToString([]byte(r.proxy.User.Username() + ":" + password))
	const request = "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nProxy-Authorization: Basic %s\r\n\r\n"
	if _, err := fmt.Fprintf(conn, request, r.server, login); err != nil {
		return err
	}
	// The server says nothing before op, so the buffer takes none of its bytes.
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy answered %s", response.Status)
	}
	return err
}

package uplink

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"sandboxd/internal/hint"
	"sandboxd/internal/hubapi"
)

const (
	kindProbe     Kind[serviceRequest] = "service-probe" // answered with a Probe
	probePatience                      = 5 * time.Second
	maxProbeReply                      = 64 << 10
)

// Probe is a service that answered its own machine.
type Probe struct {
	Service      string  `json:"service"`
	Machine      string  `json:"machine"`
	Status       int     `json:"http_status,omitempty"`
	Milliseconds float64 `json:"ms"`
}

// Probe has a service's own machine test it: with a connection, and if it is an
// HTTP service with a HEAD request.
func (w *Workspace) Probe(ctx context.Context, by Agent, name string) (p Probe, err error) {
	s, err := w.service(name)
	if err != nil {
		return p, err
	}
	if !w.records.get().Services[s.Name].belongsTo(by) {
		return p, Deny("ask the owner", "an agent may probe only a service that it registered")
	}
	ctx, cancel := context.WithTimeout(ctx, hubPatience)
	defer cancel()
	conn, err := kindProbe.Dial(ctx, w, by, s.Machine, serviceRequest{Service: s.Name})
	if err != nil {
		return p, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return p, json.NewDecoder(io.LimitReader(conn, maxProbeReply)).Decode(&p)
}

func serveProbe(ctx context.Context, call *Call, r serviceRequest) error {
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	w, began := call.Workspace, time.Now()
	server, err := w.openService(ctx, call.Caller, r)
	if err != nil {
		return err
	}
	defer server.Close()
	p := Probe{Service: r.Service, Machine: w.Self().Name}
	if s := w.records.get().Services[r.Service]; s.Protocol == hubapi.ProtocolHTTP {
		defer context.AfterFunc(ctx, func() { server.Close() })()
		if p.Status, err = head(server, s); err != nil {
			return hint.Wrap(fmt.Errorf("the service %s accepts connections, and gave no HTTP answer within %v", s.Name, probePatience),
				"if it speaks TLS or another protocol, register it with --protocol tcp")
		}
	}
	p.Milliseconds = float64(time.Since(began).Microseconds()) / 1000
	conn, err := call.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	return json.NewEncoder(conn).Encode(p)
}

func head(server net.Conn, s Service) (status int, err error) {
	request, err := http.NewRequest(http.MethodHead, "http://"+net.JoinHostPort(s.Host, strconv.Itoa(int(s.Port))), nil)
	if err != nil {
		return 0, err
	}
	request.Close = true
	if err := request.Write(server); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(server, maxProbeReply)), request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

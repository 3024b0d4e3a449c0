package gate

import (
	"context"
	"net"

	"sandboxd/internal/audit"
	"sandboxd/internal/duplex"
	"sandboxd/policy"
)

// ReasonGranted allows a connection to a granted port, which rules do not judge.
const ReasonGranted policy.Reason = "granted-port"

// The routes of granted ports, as the log shows them.
const (
	routePublish  = "publish"
	routeHostPort = "host-port"
)

// Forward counts and logs a connection from client to the server of a granted
// port, which dial reaches. It returns the end in the sandbox and the end on
// the host, for the caller to join. After an error, client is still open.
func (g *Gate) Forward(ctx context.Context, grant policy.PortGrant, client net.Conn,
	dial func(context.Context) (net.Conn, error),
) (inner, outer net.Conn, err error) {
	if !g.begin() {
		return nil, nil, net.ErrClosed
	}
	defer g.dialing.Done()
	r := audit.Record{
		Host: "localhost", Port: grant.Port, Verdict: audit.Allow, Reason: string(ReasonGranted), Rule: grant.Flag(), Route: routeHostPort,
	}
	if grant.Publish {
		r.Route, r.Address = routePublish, client.RemoteAddr().(*net.TCPAddr).IP.String()
	}
	if !g.takePlace() {
		return nil, nil, g.denyOverLimit(r.Host, r.Port)
	}
	defer func() {
		if err != nil {
			g.freePlace()
		}
	}()
	if err := g.log.Ready(); err != nil {
		return nil, nil, g.Refuse(r.Host, r.Port, ReasonUnlogged, err.Error())
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(g.life, cancel)()
	server, err := dial(ctx)
	if err != nil {
		return nil, nil, g.fail(r, err)
	}
	inner, outer = server, client
	if !grant.Publish {
		inner, outer, r.Address = client, server, server.RemoteAddr().(*net.TCPAddr).IP.String()
	}
	r.Conn = g.lastConn.Add(1)
	if err := g.log.Write(r); err != nil {
		_ = duplex.Abort(server) // nobody else has it, so this cannot fail
		return nil, nil, g.Refuse(r.Host, r.Port, ReasonUnlogged, err.Error())
	}
	c := newConn(g, outer, grounds{}, r)
	g.register(c)
	return inner, c, nil
}

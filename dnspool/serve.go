package dnspool

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"sandboxd/internal/duplex"
)

const (
	maxStreams = 64              // TCP clients served at once; others wait in the backlog
	streamIdle = 5 * time.Second // for a TCP client to send a query and take the reply
)

// Serve answers DNS queries on both sockets until ctx ends, when it returns
// nil, or until one of them fails. It closes both.
//
// A query for an A record gets the name's address, and a reverse look-up the
// name. Other types get an empty answer, and an invalid name does not exist.
// localhost and the names below it are 127.0.0.1.
//
// The loops are not dns.Server's, which starts a goroutine for every packet
// and connection without limit. Here a flood queues in the kernel.
func (p *Pool) Serve(ctx context.Context, udp net.PacketConn, tcp net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.servePackets(ctx, udp) })
	group.Go(func() error {
		return duplex.Serve(ctx, tcp, maxStreams, func(ctx context.Context, conn net.Conn, _ func()) {
			p.serveStream(ctx, conn)
		})
	})
	if err := group.Wait(); err != nil {
		return fmt.Errorf("serve DNS: %w", err)
	}
	return nil
}

func (p *Pool) servePackets(ctx context.Context, conn net.PacketConn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	buf := make([]byte, maxMessage)
	for {
		n, client, err := conn.ReadFrom(buf)
		select {
		case <-ctx.Done():
			return nil
		default:
		}
		if err != nil {
			return err
		}
		if reply := p.respond(buf[:n]); reply != nil {
			_, _ = conn.WriteTo(reply, client) // as if lost on the way: the client asks again
		}
	}
}

func (p *Pool) serveStream(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	framed := dns.Conn{Conn: conn}
	buf := make([]byte, maxMessage)
	for conn.SetDeadline(time.Now().Add(streamIdle)) == nil {
		n, err := framed.Read(buf)
		if err != nil {
			return
		}
		reply := p.respond(buf[:n])
		if reply == nil {
			return
		}
		if _, err := framed.Write(reply); err != nil {
			return
		}
	}
}

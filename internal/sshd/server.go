package sshd

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"sandboxd/internal/remote"
)

const (
	handshakePatience = 30 * time.Second
	maxChannels       = 128 // of one connection; each may hold a window of 2 MiB
)

// Server serves the SSH connections that were admitted.
type Server struct {
	Environ []string // the daemon's, of which a sandbox gets little
	Log     *slog.Logger
}

func serverConfig() *ssh.ServerConfig {
	config := &ssh.ServerConfig{NoClientAuth: true, ServerVersion: "SSH-2.0-sandboxd", Config: ssh.Config{
		Ciphers: ciphers(), KeyExchanges: []string{ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeCurve25519},
	}}
	config.AddHostKey(hostKey())
	return config
}

// connection is one caller's. Its shells share a sandbox.
type connection struct {
	*Server
	visit     *remote.Visit
	transport *transport
	work      sync.WaitGroup

	mu   sync.Mutex
	room *room // nil until the first shell
}

// Serve is the handler of serving.SSH. It returns when all that the caller started has ended.
func (s *Server) Serve(v *remote.Visit, conn net.Conn) error {
	c := &connection{Server: s, visit: v, transport: newTransport(conn)}
	defer c.work.Wait()
	defer c.transport.Close()
	ctx, cancel := context.WithCancel(v.Context())
	defer cancel()
	if !v.OpenSSH() { // a shell is sure to follow, so its sandbox starts during the handshake
		c.work.Go(func() { _, _ = c.enter(ctx) }) // the shell meets any failure again
	}
	_ = conn.SetDeadline(time.Now().Add(handshakePatience)) // these fail only if the handshake does
	_, channels, requests, err := ssh.NewServerConn(c.transport, serverConfig())
	if err != nil {
		return fmt.Errorf("SSH handshake: %w", err)
	}
	_ = conn.SetDeadline(time.Time{})
	c.work.Go(func() { ssh.DiscardRequests(requests) })
	var open atomic.Int32
	for channel := range channels {
		serve := map[string]func(context.Context, ssh.NewChannel){"session": c.session, "direct-tcpip": c.forward}[channel.ChannelType()]
		switch { // a refusal fails only if the connection has
		case serve == nil:
			_ = channel.Reject(ssh.UnknownChannelType, "only sessions and forwards to localhost are served")
		case open.Load() >= maxChannels:
			_ = channel.Reject(ssh.ResourceShortage, fmt.Sprintf("the connection has %d channels, which is its limit", maxChannels))
		default:
			open.Add(1)
			c.work.Go(func() {
				defer open.Add(-1)
				serve(ctx, channel)
			})
		}
	}
	return nil
}

// lost reports whether a channel's io.EOF may be the connection's end, and not the caller's word.
func (c *connection) lost() bool { return c.transport.ended.Load() }

// counted is a channel and the bytes that the caller sent and received on it.
type counted struct {
	ssh.Channel
	sent, received atomic.Int64
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.Channel.Read(p)
	c.sent.Add(int64(n))
	return n, err
}

func (c *counted) Write(p []byte) (int, error) {
	n, err := c.Channel.Write(p)
	c.received.Add(int64(n))
	return n, err
}

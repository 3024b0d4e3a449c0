package relay

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// An EndpointConfig describes one machine to NewEndpoint. A peer is whatever
// string the caller knows another machine by.
type EndpointConfig struct {
	// Key is the machine's own.
	Key ed25519.PrivateKey
	// Verify decides whether key, which has been proved, is the peer's. It is
	// asked for every connection in either direction, so it must be quick.
	Verify func(peer string, key ed25519.PublicKey) error
	// Open opens a stream that will reach the peer's Endpoint.Serve. Dial needs it.
	Open func(ctx context.Context, peer string) (*Stream, error)
	// Handle answers a request, in a goroutine of its own. A request that it
	// leaves unanswered, or any if it is nil, is denied. It may keep the
	// connection after it returns. ctx ends if the caller goes away.
	Handle func(ctx context.Context, r *Request)
	// Spare is how many encrypted streams are made ahead of need for a peer
	// that is being dialled: 16. Negative means none.
	Spare int
	// Idle is how long an unused encrypted stream is kept: 90 s.
	Idle time.Duration
	// HandshakeTimeout limits the making of one: 15 s.
	HandshakeTimeout time.Duration
}

// An Endpoint makes and takes one machine's encrypted connections. It outlives links.
type Endpoint struct {
	config EndpointConfig
	tls    *tls.Config
	tasks  sync.WaitGroup // added to under mu, unless closed

	mu     sync.Mutex
	closed bool
	peers  map[string]*peer
}

// A peer holds all that an endpoint has open with one machine. Endpoint.mu guards it.
type peer struct {
	name    string
	ctx     context.Context // ends when the peer is dropped
	drop    context.CancelFunc
	lanes   map[*lane]struct{}
	idle    []*lane // of our dialling; the newest is last
	warming int     // spare lanes in the making
	users   int     // calls of Dial and Serve
	seen    recentIDs
}

// NewEndpoint returns an endpoint, which the caller must Close.
func NewEndpoint(config EndpointConfig) (*Endpoint, error) {
	if len(config.Key) != ed25519.PrivateKeySize || config.Verify == nil {
		return nil, errors.New("relay: an Endpoint needs Key and Verify")
	}
	if config.Spare == 0 {
		config.Spare = 16
	}
	config.Idle = positive(config.Idle, 90*time.Second)
	config.HandshakeTimeout = positive(config.HandshakeTimeout, 15*time.Second)
	// The certificate only carries the key: no name, date or signer is looked at.
	template := &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, config.Key.Public(), config.Key)
	if err != nil {
		return nil, fmt.Errorf("make a certificate for the machine's key: %w", err)
	}
	return &Endpoint{config: config, peers: map[string]*peer{}, tls: &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: config.Key}},
		MinVersion:   tls.VersionTLS13,
		NextProtos:   []string{fmt.Sprintf("relay/%d", Version)},
		// Verify is asked after the handshake, when the key has been proved, so
		// that it can safely pin what it is shown.
		InsecureSkipVerify:          true,
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}}, nil
}

// Drop aborts every connection to and from the peer, made or in the making, and
// its idle streams. Keeping it from coming back is for Verify.
func (e *Endpoint) Drop(name string) {
	e.mu.Lock()
	p := e.peers[name]
	if p == nil {
		e.mu.Unlock()
		return
	}
	delete(e.peers, name)
	p.drop()
	for _, l := range p.idle {
		l.expiry.Stop()
	}
	lanes := p.lanes
	p.lanes, p.idle = nil, nil
	e.mu.Unlock()
	for l := range lanes {
		_ = l.under.Abort()
	}
}

// Close drops every peer.
func (e *Endpoint) Close() error {
	e.mu.Lock()
	e.closed = true
	var names []string
	for name := range e.peers {
		names = append(names, name)
	}
	e.mu.Unlock()
	for _, name := range names {
		e.Drop(name)
	}
	e.tasks.Wait()
	return nil
}

func (e *Endpoint) peer(name string) (*peer, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, net.ErrClosed
	}
	p := e.peers[name]
	if p == nil {
		p = &peer{name: name, lanes: map[*lane]struct{}{}}
		p.ctx, p.drop = context.WithCancel(context.Background())
		e.peers[name] = p
	}
	p.users++
	return p, nil
}

// release undoes peer, and forgets a name that came to nothing.
func (e *Endpoint) release(p *peer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if p.users--; p.users+p.warming+len(p.lanes)+len(p.seen.newer) == 0 && e.peers[p.name] == p {
		delete(e.peers, p.name)
		p.drop()
	}
}

// secure makes a lane of s, which it owns. start is tls.Client or tls.Server.
func (e *Endpoint) secure(ctx context.Context, p *peer, s *Stream, start func(net.Conn, *tls.Config) *tls.Conn) (*lane, error) {
	l := newLane(s)
	l.peer = p
	e.mu.Lock()
	err := net.ErrClosed
	if p.ctx.Err() == nil {
		p.lanes[l], err = struct{}{}, nil
	}
	e.mu.Unlock()
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, e.config.HandshakeTimeout)
		defer cancel()
		err = l.handshake(ctx, start(&l.under, e.tls))
	}
	if err != nil {
		_ = s.Abort()
		e.discard(l)
		return nil, err
	}
	return l, nil
}

// discard closes a lane. Its stream's clean end is no connection's: only a record is.
func (e *Endpoint) discard(l *lane) {
	l.under.Stream.Close()
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(l.peer.lanes, l)
}

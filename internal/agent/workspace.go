package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"sandboxd/internal/gate"
	"sandboxd/internal/handoff"
	"sandboxd/internal/uplink"
	"sandboxd/policy"
)

// enterWorkspace ties the sandbox to one workspace for life, so that no other
// can answer for its virtual hosts. It returns the variables that say which.
func (s *Supervisor) enterWorkspace(wanted policy.Setting[string]) (variables []string, err error) {
	m, err := s.membership(wanted.Value)
	if err != nil && wanted.Value != "" {
		return nil, fmt.Errorf("%s: %w", wanted.Origin, err)
	} else if err != nil {
		return nil, nil //nolint:nilerr // only virtual hosts need one, and they will say why there is none
	}
	return []string{"SANDBOXD_MACHINE=" + m.MachineName, "SANDBOXD_WORKSPACE=" + m.Name}, nil
}

func (s *Supervisor) membership(name string) (m uplink.Membership, err error) {
	all, err := uplink.ReadMemberships(s.config.Source.Dirs)
	if err != nil {
		return m, err
	}
	if m, err = all.Find(name); err == nil {
		s.workspace.CompareAndSwap(nil, &m.Name)
	}
	return m, err
}

// workspaceName finds the default workspace if the sandbox started before the machine joined one.
func (s *Supervisor) workspaceName() (string, error) {
	if s.workspace.Load() == nil {
		if _, err := s.membership(""); err != nil {
			return "", err
		}
	}
	return *s.workspace.Load(), nil
}

func (s *Supervisor) dialVirtual(ctx context.Context, target policy.Target) (net.Conn, error) {
	workspace, err := s.workspaceName()
	if errors.Is(err, uplink.ErrNotEnrolled) {
		return nil, gate.ErrNoWorkspace
	} else if err != nil {
		return nil, err
	}
	conn, err := handoff.Dial(ctx, s.config.Source.Dirs,
		handoff.Request{Agent: s.caller(), Workspace: workspace, Host: target.Host(), Port: target.Port()})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// caller is the agent as other machines are told of it.
func (s *Supervisor) caller() uplink.Agent {
	r := s.Record()
	a := uplink.Agent{ID: r.ID, Name: r.Name}
	if l := s.config.Lineage; l != nil {
		a.Founder = l.Founder
	} else if r.Origin != nil {
		a.Founder = remoteFounder
	}
	return a
}

const (
	callMember call[nothing, Member] = "member"
	callAllows call[[]string, bool]  = "allows-virtual"
)

// Member is a sandbox's place in a workspace.
type Member struct {
	Workspace string       `json:"workspace"`
	Agent     uplink.Agent `json:"agent"`
}

// Member asks which workspace the sandbox is in, and as whom.
func (c Client) Member(ctx context.Context) (Member, error) { return callMember.do(ctx, c, nothing{}) }

func (s *Supervisor) member(context.Context, nothing) (Member, error) {
	name, err := s.workspaceName()
	return Member{name, s.caller()}, err
}

// AllowsVirtual asks whether the sandbox's rules allow any of these virtual hosts, on any port.
func (c Client) AllowsVirtual(ctx context.Context, hosts []string) (bool, error) {
	return callAllows.do(ctx, c, hosts)
}

func (s *Supervisor) allowsVirtual(_ context.Context, hosts []string) (bool, error) {
	s.rules.mu.Lock()
	ports, narrowed := []uint16{80, 443}, s.rules.limits
	for _, rule := range slices.Concat(s.rules.good, narrowed.Deny, slices.Concat(narrowed.Only...)) { // a verdict can change only at the edge of a rule
		ports = append(ports, rule.Ports.First, rule.Ports.Last+1)
	}
	s.rules.mu.Unlock()
	slices.Sort(ports)
	for _, port := range slices.Compact(ports) {
		for _, host := range hosts {
			if target, err := policy.NewTarget(host, port); err == nil && s.sandbox.Gate.AllowsVirtual(target) {
				return true, nil
			}
		}
	}
	return false, nil
}

// routeDial has an address of the sandbox's localhost as its body. Its whole
// answer is one message: "ok" with the connection, "refused", or another cause.
const (
	routeDial   = "dial"
	dialRefused = "refused"
)

func (s *Supervisor) dialRoute() route {
	return route{routeDial, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(io.LimitReader(r.Body, 64)) // a part of it does not parse
		server, err := s.dialInside(r.Context(), string(body))
		if err == nil {
			defer server.Close()
		}
		client, _, gone := http.NewResponseController(w).Hijack()
		if gone != nil {
			return
		}
		defer client.Close()
		switch { // these fail only if the client has gone
		case err == nil:
			_ = handoff.Send(client.(*net.UnixConn), []byte("ok"), server)
		case errors.Is(err, syscall.ECONNREFUSED):
			_, _ = io.WriteString(client, dialRefused)
		default:
			_, _ = io.WriteString(client, err.Error())
		}
	}}
}

// dialInside tries both families, because servers pick either for localhost.
func (s *Supervisor) dialInside(ctx context.Context, address string) (*net.TCPConn, error) {
	addr, err := netip.ParseAddrPort(address)
	if err != nil || !addr.Addr().IsLoopback() {
		return nil, fmt.Errorf("%.64q is not on localhost", address)
	}
	conn, err := s.sandbox.Box.Dial(ctx, addr)
	if errors.Is(err, syscall.ECONNREFUSED) && addr.Addr().Is4() {
		if conn, err := s.sandbox.Box.Dial(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), addr.Port())); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

// Dial connects to a server on the sandbox's localhost. The connection does not pass through the supervisor.
func (c Client) Dial(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(callPatience)) // these fail only if the read does too
	_, _ = fmt.Fprintf(conn, "POST %s%s HTTP/1.1\r\nHost: supervisor\r\nContent-Length: %d\r\n\r\n%s", protocolPrefix, routeDial, len(addr.String()), addr)
	switch message, server, err := handoff.Receive(conn); {
	case server != nil:
		return server, nil
	case err != nil:
		return nil, ErrNoAnswer
	case string(message) == dialRefused:
		return nil, syscall.ECONNREFUSED
	default:
		return nil, fmt.Errorf("its supervisor says %.100q", message)
	}
}

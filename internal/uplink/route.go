package uplink

import (
	"context"
	"net"
	"strings"

	"sandboxd/internal/audit"
	"sandboxd/internal/handoff"
	"sandboxd/internal/hubapi"
	"sandboxd/policy"
)

// dialHost connects to a virtual host. An agent's gate has decided already, and
// does the logging. No name is ever looked up in DNS.
func (m *Machine) dialHost(ctx context.Context, r handoff.Request) (net.Conn, error) {
	w, err := m.find(r.Workspace)
	if err != nil {
		return nil, err
	}
	by := r.Agent
	if by.Owner() {
		record := audit.Record{Host: strings.ToLower(r.Host), Port: r.Port, Reason: "owner", Route: string(policy.Virtual)}
		conn, err := m.logs.connect(w.caller(by), record, func() (net.Conn, error) { return w.dialHost(ctx, by, r.Host) }, func(*handoff.Carried) {})
		if err != nil {
			return nil, err
		}
		return conn, nil
	}
	if err := m.places.take(by); err != nil {
		return nil, err
	}
	conn, err := w.dialHost(ctx, by, r.Host)
	if err != nil {
		m.places.free(by)
		return nil, err
	}
	return handoff.Carry(conn, func(handoff.Total) { m.places.free(by) }), nil
}

func (w *Workspace) dialHost(ctx context.Context, by Agent, host string) (_ net.Conn, err error) {
	if host, err = hubapi.CanonicalHost(host); err != nil {
		return nil, err
	}
	service, ok := w.Snapshot().Resolve(host)
	if !ok || service.Machine != w.ID {
		w.settle(ctx)
		if service, err = w.Resolve(host); err != nil {
			return nil, err
		}
	}
	r := serviceRequest{service.Name, host}
	if service.Machine != w.ID {
		return kindService.Dial(ctx, w, by, service.Machine, r)
	}
	conn, err := w.openService(ctx, w.caller(by), r)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Resolve finds the service behind a canonical virtual host.
func (w *Workspace) Resolve(host string) (hubapi.Service, error) {
	service, ok := w.Snapshot().Resolve(host)
	if ok {
		return service, nil
	}
	if _, err := w.uplink(); err != nil {
		return service, err
	}
	return service, hubapi.Errorf(hubapi.CodeNotFound, "see 'sandboxd virtual-host list'", "the workspace %s has no virtual host %s", w.Name, host)
}

func (w *Workspace) service(name string) (s hubapi.Service, err error) {
	s, ok := w.Snapshot().Service(name)
	if ok {
		return s, nil
	}
	if _, err := w.uplink(); err != nil {
		return s, err
	}
	return s, hubapi.Errorf(hubapi.CodeNotFound, "see 'sandboxd service list'", "there is no service %.80q", name)
}

// Token returns an identity token for a service that by may reach: allows must
// pass one of its virtual hosts, unless by is the owner, and its machine must admit by.
func (w *Workspace) Token(ctx context.Context, by Agent, name string, allows func(hosts []string) (bool, error)) (token string, err error) {
	s, err := w.service(name)
	if err != nil {
		return "", err
	}
	if !by.Owner() {
		var hosts []string
		for _, v := range w.Snapshot().VirtualHosts {
			if v.Service == s.Name {
				hosts = append(hosts, v.Host)
			}
		}
		if ok, err := allows(hosts); err != nil {
			return "", err
		} else if !ok {
			return "", Deny("ask the owner to allow one", "this sandbox's rules allow no virtual host of the service %s", s.Name)
		}
	}
	conn, err := kindAdmission.Dial(ctx, w, by, s.Machine, serviceRequest{Service: s.Name})
	if err != nil {
		return "", err
	}
	conn.Close()
	err = w.atHub(ctx, func(ctx context.Context, hub *hubapi.Uplink) error {
		token, err = hub.Token(ctx, s.Name, by.Title())
		return err
	})
	return token, err
}

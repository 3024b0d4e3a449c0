package daemon

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"sandboxd/internal/agent"
	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
	"sandboxd/internal/uplink"
	"sandboxd/policy"
)

func (d *daemon) serviceRoutes() []localapi.Route {
	return []localapi.Route{
		localapi.ServiceRegister.Route(granted(d, d.registerService)).ForAgents(),
		localapi.ServiceList.Route(inWorkspace(d, func(_ context.Context, m member, _ localapi.Nothing) ([]uplink.ServiceStatus, error) {
			return m.Services(m.by), nil
		})).ForAgents(),
		localapi.ServiceProbe.Route(granted(d, func(ctx context.Context, m member, n localapi.Named) (uplink.Probe, error) {
			return m.Probe(ctx, m.by, n.Name)
		})).ForAgents(),
		localapi.ServiceDelete.Route(granted(d, func(ctx context.Context, m member, n localapi.Named) (localapi.Named, error) {
			return n, m.DeleteService(ctx, m.by, n.Name)
		})).ForAgents(),
		localapi.VirtualHostAdd.Route(granted(d, func(ctx context.Context, m member, v hubapi.VirtualHost) (hubapi.VirtualHost, error) {
			return m.AddVirtualHost(ctx, m.by, v.Host, v.Service)
		})).ForAgents(),
		localapi.VirtualHostList.Route(inWorkspace(d, listVirtualHosts)).ForAgents(),
		localapi.VirtualHostDelete.Route(granted(d, func(ctx context.Context, m member, n localapi.Named) (hubapi.VirtualHost, error) {
			return m.DeleteVirtualHost(ctx, m.by, n.Name)
		})).ForAgents(),
		localapi.IdentityToken.Route(inWorkspace(d, func(ctx context.Context, m member, n localapi.Named) (localapi.Token, error) {
			token, err := m.Token(ctx, m.by, n.Name, func(hosts []string) (bool, error) { return m.entry.Client().AllowsVirtual(ctx, hosts) })
			return localapi.Token{Token: token}, err
		})).ForAgents(),
	}
}

// granted is inWorkspace for the owner, and for agents that may offer services.
func granted[Args, Out any](d *daemon, answer func(context.Context, member, Args) (Out, error),
) func(context.Context, localapi.Caller, localapi.In[Args]) (Out, error) {
	return inWorkspace(d, func(ctx context.Context, m member, args Args) (none Out, err error) {
		if !m.by.Owner() && !slices.Contains(m.entry.Grants, policy.PowerServices) {
			return none, uplink.Deny("ask the owner to start it with --grant services", "this agent may not manage services")
		}
		return answer(ctx, m, args)
	})
}

func (d *daemon) registerService(ctx context.Context, m member, r localapi.Registration) (uplink.Service, error) {
	in := m.by
	if own := []string{"self", ".", m.by.ID, m.by.Name}; r.Agent != "" && (m.by.Owner() || !slices.Contains(own, r.Agent)) {
		in = uplink.Agent{Name: r.Agent} // which an agent is refused
	}
	if m.by.Owner() && r.Agent != "" {
		e, err := agent.Find(d.Dirs, r.Agent)
		if err != nil {
			return uplink.Service{}, localapi.Coded(localapi.NotFound, err)
		}
		if in.Name = e.Name; e.Name != r.Agent || len(e.Ancestors) > 0 || e.Origin != nil {
			in.ID = e.ID
		}
	}
	return m.Register(ctx, m.by, in, r.Registration)
}

func listVirtualHosts(_ context.Context, m member, _ localapi.Nothing) ([]localapi.VirtualHost, error) {
	list := []localapi.VirtualHost{}
	for _, s := range m.Services(m.by) {
		for _, host := range s.VirtualHosts {
			list = append(list, localapi.VirtualHost{VirtualHost: hubapi.VirtualHost{Host: host, Service: s.Name}, Machine: s.MachineName, Online: s.Online})
		}
	}
	slices.SortFunc(list, func(a, b localapi.VirtualHost) int { return strings.Compare(a.Host, b.Host) })
	return list, nil
}

// serviceHosts remembers the sandboxes that services run in, since finding one reads every agent's record.
type serviceHosts struct {
	dirs dirs.Dirs

	mu    sync.Mutex
	known map[string]agent.Entry // by the id or name that a service gives
}

func (h *serviceHosts) dial(ctx context.Context, s uplink.Service) (*net.TCPConn, error) {
	addr, err := netip.ParseAddr(s.Host)
	if err != nil { // it is "localhost"
		addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	target, at := cmp.Or(s.AgentID, s.Agent), netip.AddrPortFrom(addr, s.Port)
	h.mu.Lock()
	e, ok := h.known[target]
	h.mu.Unlock()
	if ok {
		if conn, err := e.Client().Dial(ctx, at); !errors.Is(err, agent.ErrEnded) {
			return conn, err
		}
	}
	if e, err = agent.Find(h.dirs, target); err == nil && s.AgentID == "" && (len(e.Ancestors) > 0 || e.Origin != nil) {
		err = errors.New("the sandbox of that name was not started by the owner")
	}
	h.mu.Lock()
	if h.known[target] = e; err != nil {
		delete(h.known, target)
	}
	h.mu.Unlock()
	if err != nil { // its own hint lists the other agents, which are not the caller's business
		return nil, hint.Wrap(errors.New(err.Error()), "start that agent, or register the service again")
	}
	return e.Client().Dial(ctx, at)
}

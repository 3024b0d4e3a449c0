package uplink

import (
	"context"
	"errors"
	"slices"
	"strings"

	"sandboxd/internal/hubapi"
)

// Service is this machine's own record of a service. The hub lists only the
// embedded part, and has no say in where it leads.
type Service struct {
	hubapi.Service
	// AgentID, if set, ties it to one sandbox, and not to whichever has Agent's name.
	AgentID string `json:"agent_id,omitempty"`
	By      string `json:"registered_by,omitempty"` // an agent's title; empty for the owner
	// A caller must be in each of these lists that is not empty. Machines go by their keys.
	Machines []Peer   `json:"allow_machines,omitempty"`
	Agents   []string `json:"allow_agents,omitempty"`
}

// Registration describes a service to register.
type Registration struct {
	Name     string   `json:"name"`
	Host     string   `json:"host,omitempty"`
	Port     uint16   `json:"port"`
	Protocol string   `json:"protocol,omitempty"`
	Machines []string `json:"allow_machines,omitempty"`
	Agents   []string `json:"allow_agents,omitempty"`
}

// admits reports whether a caller may reach the service. The owner always may, on this machine.
func (s Service) admits(c Caller) bool {
	if c.Local && c.Agent.Owner() {
		return true
	}
	return (len(s.Machines) == 0 || slices.ContainsFunc(s.Machines, func(p Peer) bool { return p.Key.Equal(c.Machine.Key) })) &&
		(len(s.Agents) == 0 || slices.Contains(s.Agents, c.Agent.Title()) || slices.Contains(s.Agents, c.Agent.Founder))
}

// Register adds a service, or replaces one of this machine's. It runs in the
// sandbox in, if that is set, which must be by's own unless by is the owner.
func (w *Workspace) Register(ctx context.Context, by, in Agent, r Registration) (Service, error) {
	s, err := w.describe(by, in, r)
	if err != nil {
		return s, err
	}
	w.changing.Lock()
	defer w.changing.Unlock()
	old, exists := w.records.get().Services[s.Name]
	if exists && !old.belongsTo(by) {
		return s, hubapi.Errorf(hubapi.CodeTaken, "choose another name", "the service name %q is taken", s.Name)
	}
	if !exists && !by.Owner() && w.countOf(by) >= maxAgentServices {
		return s, hubapi.Errorf(hubapi.CodeLimit, "delete one first", "an agent may have %d services", maxAgentServices)
	}
	list := func() error {
		return w.atHub(ctx, func(ctx context.Context, hub *hubapi.Uplink) error { return w.list(ctx, hub, s) })
	}
	// A new name is the hub's to give. It cannot hold up or refuse a change, such as tighter limits.
	if exists && old.Service != s.Service {
		defer list() //nolint:errcheck // reconcile tries again
	} else if !exists {
		if err := list(); err != nil {
			return s, err
		}
	}
	defer w.review()
	return s, w.records.change(func(r *records) error {
		r.Services[s.Name] = s
		return nil
	})
}

func (w *Workspace) describe(by, in Agent, r Registration) (s Service, err error) {
	s = Service{AgentID: in.ID, By: by.Title(), Agents: r.Agents}
	s.Service, err = hubapi.Service{Name: r.Name, Machine: w.ID, Host: r.Host, Port: r.Port, Protocol: r.Protocol, Agent: in.Name}.Canonical()
	switch {
	case err != nil:
		return s, err
	case !by.Owner() && in != by:
		return s, Deny("leave --agent out", "an agent may register a service only for its own sandbox")
	case s.Agent != "" && !hubapi.IsLoopback(s.Host):
		return s, hubapi.Errorf(hubapi.CodeInvalid, "leave --host out", "a service in a sandbox is on its localhost, and not on %s", s.Host)
	case len(r.Machines)+len(r.Agents) > maxListed:
		return s, hubapi.Errorf(hubapi.CodeLimit, "list fewer", "a service may list %d machines and agents", maxListed)
	}
	for _, name := range r.Agents {
		if name == "" || strings.ContainsAny(name, "@*") || hubapi.CheckAgent(name) != nil {
			return s, hubapi.Errorf(hubapi.CodeInvalid, "give an agent's name alone, and its machine with --allow-machine", "%.80q is not an agent's name", name)
		}
	}
	for _, target := range r.Machines {
		p, err := w.Pin(target)
		if err != nil {
			return s, err
		}
		s.Machines = append(s.Machines, p)
	}
	return s, nil
}

// list registers a service at the hub, and makes sure that the snapshot shows it.
func (w *Workspace) list(ctx context.Context, hub *hubapi.Uplink, s Service) error {
	if err := hub.RegisterService(ctx, s.Service); err != nil {
		return err
	}
	if listed, _ := w.Snapshot().Service(s.Name); listed != s.Service {
		return errors.New("the hub did not confirm the service")
	}
	return nil
}

// DeleteService deletes a service and its virtual hosts, and stops nothing. One
// of this machine's is gone at once, and unlisted when the hub is next in reach.
func (w *Workspace) DeleteService(ctx context.Context, by Agent, name string) (err error) {
	if name, err = hubapi.CanonicalName("service", name); err != nil {
		return err
	}
	w.changing.Lock()
	defer w.changing.Unlock()
	s, ours := w.records.get().Services[name]
	if !s.belongsTo(by) {
		return Deny("ask the owner", "an agent may delete only a service that it registered")
	}
	if ours {
		if err := w.withdraw(name); err != nil {
			return err
		}
	}
	err = w.atHub(ctx, func(ctx context.Context, hub *hubapi.Uplink) error { return hub.DeleteService(ctx, name) })
	if ours {
		return nil // reconcile sees to the rest
	}
	return err
}

func (w *Workspace) withdraw(name string) error {
	return w.records.change(func(r *records) error {
		delete(r.Services, name)
		return nil
	})
}

// reconcile makes the hub's list of this machine's services agree with the
// records. The hub can take a service away, and never add or change one.
func (w *Workspace) reconcile(ctx context.Context, hub *hubapi.Uplink) (err error) {
	w.changing.Lock()
	defer w.changing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, hubPatience)
	defer cancel()
	snapshot, ours := w.Snapshot(), w.records.get().Services
	for name, s := range ours {
		switch listed, _ := snapshot.Service(name); {
		case listed.Machine != w.ID:
			w.log.Info("a service was deleted from the workspace", "service", name)
			err = errors.Join(err, w.withdraw(name))
		case listed != s.Service:
			err = errors.Join(err, hub.RegisterService(ctx, s.Service))
		}
	}
	for _, listed := range snapshot.Services {
		if _, known := ours[listed.Name]; listed.Machine == w.ID && !known {
			err = errors.Join(err, hub.DeleteService(ctx, listed.Name))
		}
	}
	return err
}

// ServiceStatus describes a service. Limits are known only on its own machine.
type ServiceStatus struct {
	Service
	MachineName  string   `json:"machine_name"`
	Online       bool     `json:"online"`
	VirtualHosts []string `json:"virtual_hosts"`
}

// Services lists the workspace's services, and this machine's as it has
// them. An agent sees only those that it registered.
func (w *Workspace) Services(by Agent) []ServiceStatus {
	snapshot, ours, connected := w.Snapshot(), w.records.get().Services, w.link.Load().up != nil
	machines, aliases := map[string]hubapi.Machine{}, map[string][]string{}
	for _, m := range snapshot.Machines {
		machines[m.ID] = m
	}
	for _, v := range snapshot.VirtualHosts {
		aliases[v.Service] = append(aliases[v.Service], v.Host)
	}
	list := []ServiceStatus{}
	for _, listed := range snapshot.Services {
		s, local := ours[listed.Name]
		if !local && listed.Machine == w.ID || !s.belongsTo(by) {
			continue
		} else if !local {
			s.Service = listed
		}
		m := machines[s.Machine]
		list = append(list, ServiceStatus{s, m.Name, local || m.Online && connected, append([]string{}, aliases[s.Name]...)})
	}
	return list
}

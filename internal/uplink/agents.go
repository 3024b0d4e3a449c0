package uplink

import (
	"strings"

	"sandboxd/internal/hubapi"
)

// What keeps one agent from filling the workspace, or the disk.
const (
	maxAgentServices = 32
	maxAgentAliases  = 8 // for each of them
	maxListed        = 1000
)

// belongsTo reports whether by may change the service. An agent that starts
// again under its name takes over what it registered before.
func (s Service) belongsTo(by Agent) bool {
	return by.Owner() || s.By != "" && (s.AgentID == by.ID || s.By == by.Title())
}

// countOf counts the services that an agent has registered.
func (w *Workspace) countOf(by Agent) (n int) {
	for _, s := range w.records.get().Services {
		if s.belongsTo(by) {
			n++
		}
	}
	return n
}

// mayAlias keeps an agent to NAME.AGENT.internal, for services of its own.
func (w *Workspace) mayAlias(by Agent, v hubapi.VirtualHost) error {
	if by.Owner() {
		return nil
	}
	// A child's names lie below its founder's, since its own was chosen by an agent.
	suffix := strings.ToLower("." + strings.TrimSuffix(by.Name+"."+by.Founder, ".") + ".internal")
	if label, ok := strings.CutSuffix(v.Host, suffix); !ok || strings.Contains(label, ".") {
		return Deny("use NAME"+suffix+", or ask the owner", "an agent's virtual host has the form NAME%s, unlike %s", suffix, v.Host)
	}
	if !w.records.get().Services[v.Service].belongsTo(by) {
		return Deny("register the service first", "an agent's virtual host must lead to a service that it registered")
	}
	others := 0
	for _, alias := range w.Snapshot().VirtualHosts {
		if alias == v {
			return nil
		} else if alias.Service == v.Service {
			others++
		}
	}
	if others >= maxAgentAliases {
		return hubapi.Errorf(hubapi.CodeLimit, "delete one first", "an agent's service may have %d virtual hosts", maxAgentAliases)
	}
	return nil
}

package localapi

import (
	"sandboxd/internal/hubapi"
	"sandboxd/internal/uplink"
)

// In is a request that concerns one workspace: the default one if it names
// none, and for an agent always its own.
type In[T any] struct {
	Workspace string `json:"workspace,omitempty"`
	Args      T      `json:"args,omitzero"`
}

// The requests about workspaces.
const (
	// WorkspaceList first makes the daemon read its memberships again.
	WorkspaceList  Call[Nothing, []uplink.Status] = "workspace/list"
	WorkspaceLeave Change[In[Leave], Nothing]     = "workspace/leave"
	ProxyURL       Call[In[Nothing], Proxy]       = "workspace/proxy-url"

	MachineList   Call[In[Nothing], []uplink.MachineStatus] = "machine/list"
	MachineRename Change[In[hubapi.Rename], uplink.Peer]    = "machine/rename"
	MachineDelete Change[In[Named], uplink.Peer]            = "machine/delete"
	MachineTrust  Change[In[Trust], uplink.Peer]            = "machine/trust"

	ServiceRegister Call[In[Registration], uplink.Service]    = "service/register"
	ServiceList     Call[In[Nothing], []uplink.ServiceStatus] = "service/list"
	ServiceProbe    Call[In[Named], uplink.Probe]             = "service/probe"
	ServiceDelete   Change[In[Named], Named]                  = "service/delete"

	VirtualHostAdd    Call[In[hubapi.VirtualHost], hubapi.VirtualHost] = "virtual-host/add"
	VirtualHostList   Call[In[Nothing], []VirtualHost]                 = "virtual-host/list"
	VirtualHostDelete Change[In[Named], hubapi.VirtualHost]            = "virtual-host/delete"

	IdentityToken Call[In[Named], Token] = "identity/token"
)

// Named is a machine, a service or a virtual host.
type Named struct {
	Name string `json:"name"`
}

// Leave gives up a workspace. With Force, it does even if the hub cannot be told.
type Leave struct {
	Force bool `json:"force,omitempty"`
}

// Proxy is the daemon's SOCKS5 endpoint.
type Proxy struct {
	URL string `json:"url"`
}

// Trust accepts a machine's key, if it has Fingerprint or that is empty.
type Trust struct {
	Machine     string `json:"machine"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Registration is a service, and the agent in whose sandbox it runs, if any.
type Registration struct {
	uplink.Registration
	Agent string `json:"agent,omitempty"`
}

// VirtualHost is an alias, and where it leads.
type VirtualHost struct {
	hubapi.VirtualHost
	Machine string `json:"machine"` // a name
	Online  bool   `json:"online"`
}

// Token is an identity token.
type Token struct {
	Token string `json:"token"`
}

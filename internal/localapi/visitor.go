package localapi

import (
	"cmp"

	"sandboxd/internal/project"
	"sandboxd/internal/serving"
)

// WatchAgent is AttachAgent on a terminal that takes no keys and keeps its size. Only visitors have it.
const WatchAgent Tunnel[Target] = "agents/watch"

// Visitor is a caller from another machine or the console, with the terms on
// which the owner serves it.
type Visitor struct {
	Identity
	InDefault bool // its workspace is this machine's default one
	ReadOnly  bool // it may only look

	Ending bool // the request is to stop or delete an agent

	Root   string
	Offer  serving.Policy // the widest that it may ask for
	Widest serving.Marks  // of Offer
	Shared []serving.Shared

	// The rest is set for one request.
	Bounds Bounds // of an agent
	// Place returns the policy and the first folder of the agent with this id, if the owner allows it.
	Place   func(id string, r Create) (source project.Source, dir string, err error)
	Subject *string // what the request concerns, for the log; see About
}

// About notes what a visitor's request concerns. It does nothing for other callers, whose Visitor is nil.
func (v *Visitor) About(subject string) {
	if v != nil && v.Subject != nil {
		*v.Subject = " " + subject
	}
}

// Bounds are where an agent may connect; see agent.Bounds.
type Bounds struct {
	Only [][]string `json:"only,omitempty"` // a target must be allowed by each list of rules
	Deny []string   `json:"deny,omitempty"`
}

// Identity is who a visitor is.
type Identity struct {
	Workspace string `json:"workspace"`
	Machine   string `json:"machine"`          // an id
	Agent     string `json:"agent,omitempty"`  // an id there, unless it is that machine's owner
	Person    string `json:"person,omitempty"` // an id at the hub, for the console
	Title     string `json:"title"`            // for people; see uplink.Caller
}

// ledger names the caller's part of a Journal.
func (c Caller) ledger() string {
	if v := c.Visitor; v != nil {
		return "visitor-" + digest(v.Workspace, v.Machine, []byte(v.Agent+"\x00"+v.Person))
	}
	return cmp.Or(c.Agent, "owner")
}

package localapi

import (
	"time"

	"sandboxd/internal/audit"
)

// The requests that copy an agent, follow its output, and keep it once it has ended.
const (
	CloneAgent     Change[Clone, Created]   = "agents/clone"
	AgentOutput    Call[After, Output]      = "agents/output"
	ArchiveAgent   Change[Target, Archived] = "agents/archive"
	ListArchived   Call[Nothing, []Agent]   = "archive/list"
	GetArchived    Call[Target, Archived]   = "archive/get"
	ReadArchived   Call[Read, Screen]       = "archive/read"
	DeleteArchived Change[Target, Agent]    = "archive/delete"
)

// Clone asks for an agent with the command and the policy of Target.
type Clone struct {
	Target string `json:"target"`
	Name   string `json:"name,omitempty"`
	Env    Words  `json:"env,omitempty"` // the caller's variables, which are not stored
}

// After asks for the output that follows Cursor, or for all that is kept if that is empty or "0".
type After struct {
	Target string `json:"target"`
	Cursor string `json:"cursor,omitempty"`
	Wait   bool   `json:"wait,omitempty"` // until there is some, or the agent has ended
}

// Output is what an agent wrote, as plain text.
type Output struct {
	Text   string `json:"text"`
	Cursor string `json:"cursor"` // of what follows
	Gap    bool   `json:"gap"`    // some of what was asked for is no longer kept
	Ended  bool   `json:"ended"`  // nothing follows
}

// Archived is an agent in the archive.
type Archived struct {
	Agent
	Archived    time.Time         `json:"archived"`
	Connections []audit.HostTotal `json:"connections"`
}

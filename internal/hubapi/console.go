package hubapi

import (
	"encoding/json"
	"time"

	"sandboxd/internal/bounded"
	"sandboxd/relay"
)

// The limits of a Report.
const (
	MaxReport   = 1 << 20     // bytes
	MaxReported = bounded.Max // agents, and as many questions
)

// CodeDenied says that a machine's owner does not allow it.
const CodeDenied Code = "denied"

// Person is someone who is signed in to the console. It is the hub's word.
type Person struct {
	ID     string `json:"id"`
	Name   string `json:"name"`             // for logs
	Viewer bool   `json:"viewer,omitempty"` // may only look
}

// Visit starts a stream that the hub opens with no header, for a person. The
// machine sends a [Reply], and unless that has an error the kind's protocol follows.
type Visit struct {
	Person Person          `json:"person"`
	Kind   string          `json:"kind"`
	Body   json.RawMessage `json:"body"`
}

// Report is what a machine lets the console know. Each replaces the last.
type Report struct {
	Agents    bounded.List[Agent]    `json:"agents,omitempty"`  // the oldest first
	Omitted   int                    `json:"omitted,omitempty"` // agents that there was no room for
	Questions bounded.List[Question] `json:"questions,omitempty"`
	Withheld  Withheld               `json:"withheld"`
}

// Withheld has, for each thing that the owner does not allow the console, an
// error whose hint is the command that would.
type Withheld struct {
	Agents    *Error `json:"agents,omitempty"`
	Log       *Error `json:"log,omitempty"`
	Questions *Error `json:"questions,omitempty"`
}

// Agent is an agent or a foreground run, in brief.
type Agent struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Kind      string    `json:"kind"` // "agent", or "run", which has no terminal to show
	Status    string    `json:"status"`
	ExitCode  *int      `json:"exit_code,omitempty"`
	Started   time.Time `json:"started"`
	Parent    string    `json:"parent,omitempty"`
	CreatedBy string    `json:"created_by,omitempty"` // empty for the owner's own
	Access    Access    `json:"access"`               // of anyone but a viewer
	Command   string    `json:"command,omitempty"`    // its start, from MayWatch up
}

// Access is the most that a caller from elsewhere may do with an agent.
type Access string

// The levels. Each includes those before it.
const (
	MayList   Access = "list"   // its name and status
	MayWatch  Access = "watch"  // its command and its terminal
	MayDrive  Access = "drive"  // type in it, and stop it
	MayManage Access = "manage" // rename and delete it
	// MayEnd stands apart: the agent has more than the owner now offers, so it can only be stopped and deleted.
	MayEnd Access = "end"
)

// ForViewer returns what is left of a for a person who may only look.
func (a Access) ForViewer() Access {
	if a == MayWatch || a == MayDrive || a == MayManage {
		return MayWatch
	}
	return MayList
}

// Question is a connection that waits for approval.
type Question struct {
	ID      string    `json:"id"`
	Agent   string    `json:"agent"`
	AgentID string    `json:"agent_id"`
	Rule    string    `json:"rule"`    // that an approval would add
	Targets []string  `json:"targets"` // HOST:PORT
	Expires time.Time `json:"expires"`
}

// OpenReports opens the stream that takes each [Report]. An uplink has one.
func (u *Uplink) OpenReports() (*relay.Stream, error) { return u.ask(Request{Report: true}) }

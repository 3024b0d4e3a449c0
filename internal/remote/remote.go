// Package remote carries shells, transfers and requests about agents between
// machines. A command opens a [Stream] through its own daemon, which checks an
// agent's grant. The far daemon admits it as a [Visit], by its owner's settings,
// and ends it when those change. Both log it.
package remote

import (
	"context"
	"sync"
	"time"

	"sandboxd/internal/agent"
	"sandboxd/internal/audit"
	"sandboxd/internal/dirs"
	"sandboxd/internal/localapi"
	"sandboxd/internal/news"
	"sandboxd/internal/serving"
	"sandboxd/internal/uplink"
)

// Stream opens a connection to the handler of a kind on a machine.
const Stream localapi.Stream[Call] = "machine/stream"

// Call asks for a Stream.
type Call struct {
	Machine   string       `json:"machine"`             // an id, a name or "self"
	Workspace string       `json:"workspace,omitempty"` // needed only if the name is ambiguous
	Kind      serving.Kind `json:"kind"`
	Purpose   string       `json:"purpose,omitempty"` // for both machines' logs
	// OpenSSH marks a call for serving.SSH that may turn out to want only files.
	OpenSSH bool `json:"openssh,omitempty"`
	// Flags are those of run, as "--allow=example.com". They must lie within the
	// machine's widest policy.
	Flags []string `json:"flags,omitempty"`
}

// request is what one daemon sends another.
type request struct {
	Purpose string       `json:"purpose,omitempty"`
	Flags   []string     `json:"flags,omitempty"`
	OpenSSH bool         `json:"openssh,omitempty"`
	Bounds  agent.Bounds `json:"bounds,omitzero"` // of an agent that asks for a shell or for agents
}

func requestOf(kind serving.Kind) uplink.Kind[request] { return uplink.Kind[request](kind) }

// Host is a daemon's side of both directions.
type Host struct {
	dirs    dirs.Dirs
	machine *uplink.Machine
	leashes *leashes
	readers readers
	created news.Bell // a visitor may have created an agent, on terms that changed meanwhile

	mu       sync.Mutex
	visits   map[*Visit]struct{}
	logs     map[string]*audit.Log // of this machine's own callers, by agent id
	lastConn uint64
}

// New returns a host that serves the kinds that are then given to Handle.
func New(d dirs.Dirs, m *uplink.Machine) *Host {
	return &Host{dirs: d, machine: m, leashes: newLeashes(d, m), visits: map[*Visit]struct{}{}, logs: map[string]*audit.Log{}}
}

// Run ends visits and remote agents as the settings change, and completes the log when ctx ends.
func (h *Host) Run(ctx context.Context) error {
	var dismissing sync.WaitGroup
	defer dismissing.Wait()
	dismissing.Go(func() { h.dismissAsNeeded(ctx) })
	h.leashes.resume()
	for ctx.Err() == nil {
		reloaded := h.machine.Reloaded()
		h.review()
		select {
		case <-reloaded:
		case <-ctx.Done():
		}
	}
	h.leashes.close()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, log := range h.logs {
		log.Close()
	}
	return nil
}

// port is what the log gives as the port of every visit.
const port = 22

// entry is a visit in the log.
type entry struct {
	write  func(audit.Record) error
	record audit.Record
	began  time.Time
}

// newEntry numbers it by the clock, so that no number comes again after a restart.
func (h *Host) newEntry(write func(audit.Record) error, machine string, kind serving.Kind, purpose string) *entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := &entry{write: write, began: time.Now()}
	h.lastConn = max(h.lastConn+1, uint64(e.began.UnixMicro()))
	if e.record = (audit.Record{Conn: h.lastConn, Host: machine, Port: port, Route: string(kind), Detail: string(kind)}); purpose != "" {
		e.record.Detail += ": " + purpose
	}
	return e
}

func (e *entry) allow(reason string) error {
	e.record.Verdict, e.record.Reason = audit.Allow, reason
	return e.write(e.record)
}

// deny returns cause.
func (e *entry) deny(reason string, cause error) error {
	e.record.Verdict, e.record.Reason, e.record.Detail = audit.Deny, reason, cause.Error()
	_ = e.write(e.record) // the log keeps the count, to write when it can
	return cause
}

func (e *entry) end(sent, received int64, err error) {
	r := e.record
	r.Usage = &audit.Usage{BytesSent: sent, BytesReceived: received, DurationMS: time.Since(e.began).Milliseconds()}
	if err != nil {
		r.Error = err.Error()
	}
	_ = e.write(r) // the next visit is refused if the log stays unwritable
}

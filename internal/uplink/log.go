package uplink

import (
	"errors"
	"net"
	"sync"
	"time"

	"sandboxd/internal/audit"
	"sandboxd/internal/duplex"
	"sandboxd/internal/handoff"
)

// routeServed marks, in the connection log, what this machine did for a caller.
const routeServed = "served"

// Logs stay open and are not pruned, and a hub can invent machines. So callers
// after the first maxLogs share one. Each record still names its caller.
const (
	maxLogs   = 128
	sharedLog = "other-machines"
)

// logs is the daemon's part of the connection log. Each calling machine has
// files of its own, so that one's flood rotates away no other's records.
type logs struct {
	folder string

	mu       sync.Mutex
	open     map[string]*audit.Log // by machine id
	lastConn uint64
}

func (l *logs) of(c Caller) *audit.Log {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == nil {
		l.open = map[string]*audit.Log{}
	}
	id, name := c.Machine.ID, c.Machine.Name
	if l.open[id] == nil && len(l.open) >= maxLogs && !c.Local {
		id, name = sharedLog, sharedLog
	}
	if l.open[id] == nil {
		l.open[id] = audit.New(l.folder, id, name)
	}
	return l.open[id]
}

// nextConn follows the clock, so that no number comes again after a restart.
func (l *logs) nextConn() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastConn = max(l.lastConn+1, uint64(time.Now().UnixMicro()))
	return l.lastConn
}

// deny logs a denial, and returns its cause.
func (l *logs) deny(c Caller, r audit.Record, cause error) error {
	r.Agent, r.Verdict, r.Detail = c.String(), audit.Deny, cause.Error()
	_ = l.of(c).Write(r) // the log keeps the count, to write when it can
	return cause
}

// connect logs the outcome of dial, and later the connection's end, when it
// calls ended. What cannot be logged is not let through.
func (l *logs) connect(c Caller, r audit.Record, dial func() (net.Conn, error), ended func(*handoff.Carried)) (conn *handoff.Carried, err error) {
	log := l.of(c)
	if err := log.Ready(); err != nil {
		return nil, err
	}
	r.Agent, r.Verdict = c.String(), audit.Allow
	server, err := dial()
	if err != nil {
		r.Error = err.Error()
		_ = log.Write(r) // nothing is let through either way
		return nil, err
	}
	r.Conn = l.nextConn()
	if err := log.Write(r); err != nil {
		_ = duplex.Abort(server) // nobody else has it, so this cannot fail
		return nil, err
	}
	began := time.Now()
	conn = handoff.Carry(server, func(t handoff.Total) {
		r.Usage = &audit.Usage{BytesSent: t.Written, BytesReceived: t.Read, DurationMS: time.Since(began).Milliseconds()}
		if t.Aborted {
			r.Error = "aborted"
		}
		_ = log.Write(r) // the next connection is refused if the log stays unwritable
		ended(conn)
	})
	return conn, nil
}

func (l *logs) close() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, log := range l.open {
		err = errors.Join(err, log.Close())
	}
	return err
}

// Log writes a record of what this machine did for a caller to the connection log.
func (w *Workspace) Log(c Caller, r audit.Record) error {
	r.Agent = c.String()
	return w.machine.logs.of(c).Write(r)
}

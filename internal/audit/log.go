package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"sandboxd/internal/hint"
	"sandboxd/internal/news"
)

const (
	repeatWindow = 5 * time.Second // how long repeats of a denial are counted before the count is written
	maxRepeats   = 1024            // different denials counted at once
)

// Log writes one sandbox's records. It is safe for concurrent use.
type Log struct {
	dir, agent, agentID string
	background          sync.WaitGroup // pruning and the flusher
	written             news.Bell

	mu              sync.Mutex
	allowed, denied stream
	line            bytes.Buffer
	encoder         *json.Encoder    // into line
	repeats         map[Record]int64 // recent denials, and their attempts that are not yet written
	flusher         *time.Timer      // set while repeats is not empty
	closed          bool
}

// New returns the log of one sandbox, kept in dir. Nothing touches the disk
// until there is something to record.
func New(dir, agentID, agent string) *Log {
	l := &Log{dir: dir, agent: Text(agent), agentID: Text(agentID), repeats: map[Record]int64{}}
	l.allowed = stream{dir: dir, agentID: agentID, verdict: Allow, maxSize: maxFileSize, opened: l.startPruning}
	l.denied = l.allowed
	l.denied.verdict = Deny
	l.encoder = json.NewEncoder(&l.line)
	l.encoder.SetEscapeHTML(false)
	return l
}

// Rename gives later records another agent name. The id stays.
func (l *Log) Rename(agent string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.agent = Text(agent)
}

// Ready reports whether an allowed connection could be recorded now, so that
// a server is not even dialled for one that could not.
func (l *Log) Ready() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return l.failure(fs.ErrClosed)
	}
	return l.failure(l.allowed.reserve(time.Now()))
}

// Write records a decision or, if r has a Usage, a connection's end. When it
// returns nil for an allowed connection, the record is in the file. A denial
// like a recent one is only counted, and so is one that cannot be written yet.
func (l *Log) Write(r Record) error {
	r.clean()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return l.failure(fs.ErrClosed)
	case r.Usage != nil:
		return l.append(r, End, 0)
	case r.Verdict == Allow && r.Method != "":
		return l.append(r, Request, 0)
	case r.Verdict == Allow:
		return l.append(r, Decision, 1)
	}
	key := r
	key.Conn = 0
	if _, recent := l.repeats[key]; recent {
		l.repeats[key]++
		return nil
	}
	if len(l.repeats) >= maxRepeats {
		if err := l.flush(); err != nil {
			return err
		}
		clear(l.repeats)
	}
	l.repeats[key] = 0
	l.scheduleFlush()
	err := l.append(r, Decision, 1)
	if err != nil {
		l.repeats[key]++
	}
	return err
}

func (l *Log) append(r Record, kind Kind, count int64) error {
	r.Version, r.Time, r.Kind, r.Count = Version, time.Now().UTC(), kind, count
	r.Agent, r.AgentID = cmp.Or(r.Agent, l.agent), l.agentID
	files := &l.allowed
	if r.Verdict != Allow {
		r.Verdict, files = Deny, &l.denied
	}
	l.line.Reset()
	if err := l.encoder.Encode(&r); err != nil {
		return l.failure(err)
	}
	defer l.written.Ring()
	return l.failure(files.append(r.Time, l.line.Bytes()))
}

func (l *Log) failure(err error) error {
	if err == nil {
		return nil
	}
	return hint.Wrap(fmt.Errorf("cannot write the log: %w", err), "make sure that %s is writable and its disk has room", l.dir)
}

// flush writes the counts, and forgets the denials that were not repeated.
// A count that cannot be written is kept.
func (l *Log) flush() error {
	for denial, count := range l.repeats {
		if count == 0 {
			delete(l.repeats, denial)
			continue
		}
		if err := l.append(denial, Repeat, count); err != nil {
			return err
		}
		l.repeats[denial] = 0
	}
	return nil
}

func (l *Log) scheduleFlush() {
	if l.flusher != nil || len(l.repeats) == 0 {
		return
	}
	l.background.Add(1)
	l.flusher = time.AfterFunc(repeatWindow, func() {
		defer l.background.Done()
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.flusher = nil; !l.closed {
			_ = l.flush() // tried again at the next tick, and reported by Close
			l.scheduleFlush()
		}
	})
}

// startPruning applies the retention beside the sandbox's work. A rotation
// means that the folder is growing fast, so it does not wait for its turn.
func (l *Log) startPruning(rotated bool) {
	l.background.Go(func() {
		if pruneDue(l.dir) || rotated {
			prune(l.dir, retention{maxAge, maxBytes, maxFiles})
		}
	})
}

// Close writes the outstanding counts and releases the files. It may be
// called twice.
func (l *Log) Close() error {
	defer l.background.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	if l.flusher != nil && l.flusher.Stop() {
		l.background.Done()
	}
	return errors.Join(l.flush(), l.allowed.close(), l.denied.close())
}

package transfer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"sandboxd/internal/duplex"
	"sandboxd/internal/hint"
	"sandboxd/internal/written"
)

// A Job is one command's worth of copying.
type Job struct {
	Host
	Written *written.Record
	// Dial connects to a machine's Server. The purpose is for the logs.
	Dial func(ctx context.Context, machine, purpose string) (net.Conn, error)

	Sources                  []Location
	Target                   Location
	Recursive, DryRun, Force bool

	// Both are required, and are called from one goroutine at a time.
	OnEvent    func(Event)
	OnProgress func(Progress)
}

// Parse takes the sources and then the target, and refuses what the user cannot have meant.
func (j *Job) Parse(args []string) (err error) {
	all := make([]Location, len(args))
	for i, arg := range args {
		if all[i], err = parseLocation(arg); err != nil {
			return err
		}
	}
	j.Sources, j.Target = all[:len(all)-1], all[len(all)-1]
	for _, src := range j.Sources {
		if src.Machine == "" && j.Target.Machine == "" {
			return hint.Wrap(fmt.Errorf("neither %q nor %q is on another machine", src, j.Target), "write a remote path as MACHINE:PATH")
		}
	}
	return nil
}

// Copy runs a job. An entry that fails is an event, and the rest are still
// copied. An error means that the job was cut short.
func Copy(ctx context.Context, j Job) (Tally, error) {
	c := &copier{Job: j, names: map[string]bool{}}
	Sweep(j.State, time.Now())
	target, err := c.findTarget()
	if err != nil {
		return c.tally, err
	}
	for rest := j.Sources; len(rest) > 0; {
		n := 1
		for n < min(len(rest), maxSources) && rest[n].Machine == rest[0].Machine {
			n++
		}
		h := hello{
			Version: protocolVersion, Sources: c.findSources(rest[:n]), Target: []byte(target),
			Several: len(j.Sources) > 1, Recursive: j.Recursive, DryRun: j.DryRun, Force: j.Force,
		}
		if len(h.Sources) > 0 {
			if err := c.session(ctx, rest[0].Machine, h); err != nil {
				return c.tally, cmp.Or(ctx.Err(), err)
			}
		}
		rest = rest[n:]
	}
	return c.tally, nil
}

type copier struct {
	Job
	tally Tally
	names map[string]bool // of the sources of earlier sessions
}

func (c *copier) event(e Event) {
	c.tally.add(e)
	c.OnEvent(e)
}

func (c *copier) findTarget() (string, error) {
	if c.Target.Machine != "" {
		return cmp.Or(c.Target.Path, "."), nil
	}
	path, err := resolve(c.Written, c.Target.Path, true)
	if err == nil && len(c.Sources) > 1 {
		_, err = os.Stat(c.Target.Path) // scp makes a missing folder only on the far side
	}
	return path, err
}

func (c *copier) findSources(list []Location) (found []source) {
	for _, src := range list {
		path, name, err := src.Path, src.name(), error(nil)
		if src.Machine == "" {
			path, err = resolve(c.Written, path, false)
		}
		if c.names[name] {
			err = errSameName
		}
		if err != nil {
			c.event(Event{Path: src.String(), Err: err})
			continue
		}
		found = append(found, source{[]byte(path), []byte(name)})
	}
	for _, src := range found {
		c.names[string(src.Name)] = validName(string(src.Name)) && !isPattern(string(src.Name))
	}
	return found
}

// session copies the sources that are on one machine.
func (c *copier) session(ctx context.Context, from string, h hello) error {
	var conns []net.Conn
	hangUp := sync.OnceFunc(func() {
		for _, conn := range conns {
			conn.Close()
		}
	})
	defer hangUp()
	open := func(machine string, h hello) (*wire, error) {
		conn, err := c.Dial(ctx, machine, h.session().String())
		if err != nil {
			return nil, err
		}
		conns = append(conns, conn)
		context.AfterFunc(ctx, func() { _ = duplex.Abort(conn) }) // which fails if it has ended
		w := newWire(conn)
		return w, w.greet(h)
	}
	o := observer{progress: c.OnProgress, event: func(e Event) {
		machine := c.Target.Machine
		if e.atSource {
			machine = from
		}
		e.Path = Location{machine, e.Path}.String()
		c.event(e)
	}}
	var sender, receiver *wire
	var err error
	if from != "" {
		ask := h
		ask.Target, ask.Force = nil, false
		if sender, err = open(from, ask); err != nil {
			return err
		}
	}
	if c.Target.Machine != "" {
		ask := h
		ask.Receive, ask.Sources = true, slices.Clone(h.Sources)
		for i := range ask.Sources {
			ask.Sources[i].Path = nil
		}
		if receiver, err = open(c.Target.Machine, ask); err != nil {
			return err
		}
	}
	if sender != nil && receiver != nil {
		return blame(from+" to "+c.Target.Machine, join(sender, receiver, o, hangUp))
	}
	files, err := openStore("/", c.Host, c.Force)
	if err != nil {
		return err
	}
	defer files.close()
	if sender == nil {
		return blame("to "+c.Target.Machine, runSender(ctx, h, files, receiver, o, hangUp))
	}
	return blame("from "+from, runReceiver(ctx, h, files, sender, o.sharedWith(sender)))
}

func blame(route string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("copy %s: %w", route, err)
}

func (w *wire) greet(h hello) error {
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	w.send(kindHello, string(text))
	w.flush()
	return w.err
}

// join stands between two servers. The receiver checks the sender's messages as we would.
func join(sender, receiver *wire, o observer, abort func()) error {
	cut := make(chan error, 1)
	go func() {
		_, err := io.CopyBuffer(struct{ io.Writer }{receiver.to}, struct{ io.Reader }{sender.in}, make([]byte, chunk))
		cut <- lost(cmp.Or(err, io.ErrUnexpectedEOF))
		abort()
	}()
	err := passAnswers(sender, receiver, o.sharedWith(sender))
	select {
	case first := <-cut:
		if errors.Is(err, errLost) {
			return first
		}
	default:
		abort()
		<-cut
	}
	return err
}

func passAnswers(sender, receiver *wire, o observer) error {
	for {
		if !receiver.ready() {
			sender.flush()
		}
		k, body, err := receiver.next(chunk)
		switch {
		case err != nil:
			return err
		case k == kindAnswer:
			sender.send(k, string(body))
		case k == kindFinish:
			sender.send(k, "")
			sender.flush()
			return nil
		default:
			if err := o.hear(k, body); err != nil {
				return err
			}
		}
	}
}

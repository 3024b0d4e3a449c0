package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"sandboxd/internal/hint"
	"sandboxd/internal/localapi"
)

const (
	callQueue call[queueRequest, bool] = "queue" // answers whether there was room

	maxQueued     = 32
	maxQueuedText = 64 << 10
	// maxQueuedLine fits a program that reads by line. Nobody would hear of a later refusal.
	maxQueuedLine = 4000
)

type queueRequest struct {
	Prompt string `json:"prompt"`
	Once   string `json:"once"` // an operation's id
}

// promptQueue holds prompts for as long as the agent lives, whatever becomes of the daemon.
type promptQueue struct {
	accepted onceOnly

	mu      sync.Mutex
	waiting []string // while there are any, one goroutine types them
	lost    int
}

func (s *Supervisor) queueRoute() route {
	full := errors.New("full")
	return stream[queueRequest, bool](callQueue).routeUpTo(maxInput, func(ctx context.Context, r queueRequest, send func(bool) error) error {
		q := &s.queue
		return send(nil == q.accepted.do(ctx, r.Once, func() error {
			q.mu.Lock()
			defer q.mu.Unlock()
			if len(q.waiting) >= maxQueued {
				return full
			}
			if q.waiting = append(q.waiting, r.Prompt); len(q.waiting) == 1 {
				s.work.Go(func() { s.typeQueued(r.Prompt) })
			}
			return nil
		}))
	})
}

// typeQueued gives the agent one prompt each time that it is idle.
func (s *Supervisor) typeQueued(text string) {
	q, idle := &s.queue, errors.New("idle")
	for more := true; more; {
		if !errors.Is(s.watch(s.life, nothing{}, func(i Info) error {
			if i.Status == StatusIdle {
				return idle
			}
			return nil
		}), idle) {
			return
		}
		err := s.input(s.life, inputRequest{Prompt: &text}, nil)
		q.mu.Lock()
		if err != nil {
			q.lost++
		}
		q.waiting = q.waiting[1:]
		if more = len(q.waiting) > 0; more {
			text = q.waiting[0]
		}
		q.mu.Unlock()
	}
}

// warnings are for the agent's Ending.
func (q *promptQueue) warnings() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := q.lost + len(q.waiting); n > 0 {
		return []string{fmt.Sprintf("queued prompts that it may not have got: %d", n)}
	}
	return nil
}

// QueuePrompt has text typed when the agent is next idle. The entry must come from Once.
func (e Entry) QueuePrompt(ctx context.Context, text string) error {
	if err := e.needTerminal(); err != nil {
		return err
	}
	long := len(text) > maxQueuedText
	for line := range strings.SplitSeq(text, "\n") {
		long = long || len(line) > maxQueuedLine
	}
	if long {
		return localapi.Errorf(localapi.OverLimit, "a queued prompt can have %d KiB, in lines of up to %d bytes", maxQueuedText>>10, maxQueuedLine).
			WithHint("put it in a file, and name that in the prompt")
	}
	room, err := callQueue.do(ctx, e.Client(), queueRequest{text, e.once})
	if errors.Is(err, ErrEnded) {
		return hint.Wrap(ErrEnded, "see its last output with 'sandboxd agent read %s'", e.Name)
	} else if err == nil && !room {
		return localapi.Errorf(localapi.OverLimit, "%s has %d prompts queued, which is the limit", e.Name, maxQueued).WithHint("wait until it has taken some")
	}
	return err
}

package uplink

import (
	"sync"

	"sandboxd/internal/hubapi"
)

// MaxConns is how many connections to virtual hosts one sandbox may have open
// or being made. It leaves room on the uplink for its neighbours.
const MaxConns = 4096

// places counts connections by agent.
type places struct {
	mu    sync.Mutex
	taken map[string]int
}

func (p *places) take(by Agent) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !by.Owner() && p.taken[by.ID] >= MaxConns {
		return hubapi.Errorf(hubapi.CodeLimit, "close some", "the sandbox has %d connections to virtual hosts, which is its limit", MaxConns)
	}
	if p.taken == nil {
		p.taken = map[string]int{}
	}
	p.taken[by.ID]++
	return nil
}

func (p *places) free(by Agent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken[by.ID]--; p.taken[by.ID] == 0 {
		delete(p.taken, by.ID)
	}
}

// calls are goroutines that may be started at any time until close.
type calls struct {
	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

func (c *calls) start(call func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.running.Go(call)
	}
	return !c.closed
}

func (c *calls) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.running.Wait()
}

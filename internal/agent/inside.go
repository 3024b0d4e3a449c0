package agent

import (
	"context"
	"net"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"sandboxd/policy"
)

// What a sandbox's processes can make their supervisor do through the inside socket.
const (
	maxInsideConns  = 32
	insideCallRate  = 50 // a second, after a burst of as many
	insideLogPause  = 100 * time.Millisecond
	insideBatchSize = 256 // records in one answer
)

func limited(listener net.Listener) net.Listener {
	return paced{netutil.LimitListener(listener, maxInsideConns), rate.NewLimiter(insideCallRate, insideCallRate)}
}

// paced leaves clients that come too fast waiting in the kernel's queue.
type paced struct {
	net.Listener
	pace *rate.Limiter
}

func (l paced) Accept() (net.Conn, error) {
	time.Sleep(l.pace.Reserve().Delay())
	return l.Listener.Accept()
}

const callIdentity call[nothing, Identity] = "identity"

// Identity is what a sandbox may know of itself.
type Identity struct {
	ID      string      `json:"id"`
	Name    string      `json:"name"`
	Started time.Time   `json:"started"`
	Dir     string      `json:"dir"`
	Project string      `json:"project"`
	Mode    policy.Mode `json:"mode"`
}

func (s *Supervisor) identity(context.Context, nothing) (Identity, error) {
	r := s.Record()
	return Identity{ID: r.ID, Name: r.Name, Started: r.Started, Dir: r.Dir, Project: r.Project, Mode: s.mode}, nil
}

// Identity asks which sandbox this is.
func (c Client) Identity(ctx context.Context) (Identity, error) {
	return callIdentity.do(ctx, c, nothing{})
}

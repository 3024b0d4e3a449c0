package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// DefaultGrace is how long a command usually has to end by itself.
const DefaultGrace = 10 * time.Second

const callStop call[stopRequest, nothing] = "stop"

type stopRequest struct {
	Grace time.Duration `json:"grace_ns"`
}

func (s *Supervisor) beginStop(_ context.Context, r stopRequest) (nothing, error) {
	s.stopWithin(r.Grace)
	return nothing{}, nil
}

// stopWithin asks the command to end, and kills the whole sandbox after grace.
func (s *Supervisor) stopWithin(grace time.Duration) {
	b := s.background.Load()
	switch first := b != nil && !b.stopped.Swap(true); {
	case grace <= 0:
	case first: // a second SIGTERM means "at once" to many programs
		_ = b.process.SignalGroup(b.gentleSignal()) // these fail only once it has ended
		_ = b.process.SignalGroup(unix.SIGCONT)
	case b == nil:
		_ = unix.Kill(os.Getpid(), unix.SIGTERM) // a run passes it on
	}
	s.work.Go(func() {
		if await(s.life, time.After(grace)) == nil {
			s.sandbox.Box.Close()
		}
	})
}

// gentleSignal is SIGTERM, but for an interactive shell, which ignores that and
// SIGTSTP, and ends its jobs and itself when its terminal hangs up.
func (b *background) gentleSignal() unix.Signal {
	const shell = 1<<(unix.SIGTERM-1) | 1<<(unix.SIGTSTP-1)
	pid, _ := b.terminal.Leader()
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, field, _ := strings.Cut(string(status), "\nSigIgn:\t")
	field, _, _ = strings.Cut(field, "\n")
	if ignored, _ := strconv.ParseUint(field, 16, 64); ignored&shell == shell {
		return unix.SIGHUP
	}
	return unix.SIGTERM
}

// Stop asks the command to end, kills it after grace, and returns once the
// supervisor has gone. Stopping an agent that has ended changes nothing.
func (e Entry) Stop(ctx context.Context, grace time.Duration) (Info, error) {
	_, err := callStop.do(ctx, e.Client(), stopRequest{grace})
	if errors.Is(err, ErrStopped) || errors.Is(err, ErrNoAnswer) {
		if err = e.kill(); err != nil {
			return Info{}, err
		}
		e, err = e.ended(ctx)
		return e.Stored(), err
	}
	if err != nil && !errors.Is(err, ErrEnded) {
		return Info{}, err
	}
	return e.Wait(ctx, StatusExited)
}

// kill ends a supervisor that does not answer, and so its sandbox.
func (e Entry) kill() error {
	if e.PID <= 0 {
		return ErrNoAnswer
	}
	// This pins the process. If the lock is held after that, it is the supervisor.
	process, err := os.FindProcess(e.PID)
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	if running, err := alive(e.folder); err != nil || !running {
		return err
	}
	return process.Kill()
}

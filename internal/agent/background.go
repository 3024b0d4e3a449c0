package agent

import (
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sandboxd/internal/gate"
	"sandboxd/internal/hint"
	"sandboxd/internal/layout"
	"sandboxd/internal/term"
	"sandboxd/netns"
	"sandboxd/policy"
)

// savePause is the least time between two saves of a live agent's output.
const savePause = 10 * time.Second

// background is the command of a background agent.
type background struct {
	terminal *term.Terminal
	process  *netns.Process

	asking  atomic.Bool // a connection waits for the owner's answer
	stopped atomic.Bool // it was asked to stop
}

// Init must be called early in main. In a supervisor that Launch started, it never returns.
func Init() {
	if len(os.Args) == 2 && os.Args[0] == supervisorName {
		os.Exit(supervise())
	}
}

func supervise() int {
	closeInherited()
	_ = os.WriteFile("/proc/self/comm", []byte("sandboxd"), 0) // for ps, which would say "exe"
	// Catching a signal also keeps the command from inheriting that it was ignored.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)

	var request launchRequest
	if gob.NewDecoder(os.Stdin).Decode(&request) != nil {
		return 1
	}
	// The agent goes on even if its launcher has gone.
	reply := func(r launchReply) { _ = gob.NewEncoder(os.Stdout).Encode(r) }
	// The terminal is ours, whichever one the request came from. --env still wins.
	(*layout.Environ)(&request.Config.Environ).Set("TERM", terminalType)
	if request.Config.Umask > 0 {
		unix.Umask(request.Config.Umask - 1)
	}
	s, err := Start(context.Background(), request.Config)
	if err != nil {
		reply(launchReply{Failure: failureOf(err)})
		return 1
	}
	notices := s.Notices()
	if s.mode == policy.ModeLearn {
		notices = append(notices, "warning: learn mode is not enforcing: any public host that no rule denies can be reached")
	}
	outcome, err := s.run(func(ctx context.Context, box *netns.Sandbox, c netns.Command) (int, error) {
		if err := s.folder.prepareToStay(); err != nil {
			return 0, err
		}
		b, err := startOnTerminal(box, c, request.Size)
		if err != nil {
			return 0, err
		}
		s.background.Store(b)
		s.changed.Ring()
		reply(launchReply{Notices: notices})
		return s.follow(ctx, b, signals), nil
	})
	b := s.background.Load()
	if b == nil {
		s.close()
		reply(launchReply{Failure: failureOf(err)})
		return 1
	}
	s.finish(b, outcome, err)
	s.close()
	return 0
}

// closeInherited closes what the launcher was itself given and could not help passing on.
func closeInherited() {
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

// terminalType is what the terminals that a supervisor makes claim to be.
const terminalType = "xterm-256color"

func startOnTerminal(box *netns.Sandbox, c netns.Command, size term.Size) (*background, error) {
	near, far, err := box.OpenTerminal()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	b := new(background)
	if b.terminal, err = term.New(near, size); err != nil {
		return nil, err
	}
	c.Stdio, c.Terminal = [3]*os.File{far, far, far}, far
	if b.process, err = box.Run(c); err != nil {
		b.terminal.Close(0)
		return nil, err
	}
	return b, nil
}

// follow looks after the command until it ends, and returns its exit status.
func (s *Supervisor) follow(ctx context.Context, b *background, signals <-chan os.Signal) int {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	helpers.Go(func() { // so that there is output to read even after a crash or a power cut
		for await(ctx, b.terminal.Rested()) == nil {
			_ = s.folder.replace(outputFile, b.terminal.Save) // the last save reports a failure
			debug.FreeOSMemory()
			_ = await(ctx, time.After(savePause))
		}
	})
	if s.config.Lineage != nil {
		helpers.Go(func() { s.followParent(ctx) })
	}
	if s.mode == policy.ModeAsk {
		helpers.Go(func() {
			_ = s.WatchQuestions(ctx, func(waiting []gate.Question) error { // ends with ctx
				b.asking.Store(len(waiting) > 0)
				s.changed.Ring()
				return nil
			})
		})
	}
	for failed := ctx.Done(); ; {
		select {
		case <-b.process.Done():
			return b.process.Wait()
		case <-failed:
			failed = nil
			s.sandbox.Box.Close()
		case <-signals:
			s.stopWithin(DefaultGrace)
		}
	}
}

// finish saves the output and then the record, which is what tells others of the end.
func (s *Supervisor) finish(b *background, outcome Outcome, failure error) {
	end := &Ending{Time: time.Now().UTC(), Exit: &outcome.Status, Stopped: b.stopped.Load(), Warnings: outcome.Warnings}
	if failure != nil {
		end.Failure = failure.Error()
	}
	if outcome.Lesson != nil {
		end.Lesson = outcome.Lesson.TOML()
	}
	end.Warnings = append(end.Warnings, s.queue.warnings()...)
	b.terminal.Close(outcome.Status)
	if err := s.folder.replace(outputFile, b.terminal.Save); err != nil {
		end.Warnings = append(end.Warnings, fmt.Sprintf("the last of the output could not be saved: %v", err))
	}
	s.folder.kept = true
	s.recording.Lock()
	defer s.recording.Unlock()
	if s.record.End = end; s.folder.write(s.record) != nil && end.Lesson != "" {
		end.Lesson = "" // the rest fits in the room that was set aside
		_ = s.folder.write(s.record)
	}
}

// prepareToStay sets room aside for the last record, and a file for a crash's trace.
func (f *folder) prepareToStay() error {
	crash, err := os.OpenFile(filepath.Join(f.path, crashFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		defer crash.Close()
		err = cmp.Or(debug.SetCrashOutput(crash, debug.CrashOptions{}), f.reserve())
	}
	if err != nil {
		return hint.Wrap(fmt.Errorf("cannot register the agent: %w", err), "make room on the disk of %s", f.path)
	}
	return nil
}

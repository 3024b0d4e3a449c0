package main

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// topCycle is the longest pause between the dashboard's requests.
const topCycle = 10 * time.Second

// measureTop counts what the dashboard makes the daemon and the supervisors do as well.
func (r *rig) measureTop() (float64, error) {
	near, far, err := pty.Open()
	if err != nil {
		return 0, err
	}
	var draining sync.WaitGroup
	defer draining.Wait()
	defer near.Close()
	defer far.Close()
	if err := pty.Setsize(far, &pty.Winsize{Rows: 40, Cols: 120}); err != nil {
		return 0, err
	}
	top := command(sandboxdPath, "top")
	top.Stdin, top.Stdout, top.Stderr, top.Env = far, far, far, append(top.Env, "TERM=xterm-256color")
	top.SysProcAttr = &unix.SysProcAttr{Setsid: true, Setctty: true}
	if err := r.Host.Start(top); err != nil {
		return 0, err
	}
	defer func() { _, _ = top.Process.Kill(), top.Wait() }()
	if err := (viewer{near, make([]byte, 64<<10)}).await(fmt.Sprintf("%d idle", idleAgents), stallLimit); err != nil {
		return 0, err
	}
	draining.Go(func() { _, _ = io.Copy(io.Discard, near) }) // ends with EIO
	time.Sleep(time.Second)                                  // for it to ask each agent once for its questions
	return processorShare(topCycle)
}

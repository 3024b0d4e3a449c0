package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sandboxd/integration/lab"
	"sandboxd/internal/printable"
)

// stallLimit is how long a process may be overdue.
const stallLimit = 10 * time.Second

var errStalled = errors.New("stalled")

// A process is a command, usually in a sandbox, that is spoken to in lines.
type process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *os.File
	lines  *bufio.Reader
	stderr bytes.Buffer // read only once exited is closed
	helper *process     // serves this one, and ends with it

	exited chan struct{} // closed once the fields below are set
	err    error
	ended  time.Time
}

func startProcess(m *lab.Machine, cmd *exec.Cmd) (*process, error) {
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p := &process{cmd: cmd, stdout: stdout, lines: bufio.NewReader(stdout), exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, &p.stderr, time.Second
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		err = m.Start(cmd)
	}
	if err != nil {
		stdout.Close()
		return nil, err
	}
	go func() {
		defer close(p.exited)
		p.err = cmd.Wait()
		p.ended = time.Now()
	}()
	return p, nil
}

// line returns the next line of output.
func (p *process) line(limit time.Duration) (string, error) {
	if err := p.stdout.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return "", err
	}
	line, err := p.lines.ReadString('\n')
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "", errStalled
	case err != nil:
		if exit := p.finish(); exit != nil {
			return "", exit
		}
		return "", errors.New("it ended without an answer")
	}
	return strings.TrimSuffix(line, "\n"), nil
}

// ask sends a line and returns the one that answers it.
func (p *process) ask(line string, limit time.Duration) (string, error) {
	_, _ = fmt.Fprintln(p.stdin, line) // if it has ended, reading says why
	return p.line(limit)
}

// load has the load program run a workload, which should take about planned.
func (p *process) load(workload, host, amount string, planned time.Duration) (float64, error) {
	if !strings.Contains(host, ":") {
		host += ":" + serverPort
	}
	answer, err := p.ask(workload+" "+host+" "+amount, planned+stallLimit)
	if err != nil {
		return 0, err
	}
	if answer == "stalled" {
		return 0, errStalled
	}
	figure, err := strconv.ParseFloat(answer, 64)
	if err != nil {
		return 0, errors.New(printable.Line(answer))
	}
	return figure, nil
}

// finish closes the input, and waits for the command to succeed.
func (p *process) finish() error {
	defer p.kill()
	p.stdin.Close()
	select {
	case <-p.exited:
	case <-time.After(stallLimit):
		return errStalled
	}
	if p.err != nil {
		return fmt.Errorf("%w: %.400s", p.err, printable.Line(strings.TrimSpace(p.stderr.String())))
	}
	return nil
}

// kill ends the command's process group. It can be called twice.
func (p *process) kill() {
	select {
	case <-p.exited:
	default:
		_ = unix.Kill(-p.cmd.Process.Pid, unix.SIGKILL) // fails only if it has just ended
		<-p.exited
	}
	p.stdout.Close()
	if p.helper != nil {
		p.helper.kill()
	}
}

package integration

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sandboxd/integration/lab"
)

// command prepares a program to run in the project, in a session of its own.
// The caller may change it before giving it to start.
func (h *host) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = h.project, slices.Clone(h.env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if h.wrapper != nil {
		cmd.Path, cmd.Args = h.wrapper[0], slices.Concat(h.wrapper, []string{cmd.Path}, args)
	}
	if h.nested {
		lab.InUserNamespace(cmd.SysProcAttr)
	}
	return cmd
}

// runCommand prepares `sandboxd run ARGS...`, with the host's flags and settings.
func (h *host) runCommand(args ...string) *exec.Cmd {
	h.t.Helper()
	flags := append([]string{"run"}, h.runFlags...)
	if len(h.settings) > 0 {
		dir, err := os.MkdirTemp(h.root, "")
		check(h.t, err)
		flags = append(flags, "--policy", h.write(dir+"/policy.toml", "[network]\n"+strings.Join(h.settings, "\n")+"\n"))
	}
	return h.command("sandboxd", append(flags, args...)...)
}

// exec runs a program on the host, outside any sandbox, to its end.
func (h *host) exec(program string, args ...string) result {
	h.t.Helper()
	return h.start(h.command(program, args...)).wait()
}

// sandboxd runs `sandboxd ARGS...` to its end.
func (h *host) sandboxd(args ...string) result {
	h.t.Helper()
	return h.exec("sandboxd", args...)
}

// run runs `sandboxd run ARGS...` to its end.
func (h *host) run(args ...string) result {
	h.t.Helper()
	return h.start(h.runCommand(args...)).wait()
}

// sh runs a shell script in a sandbox.
func (h *host) sh(script string, flags ...string) result {
	h.t.Helper()
	return h.run(slices.Concat(flags, []string{"--", "sh", "-c", script})...)
}

// process is a command in the background. It is killed when the test ends.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser // nil if the command had its own
	stdout, stderr transcript
	done           chan struct{}
}

// start starts a command on the host, with pipes for the streams that it lacks.
func (h *host) start(cmd *exec.Cmd) *process {
	h.t.Helper()
	p := &process{t: h.t, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdin == nil {
		var err error
		p.stdin, err = cmd.StdinPipe()
		check(h.t, err)
	}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = 5 * time.Second // for a child that outlives it and keeps the pipes
	check(h.t, h.Host.Start(cmd))
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // wait reads the status
	}()
	h.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it has usually ended
		<-p.done
	})
	return p
}

func (p *process) pid() int { return p.cmd.Process.Pid }

func (p *process) signal(s syscall.Signal) {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(s))
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// expect waits until stdout or stderr holds the text.
func (p *process) expect(text string) {
	p.t.Helper()
	seen := func() bool {
		return strings.Contains(p.stdout.String(), text) || strings.Contains(p.stderr.String(), text)
	}
	if becomes(func() bool { return p.ended() || seen() }); !seen() {
		p.t.Fatalf("never printed %q: %s", text, p.result())
	}
}

// wait closes stdin and waits for the end.
func (p *process) wait() result {
	p.t.Helper()
	if p.stdin != nil {
		p.stdin.Close()
	}
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Fatalf("did not end: %s", p.result())
	}
	return p.result()
}

func (p *process) result() result {
	r := result{t: p.t, args: p.cmd.Args, stdout: p.stdout.String(), stderr: p.stderr.String(), status: -1}
	if p.ended() {
		r.status = lab.Status(p.cmd.ProcessState.Sys().(syscall.WaitStatus))
	}
	return r
}

// result is what a command left. Its status is 128+N after signal N.
type result struct {
	t              *testing.T
	args           []string
	stdout, stderr string
	status         int
}

func (r result) String() string {
	return fmt.Sprintf("%q\nstatus: %d\nstdout: %.4000s\nstderr: %.4000s", r.args, r.status, r.stdout, r.stderr)
}

// exits stops the test unless the command ended with this status.
func (r result) exits(status int) result {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("want status %d: %s", status, r)
	}
	return r
}

func (r result) ok() result {
	r.t.Helper()
	return r.exits(0)
}

// fails stops the test unless the command itself ran and failed.
func (r result) fails() result {
	r.t.Helper()
	if r.status == 0 || (r.status >= 125 && r.status <= 127) {
		r.t.Fatalf("want the command to run and fail: %s", r)
	}
	return r
}

// prints stops the test unless the command succeeded with this output, give or take outer spaces.
func (r result) prints(want string) result {
	r.t.Helper()
	if strings.TrimSpace(r.ok().stdout) != strings.TrimSpace(want) {
		r.t.Fatalf("want output %q: %s", want, r)
	}
	return r
}

// transcript is a buffer that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *transcript) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *transcript) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

const (
	tmux       = "tmux"
	bare       = "bare terminal" // the script on the viewer's own: the kernel's limit
	floodBytes = 200_000_000
	idleAgents = 200
)

// A multiplexer keeps named terminals in the background.
type multiplexer struct{ create, attach, remove func(name string) []string }

func multiplexerOf(c contender) multiplexer {
	with := func(words ...string) func(string) []string {
		return func(name string) []string { return append(slices.Clone(words), name) }
	}
	switch c.name {
	case bare:
		return multiplexer{with("true"), nil, with("true")}
	case tmux:
		return multiplexer{with(tmux, "new-session", "-d", "-s"), with(tmux, "attach", "-t"), with(tmux, "kill-session", "-t")}
	}
	return multiplexer{
		with(sandboxdPath, "agent", "create", "--name"), with(sandboxdPath, "agent", "attach"), with(sandboxdPath, "agent", "delete", "--force"),
	}
}

// output runs a command to its end.
func (r *rig) output(argv ...string) (string, error) {
	var said bytes.Buffer
	cmd := command(argv...)
	cmd.Stdout, cmd.Stderr = &said, &said
	err := r.Host.Start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return "", fmt.Errorf("%w: %.300q", err, said.String())
	}
	return said.String(), nil
}

// A viewer is the near end of the terminal that an attach command runs on.
type viewer struct {
	*os.File
	buf []byte
}

// await reads until text has come.
func (v viewer) await(text string, limit time.Duration) error {
	defer time.AfterFunc(limit, func() { v.Close() }).Stop()
	for kept := 0; ; {
		n, err := v.Read(v.buf[kept:])
		if err != nil {
			return fmt.Errorf("waiting for %q: %w", text, err)
		}
		seen := v.buf[:kept+n]
		if bytes.Contains(seen, []byte(text)) {
			return nil
		}
		kept = copy(v.buf, seen[max(0, len(seen)-len(text)):])
	}
}

// session creates a terminal that runs a script, attaches, and calls use once that has printed "ready".
func (r *rig) session(c contender, script string, use func(v viewer, began time.Time) (float64, error)) (float64, error) {
	near, far, err := pty.Open()
	if err != nil {
		return 0, err
	}
	defer near.Close()
	defer far.Close()
	if err := pty.Setsize(far, &pty.Winsize{Rows: 40, Cols: 120}); err != nil {
		return 0, err
	}
	m, began := multiplexerOf(c), time.Now()
	if _, err := r.output(append(m.create("bench"), "--", "sh", "-c", script)...); err != nil {
		return 0, err
	}
	attach := command("sh", "-c", script)
	if m.attach != nil {
		attach = command(m.attach("bench")...)
	}
	attach.Stdin, attach.Stdout, attach.Stderr, attach.Env = far, far, far, append(attach.Env, "TERM=xterm-256color")
	attach.SysProcAttr = &unix.SysProcAttr{Setsid: true, Setctty: true}
	v, figure := viewer{near, make([]byte, 64<<10)}, 0.0
	if err = r.Host.Start(attach); err == nil {
		defer func() { _, _ = attach.Process.Kill(), attach.Wait() }()
		far.Close()
		err = v.await("ready", stallLimit)
	}
	if err == nil {
		figure, err = use(v, began)
	}
	_, left := r.output(m.remove("bench")...)
	return figure, cmp.Or(err, left)
}

func millisecondsSince(t time.Time) float64 {
	return float64(time.Since(t)) / float64(time.Millisecond)
}

// terminalSuite compares an agent's terminal with tmux's, with both servers already running.
func terminalSuite(r *rig) []table {
	contenders := []contender{{name: bare}, {name: sandboxd}, {name: tmux, missing: missing(tmux)}}
	// If one of these fails, so do its measurements.
	_, _ = r.output(sandboxdPath, "daemon", "start")
	_, _ = r.output(tmux, "-f", "/dev/null", "start-server", ";", "set", "-g", "exit-empty", "off", ";", "set", "-g", "status", "off")
	defer r.output(tmux, "kill-server")            //nolint:errcheck // its figures are taken
	defer r.output(sandboxdPath, "daemon", "stop") //nolint:errcheck // likewise
	measure := func(w row, rounds int, script string, use func(viewer, time.Time) (float64, error)) row {
		w.cells = alternate(w.label, rounds, contenders, func(c contender) (float64, error) { return r.session(c, script, use) })
		return w
	}
	line := strings.Repeat("0123456789 ", 7)
	return []table{{"An agent's terminal, with one viewer", []row{
		measure(row{label: "Create and attach, until the first output, ms", decimals: 1, lowerIsBetter: true}, 3*r.rounds,
			"echo ready; exec cat", func(_ viewer, began time.Time) (float64, error) { return millisecondsSince(began), nil }),
		measure(row{label: "Keystroke echo, µs", lowerIsBetter: true, target: target{factor: 1, peer: tmux}}, r.rounds,
			"stty raw -echo; echo ready; exec cat", func(v viewer, _ time.Time) (float64, error) { return timeEcho(v, r.duration) }),
		measure(row{label: "200 MB of output, MB/s", target: target{factor: 2, peer: tmux}}, max(1, r.rounds/2),
			fmt.Sprintf("echo ready; read go; yes '%s' | head -c %d; echo; echo finished; exec cat", line, floodBytes), timeFlood),
	}}}
}

// timeEcho returns the median, with a pause between keys that lets both sides fall asleep.
func timeEcho(v viewer, length time.Duration) (float64, error) {
	var times cell
	for i, began := 0, time.Now(); time.Since(began) < length; i++ {
		time.Sleep(2 * time.Millisecond)
		key, sent := "*+&_"[i%4:][:1], time.Now() // none is part of an escape sequence
		_, err := v.WriteString(key)
		if err = cmp.Or(err, v.await(key, stallLimit)); err != nil {
			return 0, err
		}
		times.record(1000*millisecondsSince(sent), nil)
	}
	return times.median(), nil
}

func timeFlood(v viewer, _ time.Time) (float64, error) {
	began := time.Now()
	_, err := v.WriteString("\r")
	err = cmp.Or(err, v.await("finished", 3*time.Minute))
	return floodBytes / 1e6 / time.Since(began).Seconds(), err
}

// agentsSuite shows what many idle agents cost.
func agentsSuite(r *rig) []table {
	rows := []row{
		{label: "Memory (PSS) each, with the daemon's and the command's, MB", decimals: 1, target: target{atMost: 10}},
		{label: "Processor time of all, % of a core", decimals: 1, target: target{atMost: 0.1}},
		{label: "`agent list`, ms", decimals: 1, target: target{atMost: 50}},
		{label: "`daemon restart` until all are listed as idle, ms", target: target{atMost: 1000}},
		{label: "Processor time of all with `top` open, % of a core", decimals: 1, target: target{atMost: 2}},
	}
	for i := range rows {
		rows[i].cells = []cell{{column: sandboxd}}
	}
	fmt.Fprintln(os.Stderr, "measuring: idle agents")
	if err := r.measureAgents(&rows[0].cells[0], &rows[1].cells[0], &rows[2].cells[0], &rows[3].cells[0], &rows[4].cells[0]); err != nil {
		for _, w := range rows {
			w.cells[0].record(0, err)
		}
	}
	return []table{{fmt.Sprintf("%d idle agents", idleAgents), rows}}
}

func (r *rig) measureAgents(memory, processor, list, restart, top *cell) error {
	daemon, err := startProcess(r.Host, command("sh", "-c", "exec "+sandboxdPath+" daemon run 2>&1"))
	if err != nil {
		return err
	}
	defer daemon.kill()
	defer r.output(sandboxdPath, "daemon", "stop") //nolint:errcheck // its figures are taken
	if _, err := daemon.line(stallLimit); err != nil {
		return err
	}
	daemon.stdout.Close()
	m := multiplexerOf(contender{name: sandboxd})
	for i := range idleAgents {
		name := "idle" + strconv.Itoa(i)
		if _, err := r.output(append(m.create(name), "--", "sh", "-c", "seq 100; exec cat")...); err != nil {
			return err
		}
		defer r.output(m.remove(name)...) //nolint:errcheck // likewise
	}
	allIdle := func(since time.Time) (float64, error) {
		for time.Since(since) < stallLimit {
			if said, err := r.output(sandboxdPath, "agent", "list"); err != nil || strings.Count(said, " idle ") == idleAgents {
				return millisecondsSince(since), err
			}
		}
		return 0, errStalled
	}
	if _, err := allIdle(time.Now()); err != nil {
		return err
	}
	time.Sleep(13 * time.Second) // for each to drop its emulator and save its screen, and for the pause after that
	processor.record(processorShare(5 * r.duration))
	all, err := daemon.footprint()
	memory.record(all.megabytes/idleAgents, err)
	top.record(r.measureTop())
	for range 3 * r.rounds {
		list.record(allIdle(time.Now()))
	}
	for range r.rounds {
		began := time.Now()
		if _, err := r.output(sandboxdPath, "daemon", "restart"); err != nil {
			return err
		}
		restart.record(allIdle(began))
	}
	return nil
}

// processorShare returns the percentage of a core that processorTime grows by.
func processorShare(length time.Duration) (float64, error) {
	before, began := processorTime(), time.Now()
	if before == 0 {
		return 0, errors.New("the kernel keeps no schedstat")
	}
	time.Sleep(length)
	return 100 * (processorTime() - before).Seconds() / time.Since(began).Seconds(), nil
}

// processorTime adds up what the threads of every sandboxd in the lab have used.
func processorTime() (total time.Duration) {
	program, _ := os.Stat(sandboxdPath)
	threads, _ := filepath.Glob("/proc/[0-9]*/task/*")
	for _, thread := range threads {
		exe, err := os.Stat(thread + "/exe") // a sandbox's init does not show its own
		stat, _ := os.ReadFile(thread + "/schedstat")
		if running, _, _ := strings.Cut(string(stat), " "); err != nil || os.SameFile(exe, program) {
			nanoseconds, _ := strconv.ParseInt(running, 10, 64)
			total += time.Duration(nanoseconds)
		}
	}
	return total
}

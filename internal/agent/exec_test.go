package agent

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sandboxd/netns"
)

func execute(ctx context.Context, e Entry, x Exec, script string) (stdout, stderr string, status int, err error) {
	var out, errs bytes.Buffer
	x.Args, x.Stdout, x.Stderr = append([]string{"sh", "-c", script}, x.Args...), &out, &errs
	status, err = x.Run(ctx, must(e.OpenExec()))
	return out.String(), errs.String(), status, err
}

func TestExecCarriesExactBytesAndTheStatus(t *testing.T) {
	e := launched(t, configOf(t, "sh", "-c", "echo shared >/tmp/note; echo ready; sleep 99"))
	shows(t, e, "ready")
	data, path := make([]byte, 3<<20), filepath.Join(t.TempDir(), "input")
	must(rand.Read(data))
	check(t, os.WriteFile(path, data, 0o600))
	in := must(os.Open(path))
	defer in.Close()
	out, errs, status, err := execute(t.Context(), e, Exec{Stdin: in, Args: []string{"\xff"}}, `cat; printf %s "$0" | cat - /tmp/note >&2; sleep 99 & exit 9`)
	if out != string(data) || errs != "\xffshared\n" || status != 9 || err != nil {
		t.Errorf("%d bytes, %q, %d, %v", len(out), errs, status, err)
	}
	if out, _, _, _ := execute(t.Context(), e, Exec{Terminal: true}, `stty size </dev/tty`); out != "40 120\r\n" {
		t.Errorf("on a terminal: %q", out)
	}
	_, err = Exec{Args: []string{"no-such-command"}}.Run(t.Context(), must(e.OpenExec()))
	if failed, _ := errors.AsType[CommandError](err); failed.Status != 127 {
		t.Errorf("a missing command: %v", err)
	}
}

func TestExecGetsSignalsAndDiesWithItsCallerThoughItReadsNothing(t *testing.T) {
	e := launched(t, configOf(t, "sleep", "99"))
	sleeping := func() bool {
		out, _, _, _ := execute(t.Context(), e, Exec{}, `cat /proc/[0-9]*/cmdline`)
		return strings.Contains(out, "sleep\x00777")
	}
	endless := must(os.Open("/dev/zero"))
	defer endless.Close()
	for _, leave := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		signals, done := make(chan os.Signal), make(chan int)
		go func() {
			_, _, status, _ := execute(ctx, e, Exec{Stdin: endless, Signals: signals}, `sleep 777; :`)
			done <- status
		}()
		eventually(t, "the command", sleeping)
		if leave {
			cancel()
		} else {
			signals <- unix.SIGTERM
		}
		if status := <-done; !leave && status != 143 {
			t.Errorf("status %d", status)
		}
		cancel()
		eventually(t, "its end", func() bool { return !sleeping() })
	}
}

func TestARunTakesExecButHasNoTerminalToRead(t *testing.T) {
	c := configOf(t, "true")
	c.Kind = Foreground
	s := must(Start(t.Context(), c))
	must(s.Run(func(ctx context.Context, _ *netns.Sandbox, _ netns.Command) (int, error) {
		e := must(Get(c.Source.Dirs, s.Record().ID))
		if out, _, _, err := execute(ctx, e, Exec{}, `echo $SANDBOXD_AGENT`); out != "one\n" {
			t.Errorf("%q, %v", out, err)
		}
		if _, err := e.Read(ctx, 0); err == nil || !strings.Contains(err.Error(), "foreground") {
			t.Errorf("read: %v", err)
		}
		return 0, nil
	}))
}

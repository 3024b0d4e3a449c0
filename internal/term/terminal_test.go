package term

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"sandboxd/internal/hint"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// open returns a terminal and the far end of its pseudo-terminal.
func open(t *testing.T) (*Terminal, *os.File) {
	blocking, far, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer blocking.Close()
	fd := must(unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0))
	if err := unix.SetNonblock(fd, true); err != nil {
		t.Fatal(err)
	}
	term := must(New(os.NewFile(uintptr(fd), "near"), Size{80, 24}))
	t.Cleanup(func() {
		term.Close(0)
		far.Close()
	})
	return term, far
}

// start runs a script on a new terminal.
func start(t *testing.T, script string) *Terminal {
	term, far := open(t)
	cmd := exec.Command("bash", "-c", script)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = far, far, far
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
		_ = cmd.Wait()
	})
	return term
}

func eventually(t *testing.T, what string, holds func() (bool, any)) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if ok, state := holds(); ok {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s: %q", what, state)
		}
	}
}

func shows(t *testing.T, term *Terminal, want string) {
	t.Helper()
	eventually(t, want, func() (bool, any) {
		text := strings.Join(term.Read(0), "\n")
		return strings.Contains(text, want), text
	})
}

func becomes(t *testing.T, term *Terminal, want Status) {
	t.Helper()
	for late := time.After(30 * time.Second); ; {
		status, changed := term.Status()
		if status == want {
			return
		}
		select {
		case <-changed:
		case <-late:
			t.Fatalf("it is %s, not %s: %q", status, want, term.Read(0))
		}
	}
}

// dial returns a stream to term, with no buffer.
func dial(t *testing.T, term *Terminal, readOnly bool) net.Conn {
	ours, theirs := net.Pipe()
	done := make(chan error)
	go func() { done <- term.Serve(context.Background(), theirs, readOnly) }()
	t.Cleanup(func() {
		ours.Close()
		<-done
	})
	return ours
}

// until returns the output up to and with the event that completes want.
func until(c *Client, want string) string {
	var all []byte
	for !bytes.Contains(all, []byte(want)) {
		all = append(all, must(c.Next()).Data...)
	}
	return string(all)
}

func numbered(from, to int) string {
	var b strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&b, "line %d\n", i)
	}
	return b.String()
}

func TestAViewerResumesWithNoGapOrRepeat(t *testing.T) {
	term, far := open(t)
	conn := dial(t, term, false)
	c := must(NewClient(conn, Hello{}))
	must(c.Next())
	must(far.WriteString(numbered(0, 20000)))
	got := until(c, "line 100\r")
	conn.Close()
	must(far.WriteString(numbered(20000, 40000)))
	got += until(must(NewClient(dial(t, term, false), c.Resumption())), "line 39999\r\n")
	if got != strings.ReplaceAll(numbered(0, 40000), "\n", "\r\n") {
		t.Errorf("the %d bytes differ from what was written", len(got))
	}
}

func TestAStalledViewerHoldsNothingUpAndIsToldWhatItMissed(t *testing.T) {
	term, far := open(t)
	c := must(NewClient(dial(t, term, false), Hello{}))
	must(c.Next())
	must(far.WriteString(numbered(0, 400000)))
	term.Close(3)
	var output string
	var skipped bool
	e := must(c.Next())
	for ; e.Kind != Exit; e = must(c.Next()) {
		output, skipped = output+string(e.Data), skipped || e.Skipped
	}
	if rows := screenOf(Size{80, 24}, output).rows(); !skipped || e.Status != 3 || rows[22] != "line 399999" {
		t.Errorf("skipped %v, status %d, rows %q", skipped, e.Status, rows)
	}
	if got := strings.Join(term.Read(20000), "\n") + "\n"; got != numbered(380000, 400000) {
		t.Errorf("the history is wrong: %.100q", got)
	}
}

func TestALateViewerGetsModesSetLongAgoAndNoQueries(t *testing.T) {
	term, far := open(t)
	must(far.WriteString("shell\x1b[?1049h\x1b[?2004;1;1002h\x1b[>1u" + numbered(0, 200000) + "\x1b[2;9r\x1b[?u\x1b[5;5H\x1b[31mred\x1b[4"))
	shows(t, term, "red")
	eventually(t, "the emulator to rest", func() (bool, any) { return term.rest(), "" })
	paint := must(must(NewClient(dial(t, term, false), Hello{})).Next()).Data
	if _, asked := filtered(string(paint)); len(asked) > 0 {
		t.Errorf("it asks %q", asked)
	}
	s := screenOf(Size{80, 24}, string(paint))
	got := fmt.Sprint(s.alternate, s.on(modePaste), s.on(modeCursorKeys), s.mouse, s.keyboard, s.top, s.bottom, s.vt.CursorPosition(), s.main[0], s.vt.CellAt(4, 4).Style.Fg)
	if want := "true true true 1002 [[] [1]] 1 9 (7,4)shell1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyAViewerThatMayTypeTypesOrResizes(t *testing.T) {
	term := start(t, `read line; echo "got $line $(stty size)"; sleep 99`)
	for _, asked := range []bool{false, true} {
		c := must(NewClient(dial(t, term, !asked), Hello{ReadOnly: asked, Size: Size{30, 10}}))
		must(c.Next())
		must(c.Write([]byte("no\r")))
		must(c.Write([]byte("so the first was read")))
		if size := must(must(NewClient(dial(t, term, true), Hello{})).Next()).Size; size != (Size{80, 24}) {
			t.Errorf("the size became %v", size)
		}
	}
	c := must(NewClient(dial(t, term, false), Hello{Size: Size{90, 30}}))
	must(c.Next())
	must(c.Write([]byte("yes\r")))
	shows(t, term, "got yes 30 90")
}

// rawEcho shows each byte of input. It is ready when it says so.
const rawEcho = `stty raw -echo; printf ready; exec cat -v`

func TestQueriesGetOneAnswerWithAnyNumberOfViewers(t *testing.T) {
	term := start(t, `read; stty raw -echo; printf '\033[3;5H\033[6n\033[c\033]11;?\a\033[5n\r\n'; exec cat -v`)
	c := must(NewClient(dial(t, term, false), Hello{}))
	must(c.Next())
	must(c.Write([]byte("\r")))
	if got, want := until(c, "^[[0n"), "\r\n\x1b[3;5H\r\n^[[3;5R^[[?62;22c^[]11;rgb:0000/0000/0000^G^[[0n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStatus(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		want   Status
	}{
		"a silent command":     {`echo building; sleep 99`, Working},
		"one that never spoke": {`sleep 99`, Working},
		"repeated output":      {`stty raw; while printf 'same\r\n%.0s' {1..30}; do sleep 0.01; done`, Working},
		"a read of a line":     {`cat`, Idle},
		"a read after silence": {`echo wait; sleep 2; read`, Idle},
		"a shell":              {`exec bash --norc -i`, Idle},
		"redrawing the same":   {`stty raw; while printf '\rready'; do sleep 0.05; done`, Idle},
		"a question":           {`read -p 'Do it? [Y/n] '`, Blocked},
		"an answered question": {`echo 'Do it? [Y/n] y'; read`, Idle},
		"a secret":             {`read -s`, Blocked},
		"a menu that blinks":   {`stty raw; printf '\r\n❯ 1. Yes\r\n  2. No'; while printf "\033[H$RANDOM"; do sleep 0.05; done`, Blocked},
		"a menu of Codex":      {`stty raw; printf '› 4. Read Only\r\n  enter select · esc back'; cat`, Blocked},
		"a menu above a shell": {`printf '❯ 1. Yes\n  2. No\n'; read -p 'my project$ '`, Idle},
		"a thinking agent":     {`stty raw; printf '✻ Thinking… (esc to interrupt)\r\n> '; cat`, Working},
	} {
		term := start(t, c.script)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			becomes(t, term, c.want)
			if name == "a silent command" || name == "a thinking agent" {
				eventually(t, "a settled screen", func() (bool, any) { return len(term.Read(0)) > 0 && time.Since(term.began) > 2*time.Second, "" })
				if status, _ := term.Status(); status != Working {
					t.Errorf("it became %s", status)
				}
			}
		})
	}
}

func TestAPromptNeverChoosesFromAMenu(t *testing.T) {
	t.Parallel()
	term := start(t, `stty raw -echo; printf '❯ 1. Yes\r\n  2. No\r\n'; exec cat -v`)
	if err := term.Prompt(t.Context(), "no, do not"); !strings.Contains(hint.Of(err), "send-keys") {
		t.Fatalf("got %v", err)
	}
	if err := term.SendKeys(t.Context(), []string{"2"}); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the key alone", func() (bool, any) { return slices.Contains(term.Read(0), "2"), term.Read(0) })
}

func TestAProgramThatTakesKeysIsStartingUntilItHasDrawn(t *testing.T) {
	t.Parallel()
	term := start(t, `stty raw -echo; sleep 1; printf ready; cat`)
	becomes(t, term, Idle)
	if rows := term.Read(0); len(rows) == 0 {
		t.Error("it was idle with an empty screen")
	}
}

func TestAPromptCannotLeaveItsPaste(t *testing.T) {
	t.Parallel()
	term := start(t, `printf '\033[?2004h'; `+rawEcho)
	shows(t, term, "ready")
	if err := term.Prompt(t.Context(), "a\r\nb\x1b[201~\x03\u009bc\n"); err != nil {
		t.Fatal(err)
	}
	shows(t, term, `ready^[[200~a^Mb\x1b[201~\x03\x9bc^[[201~^M`)
}

func TestAPromptedProgramWorksUntilItHasAnswered(t *testing.T) {
	t.Parallel()
	term := start(t, `stty raw -echo; printf '> '; head -c3 >/dev/null; sleep 1; printf answer; cat`)
	shows(t, term, ">")
	if err := term.Prompt(t.Context(), "hi"); err != nil {
		t.Fatal(err)
	}
	becomes(t, term, Idle)
	if got := term.Read(0); !slices.Equal(got, []string{"> answer"}) {
		t.Errorf("idle at %q", got)
	}
}

func TestAPromptThatCannotArriveWholeFails(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{`stty raw; echo ready; sleep 99`: "not reading", `echo ready; cat`: "only 4095"} {
		term := start(t, script)
		shows(t, term, "ready")
		if err := term.Prompt(t.Context(), strings.Repeat("x", 500000)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", script, err)
		}
		term.Close(0)
		if err := term.Prompt(t.Context(), "x"); !errors.Is(err, ErrEnded) {
			t.Errorf("after the end: %v", err)
		}
	}
}

func TestKeysFollowTheCursorModeAndAnUnknownOneSendsNone(t *testing.T) {
	term := start(t, `printf '\033[?1h'; `+rawEcho)
	shows(t, term, "ready")
	if err := term.SendKeys(t.Context(), []string{"x", "Entr"}); !strings.Contains(hint.Of(err), "nearest is Enter") {
		t.Errorf("%v: %s", err, hint.Of(err))
	}
	if err := term.SendKeys(t.Context(), strings.Fields("up C-c ctrl+D ^A M-b shift+tab C-Left page-down S-F5 - S-Enter Esc y")); err != nil {
		t.Fatal(err)
	}
	shows(t, term, "ready^[OA^C^D^A^[b^[[Z^[[1;5D^[[6~^[[15;2~-^[[13;2u^[y")
}

func TestSavedOutputIsReadAsBefore(t *testing.T) {
	term, far := open(t)
	must(far.WriteString(numbered(0, 300)))
	term.Close(7)
	var file bytes.Buffer
	if err := term.Save(&file); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(bytes.NewReader(file.Bytes()[:file.Len()/2])); err == nil {
		t.Error("half a file loads")
	}
	loaded := must(Load(&file))
	if got := strings.Join(loaded.Read(1000), "\n") + "\n"; got != numbered(0, 300) {
		t.Errorf("got %q", got)
	}
	c := must(NewClient(dial(t, loaded, false), Hello{}))
	if until(c, "line 299"); must(c.Next()).Status != 7 {
		t.Error("the exit status is lost")
	}
}

func TestTheFirstFormatStillLoads(t *testing.T) {
	const file = `{"version":1,"size":{"cols":80,"rows":24},"next":9,"exit":0,"screen":"bmV3","history":"b2xkDQo="}`
	if got := must(Load(strings.NewReader(file))).Read(5); !slices.Equal(got, []string{"old", "new"}) {
		t.Error(got)
	}
}

func TestAttachResumesDetachesAndLeavesTheTerminalSane(t *testing.T) {
	for _, detach := range []string{"\x1d", "\x1b[93;5u", "\x1b[93;69:1u", "\x1b[27;5;93~"} {
		agent := start(t, `printf '\033[?1049h\033[?1003;2004h\033[?25l\033[>1u\033[2;5r'; `+rawEcho)
		user, tty := open(t)
		must(tty.WriteString("before\n"))
		modes := must(unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS))
		conns, done := make(chan net.Conn, 2), make(chan error)
		go func() {
			_, err := Attachment{In: tty, Out: tty, Dial: func(context.Context) (io.ReadWriteCloser, error) {
				conn := dial(t, agent, false)
				conns <- conn
				return conn, nil
			}}.Run(t.Context())
			done <- err
		}()
		shows(t, user, "ready")
		(<-conns).Close()
		must(agent.near.WriteString("-away"))
		shows(t, user, "ready-away")
		must(user.near.WriteString("-typed"))
		shows(t, user, "ready-away-typed")
		must(user.near.WriteString(detach))
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		if now := must(unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)); *now != *modes {
			t.Errorf("the modes are %+v", now)
		}
		user.Close(0)
		user.current(func(s *screen) {
			if got, want := fmt.Sprint(s.modes, s.bottom), fmt.Sprint(newScreen(s.size, nil).modes, 24); got != want {
				t.Errorf("left as %s", got)
			}
		})
		if !slices.Contains(user.Read(100), "before") {
			t.Error("what the user had is gone")
		}
	}
}

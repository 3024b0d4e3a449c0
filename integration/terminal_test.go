package integration

import (
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// screen is a command on a real terminal, as a person has it.
type screen struct {
	*process
	near *os.File
	seen int // how much of the output earlier waits have used up
}

func (h *host) onTerminal(program string, args ...string) *screen {
	h.t.Helper()
	near, far, err := pty.Open()
	check(h.t, err)
	defer far.Close()
	check(h.t, pty.Setsize(near, &pty.Winsize{Rows: 24, Cols: 80}))
	cmd := h.command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = far, far, far, true
	cmd.Env = append(cmd.Env, "TERM=xterm", "PS1=prompt> ")
	var copying sync.WaitGroup
	h.t.Cleanup(func() {
		copying.Wait()
		near.Close()
	})
	s := &screen{process: h.start(cmd), near: near}
	copying.Go(func() { _, _ = io.Copy(&s.stdout, near) }) // ends with EIO
	return s
}

// shell starts an interactive shell on the host.
func (h *host) shell() *screen {
	h.t.Helper()
	h.need("bash")
	s := h.onTerminal("bash", "--norc", "--noediting", "-i")
	s.shows("prompt> ")
	return s
}

func (s *screen) types(keys string) { send(s.t, s.near, keys) }

// shows waits for text that comes after whatever was last waited for.
func (s *screen) shows(text string) {
	s.t.Helper()
	if !becomes(func() bool { return strings.Contains(s.stdout.String()[s.seen:], text) }) {
		s.t.Fatalf("never showed %q after %d bytes of:\n%q", text, s.seen, s.stdout.String())
	}
	s.seen += strings.Index(s.stdout.String()[s.seen:], text) + len(text)
}

func (s *screen) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(s.near.Fd()), unix.TCGETS)
	check(s.t, err)
	return *modes
}

func (s *screen) awaitRaw() {
	s.t.Helper()
	eventually(s.t, "a raw terminal", func() bool { return s.modes().Lflag&unix.ISIG == 0 })
}

func TestCommandGetsATerminalOfItsOwnThatFollowsResizes(t *testing.T) {
	s := newHost(t).onTerminal("sandboxd", "run", "--", "sh", "-c",
		`tty; ls /dev/pts | wc -l; trap 'stty size; exit' WINCH; stty size; while :; do sleep 0.02; done`)
	s.shows("/dev/pts/0\r\n2\r\n24 80\r\n")
	check(t, pty.Setsize(s.near, &pty.Winsize{Rows: 50, Cols: 132}))
	s.shows("50 132\r\n")
	s.wait().ok()
}

func TestEveryByteCrossesTheTerminalUnchanged(t *testing.T) {
	s := newHost(t).onTerminal("sandboxd", "run", "--", "sh", "-c", `stty raw -echo; printf ready; head -c 256; seq 20000`)
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	s.shows("ready")
	s.types(string(all))
	s.shows(string(all) + "1\n2\n")
	s.shows("19999\n20000\n")
	s.wait().ok()
}

func TestJobControlWorksAndRestoresTheTerminal(t *testing.T) {
	s := newHost(t).shell()
	before := s.modes()
	// dash, unlike bash, leaves the terminal's modes to the job.
	s.types("exec sh -i\nsandboxd run -- sh -c 'echo $((6*7)); exec sleep 100'\n")
	s.shows("42")
	s.types("\x1a")
	s.shows("^Z")
	s.shows("Stopped")
	s.shows("prompt> ")
	wantEqual(t, "modes while stopped", s.modes(), before)
	s.types("fg\n")
	s.awaitRaw()
	s.types("\x03")
	s.shows("prompt> ")
	s.types("echo status $?\n")
	s.shows("status 130")
	wantEqual(t, "modes afterwards", s.modes(), before)
}

func TestBackgroundJobRunsUntilItNeedsTheTerminal(t *testing.T) {
	s := newHost(t).shell()
	s.types("set -b; sandboxd run -- sh -c 'echo $((6*7)); read word; echo got $word' &\n")
	s.shows("42")
	s.shows("Stopped")
	s.types("fg\n")
	s.awaitRaw()
	s.types("it\r")
	s.shows("got it")
}

func TestPipelinesShareTheKeyboard(t *testing.T) {
	s := newHost(t).shell()
	s.types(`sandboxd run -- sh -c 'test -t 1 || echo pi""pe; read word; echo got $word' | tr a-z A-Z` + "\n")
	s.awaitRaw()
	s.types("it\r")
	s.shows("PIPE\r\n")
	s.shows("GOT IT\r\n")
	s.shows("prompt> ")

	// A pager gets the keys while the command has no use for them.
	s.types(`sandboxd run -- sh -c 'echo; sleep 100' | (read up; stty -icanon </dev/tty; echo pag""ing; head -c3 </dev/tty | tr a-z A-Z)` + "\n")
	s.shows("paging")
	s.types("key")
	s.shows("KEY")
	s.types("\x03")
	s.shows("prompt> ")
}

func TestClosingTheTerminalEndsTheCommand(t *testing.T) {
	h := newHost(t)
	s := h.shell()
	s.types(`sandboxd run -- sh -c 'trap "touch hung-up; exit" HUP; echo $((6*7)); while :; do sleep 0.02; done'` + "\n")
	s.shows("42")
	s.signal(unix.SIGHUP)
	eventually(t, "the command to get SIGHUP", func() bool { return h.exec("ls", "hung-up").status == 0 })
}

func TestPipesStayPipesAndFilesStayOutOfReach(t *testing.T) {
	h := newHost(t)
	needTUN(t) // or a notice joins the output
	h.exec("sh", "-c", `printf 'a\r\nb' | sandboxd run -- sh -c 'test -p /dev/stdin && test -p /dev/stdout && od -An -c' | tr -s ' '`).
		prints(`a \r \n b`)
	h.exec("sh", "-c", `sandboxd run -- sh -c 'echo out; echo err >&2; echo out' >~/log 2>&1; cat ~/log`).prints("out\nerr\nout")
	h.exec("sh", "-c", `sandboxd run -- sh -c 'true >/dev/stdout; chmod 0 /dev/stdout' >>~/log; wc -l <~/log`).prints("3")
	h.exec("sh", "-c", `sandboxd run -- sh -c 'echo changed >/proc/self/fd/0' <~/notes.txt; cat ~/notes.txt`).prints("# " + canary)
	h.exec("sh", "-c", `seq 100000 >~/n; (sandboxd run -- sh -c 'read a; echo $a'; head -n1) <~/n; sandboxd run -- wc -l <~/n`).prints("1\n2\n100000")
	h.exec("sh", "-c", `sandboxd run -- true <~`).exits(125)
	wantContains(t, h.exec("sh", "-c", `sandboxd run -- echo lost >/dev/full`).exits(125).stderr, "no space left")
}

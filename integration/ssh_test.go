package integration

import (
	"bytes"
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

// newPair makes a laptop, and a machine gpu that serves its project folder.
func newPair(t *testing.T, kinds string) (laptop, gpu *machine) {
	t.Helper()
	f := newFleet(t)
	laptop, gpu = f.join("laptop"), f.stranger("gpu")
	gpu.connect(f.key(), "--root", gpu.project, "--serve", kinds).ok()
	gpu.startDaemon()
	laptop.awaitOutput(true, "gpu", "machine", "list")
	return laptop, gpu
}

// onGPU runs a script there, with further flags of ssh.
func (m *machine) onGPU(script string, flags ...string) result {
	m.t.Helper()
	return m.startOnGPU(script, flags...).wait()
}

func (m *machine) startOnGPU(script string, flags ...string) *process {
	m.t.Helper()
	return m.start(m.command("sandboxd", slices.Concat([]string{"ssh", "-q", "gpu"}, flags, []string{"--", "sh", "-c", script})...))
}

// holdLock leaves a process that only SIGKILL ends, in a session of its own, and waits for input.
// The end of input would make a file.
const holdLock = `trap '' HUP; setsid flock lock sh -c 'echo holding; exec sleep 600' & cat; : > input-ended`

// awaitNoShell waits until nothing is left of holdLock.
func (m *machine) awaitNoShell() {
	m.t.Helper()
	eventually(m.t, "the shell's children to end", func() bool { return m.exec("flock", "-n", "lock", "true").status == 0 })
	wantLacks(m.t, m.script("ls"), "input-ended")
}

func TestSSHCarriesArgumentsBytesAndStatusExactly(t *testing.T) {
	laptop, gpu := newPair(t, "ssh")
	args := []string{"a b", "", "$HOME;*", "it's", "-t", "two\nlines", "\xff", "--"}
	got := laptop.sandboxd(append([]string{"ssh", "GPU", "--", "printf", `%s\0`}, args...)...).ok()
	wantEqual(t, "the arguments", got.stdout, strings.Join(args, "\x00")+"\x00")

	data := make([]byte, 5<<20) // above SSH's window
	_, _ = rand.Read(data)
	cmd := laptop.command("sandboxd", "ssh", "-q", "gpu", "--", "sh", "-c", "test -t 0 || test -t 1 || cat; echo aside >&2; exit 7")
	cmd.Stdin = bytes.NewReader(data)
	got = laptop.start(cmd).wait().exits(7)
	wantEqual(t, "the bytes came back", got.stdout == string(data), true)
	wantEqual(t, "stderr", got.stderr, "aside\n")

	cmd = laptop.command("sandboxd", "ssh", "gpu")
	cmd.Stdin = strings.NewReader("echo $((6 * 7))")
	laptop.start(cmd).wait().prints("42")
	laptop.onGPU("test -t 0 && test -t 1", "-t").ok()
	laptop.onGPU("kill -KILL $$").exits(137)
	laptop.onGPU("sleep 600 & echo left").prints("left")
	gpu.write("plain", "")
	wantContains(t, laptop.sandboxd("ssh", "gpu", "--", "no-such-program").exits(127).stderr, "no-such-program: not found")
	laptop.sandboxd("ssh", "gpu", "--", "./plain").exits(126)

	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1} {
		p := laptop.startOnGPU("trap 'exit 9' INT TERM USR1; echo ready; sleep 600 & wait")
		p.expect("ready")
		p.signal(sig)
		p.wait().exits(9)
	}

	laptop.awaitRecord("the call", func(r record) bool {
		return r.Host == "gpu" && r.Route == "ssh" && r.BytesSent > 5<<20 && r.Error == ""
	})
	gpu.awaitRecord("the shell", func(r record) bool { return r.Agent == "(owner)@laptop" && r.BytesSent == 5<<20 && r.Error == "" })
	text := gpu.sandboxd("log").ok().stdout
	wantContains(t, text, "ssh: printf", "ssh: sh, exit status 7")
	wantLacks(t, text+laptop.sandboxd("log").ok().stdout, "it's", "was cut")
}

func TestSSHRunsInASandboxOnTheRoot(t *testing.T) {
	laptop, gpu := newPair(t, "ssh")
	gpu.write("sub dir/file", "")
	gpu.symlink(gpu.home, "out")
	laptop.onGPU("pwd; ls", "--cwd", "sub dir").prints(gpu.project + "/sub dir\nfile")
	laptop.onGPU("pwd", "--cwd", gpu.project+"/sub dir/..").prints(gpu.project)
	for dir, cause := range map[string]string{
		"..": "outside the workspace root", "/etc": "outside the workspace root", "out": "outside the workspace root",
		"absent": "there is no folder", "sub dir/file": "is not a folder",
	} {
		wantContains(t, laptop.onGPU("pwd", "--cwd", dir).exits(125).stderr, cause)
	}

	// Neither the real home nor the folder's private one, nor a key that the owner's sandboxes get.
	gpu.write(gpu.state+"/config/policy.toml", "[process]\nenv = [\"API_TOKEN\", \"GREETING=hello\"]\n")
	gpu.sh(`echo "$API_TOKEN" | tee ~/login`).prints(canary)
	got := laptop.onGPU("env; cat ~/login ~/.ssh/id_ed25519 out/notes.txt; echo made > made").ok()
	wantContains(t, got.stdout, "GREETING=hello", "SANDBOXD_AGENT=ssh-laptop", "SANDBOXD_MACHINE=gpu", "LANG=C.UTF-8")
	wantLacks(t, got.stdout, canary)
	wantEqual(t, "the file", gpu.read("made"), "made\n")

	gpu.write("sandboxd.toml", "[process]\nenv = [\"PROJECT=yes\"]\n")
	laptop.onGPU("echo ${PROJECT-no}").prints("no")
	gpu.sandboxd("policy", "trust").ok()
	laptop.onGPU("echo ${PROJECT-no}").prints("yes")
	gpu.write("sandboxd.toml", "presets = [\"go\"]\n")
	wantContains(t, laptop.onGPU("true").exits(125).stderr, "on gpu, its owner must mend that")
}

func TestSSHOnATerminalResizesAndHangsUp(t *testing.T) {
	laptop, gpu := newPair(t, "ssh")
	s := laptop.onTerminal("sandboxd", "ssh", "gpu")
	s.awaitRaw()
	s.types("echo $TERM$((6 * 7)); stty size; sh -c \"trap 'stty size; exit' WINCH; echo wait$((1 + 1)); while :; do sleep 0.02; done\"\r")
	s.shows("xterm42\r\n24 80\r\nwait2")
	check(t, pty.Setsize(s.near, &pty.Winsize{Rows: 50, Cols: 132}))
	s.shows("50 132\r\n")
	s.types(strings.Replace(holdLock, "holding", "hold$((1 + 2))", 1) + "\r")
	s.shows("hold3")
	s.types("\x1d")
	s.wait().exits(129)
	wantEqual(t, "the terminal is cooked again", s.modes().Lflag&syscall.ISIG != 0, true)
	gpu.awaitNoShell()
}

func TestALostConnectionFailsAndEndsTheShellAndItsChildren(t *testing.T) {
	laptop, gpu := newPair(t, "ssh")
	for _, listing := range [][]string{{"everyone"}, {"add", "laptop", "--unsandboxed"}} {
		gpu.sandboxd(append([]string{"serve"}, listing...)...).ok()
		for _, m := range []*machine{laptop, gpu} {
			p := laptop.startOnGPU(holdLock)
			p.expect("holding")
			m.stopDaemon(syscall.SIGKILL)
			eventually(t, "ssh to end", p.ended)
			wantContains(t, p.wait().exits(125).stderr, "the connection to gpu was lost")
			gpu.awaitNoShell()
			m.startDaemon()
		}
	}
	gpu.sandboxd("serve", "everyone").ok()
	p := laptop.startOnGPU(holdLock)
	p.expect("holding")
	p.signal(syscall.SIGKILL)
	gpu.awaitNoShell()

	p = laptop.startOnGPU(holdLock)
	p.expect("holding")
	laptop.fleet.stopHub(syscall.SIGKILL)
	eventually(t, "ssh to end", p.ended)
	p.wait().exits(125)
	gpu.awaitNoShell()
	gpu.awaitRecord("a shell's failure", func(r record) bool { return r.Route == "ssh" && r.Error != "" })
	gpu.awaitOutput(false, "ssh-laptop", "whoami")
}

func TestSSHSaysWhyAMachineCannotBeUsed(t *testing.T) {
	laptop, gpu := newPair(t, "none")
	refused := func(machine string, parts ...string) {
		t.Helper()
		wantContains(t, laptop.sandboxd("ssh", machine, "--", "true").exits(125).stderr, parts...)
	}
	refused("gpu", "gpu does not serve ssh", "on gpu, its owner can run: sandboxd serve on ssh\n")
	wantEqual(t, "the reason", gpu.logged("deny", "gpu", 22).Reason, "not-served")
	laptop.logged("deny", "gpu", 22)
	refused("self", "laptop does not serve ssh", "sandboxd serve on ssh --root DIR")
	refused("nowhere", `there is no machine "nowhere"`)
	wantContains(t, laptop.sandboxd("ssh", "gpu", "ls").exits(2).stderr, "the command must follow --")

	gpu.sandboxd("serve", "on", "SSH").ok()
	laptop.sandboxd("serve", "on", "ssh", "--root", ".").ok()
	laptop.sandboxd("ssh", "self", "--", "pwd").prints(laptop.project)
	type listed struct{ ID, Name string }
	id := dataOf[[]listed](laptop.sandboxd("machine", "list", "--json"))[0].ID
	laptop.sandboxd("ssh", id, "--", "pwd").prints(gpu.project)

	f := laptop.fleet
	f.sandboxd("hub", "workspace", "create", "lab").ok()
	laptop.connect(f.key("--workspace", "lab")).ok()
	twin := f.stranger("gpu")
	twin.connect(f.key("--workspace", "lab")).ok()
	laptop.awaitOutput(true, "gpu", "machine", "list", "--workspace", "lab")
	refused("gpu", "the name gpu is ambiguous", "--workspace")
	laptop.sandboxd("ssh", "gpu", "--workspace", "default", "--", "pwd").prints(gpu.project)
	wantContains(t, laptop.sandboxd("ssh", "gpu", "--workspace", "lab").exits(125).stderr, "offline")
}

func TestTheOwnerChoosesWhatIsServedAndToWhom(t *testing.T) {
	laptop, gpu := newPair(t, "ssh")
	for _, root := range []string{"/", gpu.home, gpu.home + "/.ssh", gpu.state, "/etc"} {
		wantContains(t, gpu.sandboxd("serve", "root", root).exits(1).stderr, "cannot be the workspace root")
		wantContains(t, gpu.connect(laptop.fleet.key(), "--root", root, "--serve", "ssh").exits(1).stderr, "cannot be the workspace root")
	}
	wantContains(t, gpu.sandboxd("serve", "on", "ftp").exits(2).stderr, `cannot serve "ftp"`)
	wantContains(t, laptop.connect(laptop.fleet.key(), "--serve", "ssh").exits(2).stderr, "--serve needs a workspace root")
	wantContains(t, laptop.onGPU("sandboxd serve add laptop --unsandboxed").exits(1).stderr, "outside the sandbox")
	check(t, os.Mkdir(gpu.home+"/elsewhere", 0o755))

	ends := func(change ...string) {
		t.Helper()
		p := laptop.startOnGPU(holdLock)
		p.expect("holding")
		gpu.sandboxd("serve", "on", "files").ok() // which concerns no shell
		gpu.sandboxd("serve", "off", "files").ok()
		send(t, p.stdin, "still here\n")
		p.expect("still here")
		gpu.sandboxd(change...).ok()
		eventually(t, "ssh to end", p.ended)
		p.wait().exits(125)
		gpu.awaitNoShell()
	}
	ends("serve", "only", "self")
	wantContains(t, laptop.onGPU("true").exits(125).stderr, "laptop is not one", "sandboxd serve add laptop")
	gpu.sandboxd("serve", "add", "laptop", "--unsandboxed").ok()
	laptop.onGPU("cat ~/notes.txt").prints("# " + canary)
	laptop.onGPU("test -t 0", "-t").ok()
	laptop.sandboxd("ssh", "gpu", "--", "no-such-program").exits(127)
	ends("serve", "add", "laptop")
	laptop.onGPU("cat ~/notes.txt").fails()
	ends("workspace", "set", "default", "--root", gpu.home+"/elsewhere")
	gpu.sandboxd("serve", "root", gpu.project).ok()
	ends("serve", "off", "ssh")
	gpu.awaitRecord("the withdrawal", func(r record) bool { return strings.Contains(r.Error, "has changed what it serves") })

	gpu.sandboxd("serve", "on", "ssh").ok()
	gpu.sandboxd("serve", "remove", "laptop,self").ok()
	gpu.stopDaemon(syscall.SIGKILL)
	gpu.startDaemon()
	wantContains(t, gpu.sandboxd("serve", "show").ok().stdout, "no machine, since the list is empty")
	laptop.onGPU("true").exits(125)
}

func TestConnectAsksWhatToServe(t *testing.T) {
	f := newFleet(t)
	gpu := f.stranger("gpu")
	gpu.env = append(gpu.env, "SANDBOXD_ENROLLMENT_KEY="+f.key())
	s := gpu.onTerminal("sandboxd", "connect", "--name", "gpu", "--root", ".", "--no-service")
	s.shows("[none] ")
	s.types("Files, ssh\r")
	s.shows("can run commands in a sandbox that can write " + gpu.project)
	s.shows("Join? [y/N] ")
	s.types("y\r")
	s.wait().ok()
	wantContains(t, gpu.sandboxd("serve", "show").ok().stdout, "ssh, files", "every machine of the workspace")
}

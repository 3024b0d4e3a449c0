package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"sandboxd/integration/lab"
)

func TestCommandHasTheUsersIdentityAndNoPrivilege(t *testing.T) {
	h := newHost(t)
	h.sh("id -u; id -g; getent passwd $(id -u) | cut -d: -f6").prints(fmt.Sprintf("%d\n%d\n%s", os.Getuid(), os.Getgid(), h.home))
	status := h.sh("cat /proc/self/status").ok().stdout
	for _, set := range []string{"Inh", "Prm", "Eff", "Bnd", "Amb"} {
		wantContains(t, status, "Cap"+set+":\t0000000000000000")
	}
	wantContains(t, status, "NoNewPrivs:\t1", "Seccomp:\t2")
	wantEqual(t, "ignored signals", h.sh("grep SigIgn /proc/self/status").ok().stdout, h.exec("grep", "SigIgn", "/proc/self/status").ok().stdout)
}

func TestHostProcessesAndIPCAreOutOfReach(t *testing.T) {
	h := newHost(t)
	outside := h.start(h.command("sleep", "987"))
	wantLacks(t, h.sh("cat /proc/[0-9]*/cmdline").ok().stdout, "987")
	for _, kind := range []string{"user", "net", "mnt", "pid", "ipc", "uts"} {
		link := "/proc/self/ns/" + kind
		if h.exec("readlink", link).ok().stdout == h.run("--", "readlink", link).ok().stdout {
			t.Errorf("the sandbox shares the host's %s namespace", kind)
		}
	}
	h.sh("kill -KILL -1; true").ok()
	wantEqual(t, "the host's process ended", outside.ended(), false)
}

func TestSeccompRefusesRiskyCallsOnEveryABI(t *testing.T) {
	h := newHost(t)
	refused := []string{"tiocsti=EPERM", "tioclinux=EPERM", "io_uring=ENOSYS", "keyctl=EPERM", "vsock=EAFNOSUPPORT"}
	allowed := []string{"other-ioctl=EBADF", "inet=\n"}
	wantContains(t, h.exec("syscalls").ok().stdout, "tiocsti=EBADF")
	native := h.run("--", "syscalls").ok().stdout
	wantContains(t, native, append(append(refused, allowed...), "tiocsti-high=EPERM")...)

	if runtime.GOARCH == "amd64" {
		if err := h.Host.Run(h.command("syscalls32")); err != nil {
			skip(t, "this kernel runs no 32-bit programs: %v", err)
		}
		wantContains(t, h.run("--", "syscalls32").ok().stdout, append(refused, allowed...)...)
	}
}

func TestDebuggersWork(t *testing.T) {
	h := newHost(t)
	h.need("strace", "gdb")
	wantContains(t, h.run("--", "strace", "-e", "trace=exit_group", "true").ok().stderr, "exit_group(0)")
	wantContains(t, h.run("--", "gdb", "-nx", "-batch", "-ex", "catch syscall exit_group", "-ex", "run", "/bin/true").ok().stdout, "Catchpoint 1 (call")
}

func TestNestedSandboxesWorkForOrdinaryUsersAndGainNothing(t *testing.T) {
	h := newHost(t)
	h.need("bwrap", "unshare")
	bwrap := "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true"
	if os.Getuid() == 0 {
		h.sh(bwrap).fails()
		return
	}
	h.sh(bwrap).ok()
	h.sh(bwrap, "--policy", h.write(h.root+"/off.toml", "[process]\nnested_namespaces = false\n")).fails()

	h.write("locked/file", "locked")
	r := h.sh(`unshare -Urm sh -c 'id -u; mount -o remount,rw,bind locked; umount locked; umount -l ~; echo x > locked/file
		cat ~/.netrc /proc/1/environ; syscalls'`, "--ro", "locked").ok()
	wantContains(t, r.stdout, "0\n", "vsock=EAFNOSUPPORT")
	wantLacks(t, r.stdout, canary, "GOMAXPROCS")
	wantEqual(t, "the read-only file", h.read("locked/file"), "locked")
}

func TestChromiumRunsWithItsOwnSandbox(t *testing.T) {
	h := newHost(t)
	h.need("chromium")
	h.serveHTTP(lab.FarIP, 80, hello)
	h.DNS.Set("web.example.com", lab.FarIP)
	needTUN(t)
	args := []string{
		"--allow-private", "web.example.com", "--", "chromium", "--headless", "--disable-gpu", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--dump-dom", "http://web.example.com/",
	}
	if os.Getuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to start as root otherwise
	}
	wantContains(t, h.run(args...).ok().stdout, greeting)
}

func TestCommandInheritsOnlyItsStreamsAndAShortEnvironment(t *testing.T) {
	h := newHost(t)
	h.env = append(h.env, "HTTPS_PROXY=http://"+canary, "SSH_AUTH_SOCK=/"+canary, "LD_LIBRARY_PATH=/"+canary, "WANTED=yes")
	h.exec("sh", "-c", `exec 3<~/.netrc 7<~ ; sandboxd run -- sh -c 'ls /proc/$$/fd'`).prints("0\n1\n2")
	env := h.run("--env", "WANTED", "--env", "GIVEN=a=b, c", "--name", "named", "--", "env").ok().stdout
	wantContains(t, env, "WANTED=yes\n", "GIVEN=a=b, c\n", "LANG=C.UTF-8\n", "SANDBOXD_AGENT=named\n")
	wantLacks(t, env, canary, "SANDBOXD_HOME")

	h.sh(`for task in /proc/1/task/*; do
		for f in environ mem maps root/ fd/0 fd/4; do (exec 9<$task/$f && head -c1 <&9) 2>/dev/null && echo $task/$f; done
	done; head -c0 /proc/self/environ`).prints("")
}

func TestArgumentsArriveAsGiven(t *testing.T) {
	h := newHost(t)
	long := strings.Repeat("x", 100_000)
	r := h.run("printf", "%s|", "--allow", "", "a b", "\xff\n", long, long, long, long).ok()
	wantEqual(t, "arguments", r.stdout, "--allow||a b|\xff\n|"+strings.Repeat(long+"|", 4))
}

func TestExitStatusIsTheCommandsOrAShells(t *testing.T) {
	h := newHost(t)
	h.sh("exit 42").exits(42)
	h.sh("kill -TERM $$").exits(143)
	wantContains(t, h.run("--", "no-such-program").exits(127).stderr, "no-such-program", "not found")
	h.run("--", h.write("plain.txt", "exit 7")).exits(126)
	h.run("--", "/usr").exits(126)
	h.exec("chmod", "+x", "plain.txt").ok()
	h.run("--", "./plain.txt").exits(7)
	h.run().exits(2)
	h.run("--no-such-flag", "--", "true").exits(2)
}

func TestSignalsReachTheCommand(t *testing.T) {
	h := newHost(t)
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1} {
		p := h.start(h.runCommand("--", "sh", "-c", fmt.Sprintf("trap 'exit 9' %d; echo ready; while :; do sleep 0.02; done", sig)))
		p.expect("ready")
		p.signal(sig)
		p.wait().exits(9)
	}
}

func TestNohupHolds(t *testing.T) {
	h := newHost(t)
	p := h.start(h.command("nohup", "sandboxd", "run", "--", "sh", "-c", "trap 'exit 9' TERM; echo ready; while :; do sleep 0.02; done"))
	p.expect("ready")
	p.signal(syscall.SIGHUP)
	p.signal(syscall.SIGTERM)
	p.wait().exits(9)
}

func TestInitReapsOrphansAndShrugsOffSignals(t *testing.T) {
	newHost(t).sh(`for s in HUP INT QUIT TERM KILL STOP USR1 PIPE; do kill -$s 1; done
		orphan=$(sh -c 'true & echo $!'); while test -e /proc/$orphan; do sleep 0.01; done; echo reaped`).prints("reaped")
}

func TestNothingOutlivesTheSupervisor(t *testing.T) {
	for i, end := range []func(*process){
		func(p *process) { p.signal(syscall.SIGKILL) },
		func(p *process) { p.stdin.Close() },
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			h := newHost(t)
			marker := fmt.Sprintf("99%d.%d", i, os.Getuid())
			count := func() (n int) {
				paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
				for _, path := range paths {
					if line, _ := os.ReadFile(path); string(line) == "sleep\x00"+marker+"\x00" {
						n++
					}
				}
				return n
			}
			p := h.start(h.runCommand("--", "sh", "-c", "setsid sleep "+marker+" & sleep "+marker+" & read end"))
			eventually(t, "both processes", func() bool { return count() == 2 })
			end(p)
			eventually(t, "no process", func() bool { return count() == 0 })
		})
	}
}

func TestNothingRunsWithoutItsProtections(t *testing.T) {
	for _, limit := range []string{"max_user_namespaces", "max_net_namespaces", "max_pid_namespaces"} {
		t.Run(limit, func(t *testing.T) {
			h := newHost(t)
			h.limitNamespaces(limit, 0)
			wantContains(t, h.sh("touch ran").exits(125).stderr, "user."+limit+" is 0")
			wantContains(t, h.sandboxd("doctor").exits(1).stdout, "user."+limit)
			h.exec("ls", "ran").fails()
		})
	}
	t.Run("covered /proc", func(t *testing.T) {
		h := newHost(t)
		h.mountTmpfs("/proc/irq", "4k") // as Docker does; the kernel then refuses a new /proc
		wantContains(t, h.sh("touch ran").exits(125).stderr, "/proc", "systempaths")
		h.exec("ls", "ran").fails()
	})
	t.Run("AppArmor", func(t *testing.T) {
		h := newHost(t)
		// The setting is a mock. Covering part of /proc makes the refusal real.
		h.mountTmpfs("/proc/sys/kernel", "4k")
		h.write("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n")
		stderr := h.sh("touch ran").exits(125).stderr
		wantContains(t, stderr, "AppArmor", `profile sandboxd "`+binDir+`/sandboxd"`, "userns,")
		wantLacks(t, stderr, "sysctl")
		h.exec("ls", "ran").fails()
	})
}

func TestDoctorTriesAWholeSandbox(t *testing.T) {
	h := newHost(t)
	needTUN(t)
	out := h.sandboxd("doctor").ok().stdout
	wantContains(t, out, "namespaces", "shortcut", "rewrite", "proxy-env")
	for line := range strings.Lines(out) { // caps need a delegated cgroup, which many machines lack
		if !strings.Contains(line, "only for --memory, --cpus and --pids") && (strings.HasPrefix(line, "fail") || strings.HasPrefix(line, "warn")) {
			t.Errorf("doctor says %q", line)
		}
	}
	wantEqual(t, "records left in the user's log", len(h.log()), 0)

	h.removeTUN()
	wantLacks(t, out, "/dev/net/tun")
	wantContains(t, h.sandboxd("doctor").ok().stdout, "warn", "/dev/net/tun")
}

package integration

import (
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"

	"sandboxd/integration/lab"
)

// useOpenSSH appends sandboxd's block to a strict configuration that lacks its last newline.
func (m *machine) useOpenSSH(program string) {
	m.t.Helper()
	m.need("ssh", "scp", "sftp")
	m.addUser()
	m.write(m.home+"/.ssh/config", "Host *\n  StrictHostKeyChecking yes\nHost work\n  Port 2200"+m.exec(program, "ssh-config").ok().stdout)
}

func TestStockClientsWorkThroughSSHConfig(t *testing.T) {
	laptop, gpu := newPair(t, "ssh,files")
	laptop.need("rsync", "git")
	const odd = `it's 100% "odd" $x #`
	laptop.script(`mkdir "$HOME/"` + `'` + strings.ReplaceAll(odd, "'", `'\''`) + `'; cp "$(command -v sandboxd)" "$HOME"/it*`)
	laptop.useOpenSSH(laptop.home + "/" + odd + "/sandboxd")
	laptop.env = append(laptop.env, "SANDBOXD_HOME=")
	defer func() { laptop.env = laptop.env[:len(laptop.env)-1] }()

	got := laptop.exec("ssh", "anyone@GPU.sandboxd", "echo $((6 * 7))", "|", "cat; exit 3").exits(3)
	wantEqual(t, "its output", got.stdout+got.stderr, "42\n")
	laptop.exec("ssh", "-tt", "gpu.sandboxd", "test -t 0").ok()
	laptop.script("rm " + laptop.state + "/state/ssh_known_hosts; ssh gpu.sandboxd true")
	wantLacks(t, laptop.script("ls ~/.ssh"), "known_hosts")
	wantContains(t, laptop.script("ssh -G work"), "port 2200")
	wantLacks(t, laptop.script("ssh -G work"), "proxycommand", laptop.state)
	wantContains(t, laptop.script("ssh -v gpu.sandboxd true 2>&1"), "cipher: aes128-gcm@openssh.com")

	gpu.write("short", strings.Repeat("longer", 1000))
	laptop.script("echo short > short; chmod 640 short; scp -p short gpu.sandboxd:")
	wantEqual(t, "after scp", gpu.script("cat short; stat -c %a short"), "short\n640")
	laptop.script("mkdir -p data/hollow; head -c 5000000 /dev/urandom > 'data/a b'; rsync -a data/ gpu.sandboxd:data/")
	laptop.script(`scp -r gpu.sandboxd:data back; diff -r data back; echo 'get "data/a b" got' | sftp -b - gpu.sandboxd; cmp got 'data/a b'`)
	laptop.exec("scp", "gpu.sandboxd:../notes.txt", ".").fails()

	gpu.script("git init -q --bare -b main repo.git")
	laptop.script(`git clone -q gpu.sandboxd:repo.git one; cd one; git -c user.name=a -c user.email=a@example.com commit -qm first --allow-empty
		git push -q origin HEAD:main; cd ..; git clone -q gpu.sandboxd:repo.git two`)
	wantEqual(t, "the clone", laptop.script("git -C two log --format=%s"), "first")
	wantContains(t, gpu.sandboxd("log").ok().stdout, "ssh: rsync", "ssh: git-upload-pack", "files: sftp", `write "`)

	gpu.sandboxd("serve", "off", "ssh").ok()
	laptop.exec("scp", "short", "gpu.sandboxd:again").ok()
	wantContains(t, laptop.exec("ssh", "gpu.sandboxd", "true").exits(125).stderr, "sandboxd serve on ssh")
	gpu.sandboxd("serve", "off", "files").ok()
	wantContains(t, laptop.exec("ssh", "gpu.sandboxd", "true").exits(255).stderr, "sandboxd serve on ssh")
	gpu.sandboxd("serve", "on", "ssh").ok()
	wantContains(t, laptop.exec("scp", "short", "gpu.sandboxd:never").fails().stderr, "sandboxd serve on files")
}

func TestStockSSHForwardsToTheShellsOwnLoopbackOnly(t *testing.T) {
	laptop, gpu := newPair(t, "ssh")
	laptop.need("curl", "python3")
	laptop.useOpenSSH("sandboxd")
	gpu.write("page", "inside")
	hosts, fars := gpu.serveHTTP("127.0.0.1", 8001, hello), gpu.serveHTTP(lab.FarIP, 8001, hello)
	p := laptop.start(laptop.command("ssh", "-L", "9000:localhost:8000", "-L", "9001:localhost:8001", "-L", "9002:"+lab.FarIP+":8001",
		"gpu.sandboxd", "python3 -um http.server -b 127.0.0.1 8000"))
	p.expect("Serving HTTP")
	laptop.exec("curl", "-fsS", "http://127.0.0.1:9000/page").prints("inside")
	laptop.exec("curl", "-fsS", "http://127.0.0.1:9001/").fails()
	laptop.exec("curl", "-fsS", "http://127.0.0.1:9002/").fails()
	p.expect("only the shell's own localhost")
	wantContains(t, laptop.exec("ssh", "-W", "localhost:8001", "gpu.sandboxd").exits(255).stderr, "has no shell")
	laptop.exec("ssh", "-o", "ExitOnForwardFailure=yes", "-R", "9003:localhost:22", "gpu.sandboxd", "true").exits(255)
	hosts.wantAccepts(0)
	fars.wantAccepts(0)

	gpu.stopDaemon(syscall.SIGKILL)
	eventually(t, "ssh to end", p.ended)
	p.wait().exits(255)
}

func TestAnInterruptedStockUploadLeavesTheTargetWhole(t *testing.T) {
	laptop, gpu := newPair(t, "files")
	laptop.useOpenSSH("sandboxd")
	gpu.write("target", "old")
	laptop.script("head -c 3000000 /dev/urandom > new")
	p := laptop.start(laptop.command("scp", "-l", "800", "new", "gpu.sandboxd:target"))
	eventually(t, "the upload to begin", func() bool {
		return gpu.script("find /proc/[0-9]*/fd -lname '"+gpu.project+"/*' 2>/dev/null || :") != ""
	})
	laptop.fleet.stopHub(syscall.SIGKILL)
	eventually(t, "scp to end", p.ended)
	p.wait().fails()
	gpu.awaitRecord("its end", func(r record) bool { return r.Route == "files" && r.Error != "" })
	wantEqual(t, "the root", gpu.script("ls -A; cat target"), "target\nold")
}

func TestStockSSHWorksInASandboxThatHasTheGrant(t *testing.T) {
	laptop, gpu := newPair(t, "ssh,files")
	laptop.need("ssh", "scp")
	const script = "mkdir -p ~/.ssh; sandboxd ssh-config > ~/.ssh/config; echo sent > file; scp file gpu.sandboxd: && ssh gpu.sandboxd cat file"
	wantContains(t, laptop.sh(script).fails().stderr, "--grant ssh:gpu")
	wantEqual(t, "the root", gpu.script("ls"), "")
	laptop.sh(script, "--grant", "ssh:gpu").prints("sent")
}

func TestTheSSHServerRefusesWhatItDoesNotServe(t *testing.T) {
	laptop, _ := newPair(t, "ssh")
	garbled := laptop.start(laptop.command("sandboxd", "ssh-proxy", "gpu"))
	send(t, garbled.stdin, "SSH-2.0-x\r\n"+strings.Repeat("\xff", 64))
	eventually(t, "the server to hang up", garbled.ended)

	ours, theirs := net.Pipe()
	defer ours.Close()
	cmd := laptop.command("sandboxd", "ssh-proxy", "gpu")
	cmd.Stdin, cmd.Stdout = theirs, theirs
	laptop.start(cmd)
	conn, channels, requests, err := ssh.NewClientConn(ours, "", &ssh.ClientConfig{HostKeyCallback: ssh.InsecureIgnoreHostKey()})
	check(t, err)
	client := ssh.NewClient(conn, channels, requests)
	defer client.Close()
	if _, _, err := client.OpenChannel("x11", nil); err == nil {
		t.Error("an x11 channel was opened")
	}
	first, err := client.NewSession()
	check(t, err)
	if first.Setenv("LD_PRELOAD", "x") == nil || first.RequestSubsystem("netconf") == nil {
		t.Error("a variable or a subsystem was accepted")
	}
	for range 127 {
		_, err := client.NewSession()
		check(t, err)
	}
	if _, err := client.NewSession(); err == nil || !strings.Contains(err.Error(), "128 channels") {
		t.Errorf("one channel too many: %v", err)
	}
	output, err := first.StdoutPipe()
	check(t, err)
	check(t, first.Start("echo served"))
	text, err := io.ReadAll(output)
	check(t, err)
	wantEqual(t, "the first session's output", string(text), "served\n")
}

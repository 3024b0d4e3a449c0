package integration

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"sandboxd/integration/lab"
)

// daemon runs a real server on the host, and waits until it listens there.
func (h *host) daemon(cmd *exec.Cmd, address string) {
	h.t.Helper()
	cmd.Args[0] = cmd.Path // sshd insists
	p := h.start(cmd)
	h.t.Cleanup(func() {
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // ends its children too; it may have ended
		p.wait()
	})
	eventually(h.t, cmd.Path+" to listen", func() bool {
		if p.ended() {
			h.t.Fatal(p.result())
		}
		conn, err := h.Host.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// front passes connections from the far machine to a real server, so that they are counted.
func (h *host) front(port int, address string) *mock {
	h.t.Helper()
	return h.serve(lab.FarIP, port, func(c *mockConn) {
		server, err := h.Host.Dial("tcp", address)
		if err != nil {
			h.t.Error(err)
			return
		}
		pipe(c, server)
	})
}

func pipe(a, b net.Conn) {
	var copying sync.WaitGroup
	for from, to := range map[net.Conn]net.Conn{a: b, b: a} {
		copying.Go(func() {
			_, _ = io.Copy(to, from) // the client judges the outcome
			to.Close()
		})
	}
	copying.Wait()
}

func TestGitClonesOverSSH(t *testing.T) {
	eachWay(t, tunWays, func(_ *testing.T, h *host) {
		h.need("git", "ssh", "ssh-keygen", "sshd")
		user := h.addUser()
		h.write(h.root+"/repo/note", greeting)
		h.exec("sh", "-ec", `
			ssh-keygen -q -t ed25519 -N '' -f key
			ssh-keygen -q -t ed25519 -N '' -f $0/host_key
			echo "* $(cat $0/host_key.pub)" >known_hosts
			mkdir /run/sshd
			cd $0/repo; git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm note`, h.root).ok()
		h.daemon(h.command("sshd", "-D", "-e", "-f", h.write(h.root+"/sshd_config",
			"ListenAddress 127.0.0.1:2222\nStrictModes no\nPidFile none\nKexAlgorithms curve25519-sha256\n"+
				"HostKey "+h.root+"/host_key\nAuthorizedKeysFile "+h.abs("key.pub")+"\n")), "127.0.0.1:2222")

		tryClient(h, h.front(22, "127.0.0.1:2222"), 22, `
			export GIT_SSH_COMMAND="ssh -i $PWD/key -o UserKnownHostsFile=$PWD/known_hosts -o BatchMode=yes"
			git clone -q ssh://`+user+`@$1`+h.root+`/repo $1
			cat $1/note`, greeting)
	})
}

func TestPsqlQueriesPostgreSQL(t *testing.T) {
	eachWay(t, tunWays, func(t *testing.T, h *host) {
		initdb := "initdb"
		if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
			initdb = debian[0]
		}
		h.need("psql", initdb)
		data := h.root + "/postgres"
		check(t, os.Mkdir(data, 0o700))
		var owner *syscall.Credential
		if os.Getuid() == 0 { // which PostgreSQL refuses
			owner = &syscall.Credential{Uid: lab.OrdinaryUID, Gid: lab.OrdinaryUID}
			check(t, os.Chown(data, lab.OrdinaryUID, lab.OrdinaryUID))
			h.write("/etc/passwd", h.read("/etc/passwd")+fmt.Sprintf("db:*:%d:%[1]d::/:/bin/sh\n", lab.OrdinaryUID))
		}
		h.addUser()
		create := h.command(initdb, "-D", data, "-U", "app", "-A", "trust", "--no-sync", "--no-locale")
		server := h.command(filepath.Join(filepath.Dir(create.Path), "postgres"), "-D", data, "-k", "", "-h", "127.0.0.1")
		create.SysProcAttr.Credential, server.SysProcAttr.Credential = owner, owner
		h.start(create).wait().ok()
		h.daemon(server, "127.0.0.1:5432")
		eventually(t, "PostgreSQL", func() bool {
			return h.exec("psql", "-h", "127.0.0.1", "-U", "app", "postgres", "-c", "").status == 0
		})

		tryClient(h, h.front(5432, "127.0.0.1:5432"), 5432, `psql -h $1 -U app postgres -Atc 'select 6 * 7'`, "42")
	})
}

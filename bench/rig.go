package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"sandboxd/integration/lab"
)

const (
	// The server has a name in the host's /etc/hosts, and one in DNS alone.
	hostsName  = "server.test"
	dnsName    = "dns-only.test"
	serverPort = "7000"

	homeDir  = lab.Scratch + "/home"
	workDir  = lab.Scratch + "/work" // where every command starts
	peersDir = lab.Scratch + "/peers"

	sandboxdPath = lab.Scratch + "/sandboxd"
	loadPath     = workDir + "/load" // every contender shows its working folder
)

// A rig is the lab with the load server one veth away, and the contenders.
type rig struct {
	options
	*lab.Network
	resolver   *lab.DNS
	server     *process
	contenders []contender
}

func newRig(o options) (_ *rig, err error) {
	r := &rig{options: o}
	if err := lab.CheckTUN(); err != nil {
		return nil, fmt.Errorf("%w: run as root, or as a user who may open it", err)
	}
	if err := furnish(o); err != nil {
		return nil, err
	}
	if r.Network, err = lab.NewNetwork(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	// A resolver on the host's loopback would be out of some contenders' reach.
	if r.resolver, err = lab.ServeDNS(r.Far, lab.FarIP); err != nil {
		return nil, err
	}
	r.resolver.Set(dnsName, lab.FarIP)
	if err := errors.Join(r.Host.Do(configure), r.Far.Do(configure)); err != nil {
		return nil, err
	}
	if r.server, err = startProcess(r.Far, command(loadPath, "serve", ":"+serverPort)); err != nil {
		return nil, err
	}
	if _, err := r.server.line(stallLimit); err != nil {
		return nil, fmt.Errorf("starting the server: %w", err)
	}
	r.contenders, err = r.findContenders([]string{hostsName + ":" + serverPort, dnsName + ":" + serverPort})
	return r, err
}

// furnish puts the programs where the lab's user can run them.
func furnish(o options) error {
	err := errors.Join(
		os.Mkdir(homeDir, 0o700), os.Mkdir(workDir, 0o755), os.Mkdir(peersDir, 0o755),
		copyProgram(o.sandboxd, sandboxdPath), copyProgram(os.Getenv(loadVariable), loadPath),
	)
	if bindErr := unix.Mount(o.peers, peersDir, "", unix.MS_BIND|unix.MS_REC, ""); !errors.Is(bindErr, fs.ErrNotExist) {
		err = errors.Join(err, os.NewSyscallError("mount "+o.peers, bindErr))
	}
	path := peersDir + "/conda/bin:" + peersDir + "/node_modules/.bin:" + os.Getenv("PATH")
	return errors.Join(err, os.Setenv("PATH", path))
}

func copyProgram(from, to string) error {
	program, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, program, 0o755)
}

// configure runs on each machine.
func configure() error {
	passwd := fmt.Sprintf("root:x:0:0::/root:/bin/sh\nbench:x:%d:%d::%s:/bin/sh\n", os.Getuid(), os.Getgid(), homeDir)
	return errors.Join(
		os.WriteFile("/etc/passwd", []byte(passwd), 0o644),
		os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost\n"+lab.FarIP+" "+hostsName+"\n"), 0o644),
		os.WriteFile("/etc/resolv.conf", []byte("nameserver "+lab.FarIP+"\n"), 0o644),
		// One contender's closed connections must not be in the next one's way.
		os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte("0"), 0o644),
	)
}

func (r *rig) close() {
	if r.server != nil {
		r.server.kill()
	}
	if r.resolver != nil {
		r.resolver.Close()
	}
	r.Close()
}

// command prepares a command for a machine of the lab, free of our proxy variables.
func command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = workDir
	cmd.Env = []string{"HOME=" + homeDir, "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &unix.SysProcAttr{Setpgid: true}
	return cmd
}

// describe prints what the figures depend on.
func (r *rig) describe(w io.Writer) {
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	model := runtime.GOARCH
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpus); match != nil {
		model = string(match[1])
	}
	fmt.Fprintf(w, "%d cores of %s, Linux %s. Medians; rounds: %d, of %s each.\n\n",
		runtime.NumCPU(), model, strings.TrimSpace(string(kernel)), r.rounds, r.duration)
	for _, c := range r.contenders {
		if about := cmp.Or(c.missing, c.version); about != "" {
			fmt.Fprintf(w, "- %s: %s\n", c.name, about)
		}
	}
}

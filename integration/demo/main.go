// Command demo shows an allowed and a denied connection, their log, and a virtual
// host on another machine, on private networks that have no route out. Its argument is the sandboxd binary.
package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"

	"sandboxd/integration/lab"
)

const (
	binary  = lab.Scratch + "/bin/sandboxd"
	home    = lab.Scratch + "/home"
	project = home + "/project"
)

func main() {
	status, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		status = 1
	}
	os.Exit(status)
}

func run() (int, error) {
	if lab.Inside() {
		return 0, show(os.Args[1])
	}
	if len(os.Args) != 2 {
		return 0, errors.New("give the path of the sandboxd binary, as 'make demo' does")
	}
	if _, err := exec.LookPath("curl"); err != nil {
		return 0, errors.New("the demo's client is curl; install it")
	}
	return lab.Reexec(lab.Options{Args: os.Args[1:], Ordinary: true})
}

func show(built string) error {
	program, err := os.ReadFile(built)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(project, 0o755), os.Mkdir(lab.Scratch+"/bin", 0o755), os.WriteFile(binary, program, 0o755)); err != nil {
		return err
	}
	network, err := lab.NewNetwork()
	if err != nil {
		return err
	}
	defer network.Close()
	api, err := serve(network, "api.example.com", lab.FarIP)
	if err != nil {
		return err
	}
	tracker, err := serve(network, "tracker.example.com", lab.OtherFarIP)
	if err != nil {
		return err
	}

	fmt.Println("Two web servers run on a private network, so the rule is --allow-private;")
	fmt.Println("for a host on the internet it would be --allow.")
	host := &computer{network.Host, "host"}
	const sandboxed = "run --allow-private api.example.com -- curl -fsS "
	if err := host.steps(sandboxed + "http://api.example.com/"); err != nil {
		return fmt.Errorf("the allowed connection: %w", err)
	}
	if host.steps(sandboxed+"http://tracker.example.com/") == nil {
		return errors.New("the connection that should be denied succeeded")
	}
	if err := host.steps("log"); err != nil {
		return err
	}
	fmt.Printf("\nRequests that arrived: api.example.com %d, tracker.example.com %d\n", api.Load(), tracker.Load())
	return showWorkspace()
}

// serve runs a web server until the program ends, and counts its requests.
func serve(network *lab.Network, name, ip string) (*atomic.Int64, error) {
	listener, err := network.Far.Listen("tcp", ip+":80")
	if err != nil {
		return nil, err
	}
	network.DNS.Set(name, ip)
	requests := new(atomic.Int64)
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:errcheck // a dead server fails the next step
		requests.Add(1)
		fmt.Fprintln(w, "hello from", name)
	}))
	return requests, nil
}

// computer is a machine with a sandboxd of its own.
type computer struct {
	*lab.Machine
	name string
}

func (c *computer) command(args string) *exec.Cmd {
	cmd := exec.Command(binary, strings.Fields(args)...)
	cmd.Dir, cmd.Env = project, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "SANDBOXD_HOME=" + home + "/" + c.name}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func (c *computer) announce(args string) *exec.Cmd {
	fmt.Printf("\n%s$ sandboxd %s\n", c.name, args)
	return c.command(args)
}

func (c *computer) steps(all ...string) error {
	for _, args := range all {
		if err := c.Run(c.announce(args)); err != nil {
			return err
		}
	}
	return nil
}

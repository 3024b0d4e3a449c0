package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/proxy"

	"sandboxd/internal/audit"
	"sandboxd/internal/dirs"
	"sandboxd/internal/sandbox"
	"sandboxd/policy"
)

// ProbeCommand is the hidden subcommand that must call Probe.
const ProbeCommand = "doctor-probe"

const (
	// Only localhost is sure to lead to the local server, but inside it means
	// the sandbox itself. So the trial's gate resolves these two to loopback.
	allowedName = "allowed.doctor.test"
	deniedName  = "denied.doctor.test"
	greeting    = "hello"
	patience    = 10 * time.Second
)

// trial runs a whole sandbox, in throwaway folders, against a server on loopback.
func trial(ctx context.Context, capture policy.Capture, path policy.DataPath) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	scratch, err := os.MkdirTemp("", "sandboxd-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	port, stop, err := greet()
	if err != nil {
		return err
	}
	defer stop()
	flags, err := policy.FromFlags(scratch,
		policy.Flag{Name: "--allow-private", Value: allowedName + ":" + port},
		policy.Flag{Name: "--network", Value: string(capture)},
		policy.Flag{Name: "--data-path", Value: string(path)})
	if err != nil {
		return err
	}
	d := dirs.Dirs{Home: scratch + "/home", Config: scratch + "/config", State: scratch + "/state"}
	s, err := sandbox.Start(ctx, sandbox.Config{
		Dirs: d, WorkDir: "/", Policy: policy.Merge(flags),
		Lookup: func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		},
	})
	if err != nil {
		return err
	}
	if err := errors.Join(runProbe(ctx, s, port), s.Close()); err != nil {
		return err
	}
	totals, err := audit.Summary(ctx, audit.NewReader(d.Log(), audit.Filter{}))
	if err == nil && len(totals) != 2 {
		return fmt.Errorf("the log holds %d hosts of 2", len(totals))
	}
	return err
}

func greet() (port string, stop func(), err error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, greeting) // the probe judges the outcome
			conn.Close()
		}
	})
	_, port, err = net.SplitHostPort(listener.Addr().String())
	return port, func() { listener.Close(); serving.Wait() }, err
}

func runProbe(ctx context.Context, s *sandbox.Sandbox, port string) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	c := s.Command([]string{sandbox.Program, ProbeCommand, port})
	c.Stdio[2] = w
	process, err := s.Box.Run(c)
	w.Close()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, s.Box.Close)()
	said, _ := io.ReadAll(r)
	if status := process.Wait(); status != 0 {
		return fmt.Errorf("the trial ended with status %d: %s", status, strings.TrimSpace(string(said)))
	}
	return nil
}

// Probe is the trial's command. It connects as any program would.
func Probe(port string) error {
	var dialer proxy.Dialer = proxy.Direct
	if setting := os.Getenv("ALL_PROXY"); setting != "" {
		address, err := url.Parse(setting)
		if err == nil {
			dialer, err = proxy.FromURL(address, proxy.Direct)
		}
		if err != nil {
			return err
		}
	}
	conn, err := dialer.Dial("tcp", net.JoinHostPort(allowedName, port))
	if err != nil {
		return err
	}
	defer conn.Close()
	if got, err := io.ReadAll(conn); err != nil || string(got) != greeting {
		return errors.Join(fmt.Errorf("the server's greeting arrived as %q", got), err)
	}
	if conn, err := dialer.Dial("tcp", net.JoinHostPort(deniedName, port)); err == nil {
		conn.Close()
		return errors.New("a connection that no rule allows went through")
	}
	return nil
}

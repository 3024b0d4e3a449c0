package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"sandboxd/internal/dirs"
	"sandboxd/internal/hint"
	"sandboxd/internal/written"
	"sandboxd/policy"
)

const callPorts call[PortChange, []Port] = "ports"

// Port is a granted port.
type Port struct {
	Kind     string `json:"kind"`    // "publish" or "host-port"
	Address  string `json:"address"` // on the host: "localhost" or an address
	HostPort uint16 `json:"host_port"`
	Port     uint16 `json:"port"`
	Flag     string `json:"flag"`
}

// PortChange opens or closes ports. The zero PortChange changes nothing.
type PortChange struct {
	Delete bool               `json:"delete"`
	Grants []policy.PortGrant `json:"grants"`
}

// Ports makes a change, which lasts until the sandbox ends, and returns every port.
func (c Client) Ports(ctx context.Context, change PortChange) ([]Port, error) {
	return callPorts.do(ctx, c, change)
}

func (s *Supervisor) ports(ctx context.Context, change PortChange) (list []Port, err error) {
	if change.Delete {
		if err = s.sandbox.Ports.Delete(change.Grants...); err == nil {
			err = s.withdrawPorts(ctx, change.Grants)
		}
	} else if err = s.checkPorts(ctx, change.Grants); err == nil {
		err = s.sandbox.Ports.Add(ctx, change.Grants...)
	}
	list = []Port{}
	for _, g := range s.sandbox.Ports.List() {
		p := Port{Kind: "host-port", Address: "localhost", HostPort: g.HostPort, Port: g.Port, Flag: g.Flag()}
		if g.Publish {
			p.Kind = "publish"
		}
		if g.Addr.IsValid() {
			p.Address = g.Addr.String()
		}
		list = append(list, p)
	}
	return list, err
}

// Nearest returns the only live supervisor that was started in or above a real
// folder, or else the only one of all.
func Nearest(d dirs.Dirs, folder string) (Entry, error) {
	live, err := Live(d)
	if err != nil {
		return Entry{}, err
	}
	var near []Entry
	var names []string
	for _, e := range live {
		if names = append(names, e.Name); written.Within(folder, e.Dir) {
			near = append(near, e)
		}
	}
	switch {
	case len(near) == 1:
		return near[0], nil
	case len(live) == 1:
		return live[0], nil
	case len(live) == 0:
		return Entry{}, hint.Wrap(errors.New("no sandbox is running"), "start one with 'sandboxd run'")
	}
	return Entry{}, hint.Wrap(fmt.Errorf("%d sandboxes are running", len(live)), "pick one with --agent: %s", strings.Join(names, ", "))
}

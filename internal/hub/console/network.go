package console

import (
	"net"
	"strconv"

	"sandboxd/internal/hubapi"
)

type serviceRow struct {
	hubapi.Service
	On hubapi.Machine
}

type hostRow struct {
	Host    string
	Service serviceRow
}

func (c *Console) networkPage(r *request) error {
	snapshot, err := c.snapshot(r)
	if err != nil {
		return err
	}
	machines := make(map[string]hubapi.Machine, len(snapshot.Machines))
	for _, m := range snapshot.Machines {
		machines[m.ID] = m
	}
	var data struct {
		Services []serviceRow
		Hosts    []hostRow
	}
	for _, s := range snapshot.Services {
		data.Services = append(data.Services, serviceRow{s, machines[s.Machine]})
	}
	for _, v := range snapshot.VirtualHosts {
		s, _ := snapshot.Service(v.Service) // a virtual host goes with its service
		data.Hosts = append(data.Hosts, hostRow{v.Host, serviceRow{s, machines[s.Machine]}})
	}
	return r.show("network", "Network", data)
}

// Address is where the service's own machine reaches it.
func (s serviceRow) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(int(s.Port))) }

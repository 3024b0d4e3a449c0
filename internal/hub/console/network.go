package console

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"sandboxd/internal/hubapi"
	"sandboxd/internal/uplink"
)

const probePatience = 10 * time.Second

type serviceRow struct {
	hubapi.Service
	On    hubapi.Machine
	Probe *probe // if one was asked for
}

type probe struct {
	uplink.Probe
	Failure string
}

type hostRow struct {
	Host    string
	Service serviceRow
}

// networkPage, as a form, also probes the service that is named, or all.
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
		data.Services = append(data.Services, serviceRow{Service: s, On: machines[s.Machine]})
	}
	if r.Method == http.MethodPost {
		probeServices(r, data.Services, r.typed("service"))
	}
	for _, v := range snapshot.VirtualHosts {
		s, _ := snapshot.Service(v.Service) // a virtual host goes with its service
		data.Hosts = append(data.Hosts, hostRow{v.Host, serviceRow{Service: s, On: machines[s.Machine]}})
	}
	return r.show("network", "Network", data)
}

func probeServices(r *request, services []serviceRow, only string) {
	askAll(r.Context(), len(services), probePatience, func(ctx context.Context, i int) {
		if s := &services[i]; only == s.Name || only == "" {
			result, err := r.reach(s.Machine).Probe(ctx, s.Name)
			if s.Probe = (&probe{Probe: result}); err != nil {
				s.Probe.Failure = explanation(fromMachine(s.On, err))
			}
		}
	})
}

// Address is where the service's own machine reaches it.
func (s serviceRow) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(int(s.Port))) }

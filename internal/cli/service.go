package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
	"sandboxd/internal/uplink"
)

func newService(out *output) *cobra.Command {
	list := scoped(&cobra.Command{
		Use: "list", Short: "List the workspace's services", Example: "  sandboxd service list", Args: cobra.NoArgs,
	}, func(ctx context.Context, s scope, _ []string) error {
		services, err := inScope(ctx, s, localapi.ServiceList.Do, localapi.Nothing{})
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "MACHINE", "STATUS", "SERVER", "PROTOCOL", "VIRTUAL HOSTS", "ONLY FOR"}}
		for _, s := range services {
			rows = append(rows, []string{s.Name, s.MachineName, presence(s.Online), serverOf(s.Service), s.Protocol,
				strings.Join(s.VirtualHosts, ","), limitsOf(s.Service)})
		}
		return result(out, services, func() { out.table(rows) })
	})
	probe := scoped(&cobra.Command{
		Use: "probe SERVICE", Short: "Test a service from its own machine", Example: "  sandboxd service probe api", Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, s scope, args []string) error {
		p, err := inScope(ctx, s, localapi.ServiceProbe.Do, localapi.Named{Name: args[0]})
		if err != nil {
			return err
		}
		did := "accepted a connection"
		if p.Status != 0 {
			did = fmt.Sprint("answered HTTP ", p.Status)
		}
		return result(out, p, func() { out.printf("%s on %s %s in %.1f ms", p.Service, p.Machine, did, p.Milliseconds) })
	})
	remove := scoped(&cobra.Command{
		Use: "delete SERVICE", Short: "Delete a service and its virtual hosts; its server keeps running", Example: "  sandboxd service delete api",
		Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, s scope, args []string) error {
		deleted, err := inScope(ctx, s, localapi.ServiceDelete.Do, localapi.Named{Name: args[0]})
		if err != nil {
			return err
		}
		return result(out, deleted, func() { out.printf("deleted the service %s and its virtual hosts", deleted.Name) })
	})
	return group("service", "Offer servers to the workspace", newServiceRegister(out), list, probe, remove)
}

func newServiceRegister(out *output) *cobra.Command {
	var r localapi.Registration
	cmd := scoped(&cobra.Command{
		Use: "register NAME --port PORT", Short: "Offer a server of this machine, or change how one is offered",
		Example: "  sandboxd service register api --port 8080 --protocol http", Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, s scope, args []string) error {
		r.Name = args[0]
		service, err := inScope(ctx, s, localapi.ServiceRegister.Do, r)
		if err != nil {
			return err
		}
		return result(out, service, func() {
			out.printf("registered %s at %s, for %s", service.Name, serverOf(service), cmp.Or(limitsOf(service), "every machine of the workspace"))
		})
	})
	flags := cmd.Flags()
	flags.Func("port", "the server's `port`", func(text string) (err error) {
		r.Port, err = parsePort(text)
		return err
	})
	flags.StringVar(&r.Host, "host", "", "the server's name or `address`, as this machine reaches it (default 127.0.0.1)")
	flags.StringVar(&r.Protocol, "protocol", "", "what a probe speaks: `tcp|http` (default tcp)")
	flags.StringVar(&r.Agent, "agent", "", "the `agent` in whose sandbox the server runs")
	flags.Func("allow-machine", "admit only callers on these `machines`", listInto(&r.Machines))
	flags.Func("allow-agent", "admit only agents with these `names`", listInto(&r.Agents))
	_ = cmd.MarkFlagRequired("port") // it exists
	return cmd
}

// listInto keeps empty items, so that an unset variable is an error and not "no limit".
func listInto(list *[]string) func(string) error {
	return func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			*list = append(*list, strings.TrimSpace(item))
		}
		return nil
	}
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a port, which is a number up to 65535", text)
	}
	return uint16(port), nil
}

func serverOf(s uplink.Service) string {
	address := net.JoinHostPort(s.Host, strconv.Itoa(int(s.Port)))
	if s.Agent != "" {
		address += " in " + s.Agent
	}
	return address
}

func limitsOf(s uplink.Service) string {
	var limits, machines []string
	for _, m := range s.Machines {
		machines = append(machines, m.Name)
	}
	if len(s.Agents) > 0 {
		limits = append(limits, "agents called "+strings.Join(s.Agents, ","))
	}
	if len(machines) > 0 {
		limits = append(limits, strings.Join(machines, ","))
	}
	return strings.Join(limits, " on ")
}

func newVirtualHost(out *output) *cobra.Command {
	add := scoped(&cobra.Command{
		Use: "add HOST SERVICE", Short: "Give a service a host name", Example: "  sandboxd virtual-host add api.internal api", Args: cobra.ExactArgs(2),
	}, func(ctx context.Context, s scope, args []string) error {
		v, err := inScope(ctx, s, localapi.VirtualHostAdd.Do, hubapi.VirtualHost{Host: args[0], Service: args[1]})
		if err != nil {
			return err
		}
		flag := "--allow-virtual"
		if strings.HasSuffix(v.Host, ".internal") {
			flag = "--allow"
		}
		return result(out, v, func() { out.printf("%s leads to %s; a sandbox reaches it with %s %s", v.Host, v.Service, flag, v.Host) })
	})
	list := scoped(&cobra.Command{
		Use: "list", Short: "List the workspace's virtual hosts", Example: "  sandboxd virtual-host list", Args: cobra.NoArgs,
	}, func(ctx context.Context, s scope, _ []string) error {
		hosts, err := inScope(ctx, s, localapi.VirtualHostList.Do, localapi.Nothing{})
		if err != nil {
			return err
		}
		rows := [][]string{{"HOST", "SERVICE", "MACHINE", "STATUS"}}
		for _, v := range hosts {
			rows = append(rows, []string{v.Host, v.Service, v.Machine, presence(v.Online)})
		}
		return result(out, hosts, func() { out.table(rows) })
	})
	remove := scoped(&cobra.Command{
		Use: "delete HOST", Short: "Delete a virtual host", Example: "  sandboxd virtual-host delete api.internal", Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, s scope, args []string) error {
		v, err := inScope(ctx, s, localapi.VirtualHostDelete.Do, localapi.Named{Name: args[0]})
		if err != nil {
			return err
		}
		return result(out, v, func() { out.printf("deleted the virtual host %s", v.Host) })
	})
	return group("virtual-host", "Name the workspace's services", add, list, remove)
}

func newIdentity(out *output) *cobra.Command {
	return group("identity", "Prove to a service who is calling", scoped(&cobra.Command{
		Use: "token SERVICE", Short: "Print a token that names the caller to one service, for 60 seconds",
		Example: "  sandboxd identity token api", Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, s scope, args []string) error {
		t, err := inScope(ctx, s, localapi.IdentityToken.Do, localapi.Named{Name: args[0]})
		if err != nil {
			return err
		}
		return result(out, t, func() { out.printf("%s", t.Token) })
	}))
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sandboxd/internal/dirs"
	"sandboxd/internal/forward"
	"sandboxd/internal/handoff"
	"sandboxd/internal/hint"
	"sandboxd/internal/hubapi"
	"sandboxd/internal/localapi"
)

func newProxyURL(out *output) *cobra.Command {
	return ownerOnly(scoped(&cobra.Command{
		Use: "proxy-url", Short: "Print the secret URL of a SOCKS5 proxy that leads to every virtual host",
		Example: `  ALL_PROXY="$(sandboxd proxy-url)" curl http://api.internal/`, Args: cobra.NoArgs,
	}, func(ctx context.Context, s scope, _ []string) error {
		proxy, err := inScope(ctx, s, localapi.ProxyURL.Do, localapi.Nothing{})
		if err != nil {
			return err
		}
		return result(out, proxy, func() { out.printf("%s", proxy.URL) })
	}))
}

func newForward(out *output) *cobra.Command {
	return ownerOnly(scoped(&cobra.Command{
		Use: "forward LOCALPORT HOST[:PORT]", Short: "Let your own programs reach a virtual host at a port of 127.0.0.1, until interrupted",
		Example: "  sandboxd forward 3000 api.internal", Args: cobra.ExactArgs(2),
	}, func(ctx context.Context, s scope, args []string) error {
		port, err := parsePort(args[0])
		if err != nil {
			return usage(err)
		}
		to, err := forwardTarget(ctx, s, args[1])
		if err != nil {
			return err
		}
		d, err := dirs.Find()
		if err != nil {
			return err
		}
		listener, err := forward.Listen(ctx, port)
		if err != nil {
			return err
		}
		defer listener.Close()
		started := struct {
			Address string `json:"address"`
			Host    string `json:"host"`
		}{listener.Addr().String(), to.Host}
		if err := result(out, started, func() { out.printf("%s leads to %s", started.Address, started.Host) }); err != nil {
			return err
		}
		return cmp.Or(forward.Serve(ctx, listener, d, to, func(err error) { out.notice("%v", err) }), ctx.Err())
	}))
}

// forwardTarget reads HOST[:PORT] or a URL, and checks that it is a virtual host.
func forwardTarget(ctx context.Context, s scope, text string) (to handoff.Request, err error) {
	if _, rest, ok := strings.Cut(text, "://"); ok {
		text = strings.TrimSuffix(rest, "/")
	}
	host, port, hasPort := strings.Cut(text, ":")
	to = handoff.Request{Workspace: s.workspace, Port: 80}
	if hasPort {
		to.Port, err = parsePort(port)
	}
	if err == nil {
		to.Host, err = hubapi.CanonicalHost(host)
	}
	if err != nil {
		return to, usage(err)
	}
	hosts, err := inScope(ctx, s, localapi.VirtualHostList.Do, localapi.Nothing{})
	if err == nil && !slices.ContainsFunc(hosts, func(v localapi.VirtualHost) bool { return v.Host == to.Host }) {
		err = hint.Wrap(fmt.Errorf("there is no virtual host %s", to.Host), "see 'sandboxd virtual-host list'")
	}
	return to, err
}

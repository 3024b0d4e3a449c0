package daemon

import (
	"context"
	"net"
	"os"

	"sandboxd/internal/daemon/process"
	"sandboxd/internal/localapi"
	"sandboxd/internal/remote"
	"sandboxd/internal/serving"
	"sandboxd/internal/sshd"
)

// remotePart carries shells, transfers and requests about agents between machines.
func (d *daemon) remotePart() (part, error) {
	host := remote.New(d.Dirs, d.machine)
	d.host, d.visitorsJournal = host, localapi.OpenJournal(process.JournalPath(d.Dirs)+"-visitors", d.log)
	host.HandleAPI(serving.Agents, append(d.agents.visitorRoutes(), d.agents.inboxRoutes()...), d.visitorsJournal)
	host.Handle(serving.Files, remote.ServeFiles)
	host.Handle(serving.SSH, (&sshd.Server{Environ: os.Environ(), Log: d.log}).Serve)
	return part{name: "remote", run: host.Run, routes: []localapi.Route{
		remote.Stream.Route(func(ctx context.Context, c localapi.Caller, call remote.Call) (net.Conn, error) {
			conn, err := host.Open(ctx, c, call)
			return conn, workspaceError(err)
		}).ForAgents(),
		remote.IsSelf.Route(d.isSelf).ForAgents(),
		remote.Survey.Route(host.Survey).ForAgents(),
		remote.Configure.Route(func(ctx context.Context, _ localapi.Caller, c remote.Change) (remote.Served, error) {
			served, err := host.Configure(ctx, c)
			return served, workspaceError(err)
		}),
	}}, nil
}

package daemon

import (
	"context"

	"sandboxd/internal/agent"
	"sandboxd/internal/localapi"
)

// archivePart serves the archive to the owner alone: an agent that could
// archive its children would escape the limit on how many are kept.
func (d *daemon) archivePart() (part, error) {
	a := d.agents
	return part{routes: []localapi.Route{
		localapi.CloneAgent.Route(a.clone).ForAgents(), localapi.AgentOutput.Route(a.output).ForAgents(),
		localapi.ArchiveAgent.Route(a.archive), localapi.ListArchived.Route(a.listArchived), localapi.GetArchived.Route(a.getArchived),
		localapi.ReadArchived.Route(a.readArchived), localapi.DeleteArchived.Route(a.deleteArchived),
	}}, nil
}

func (a *agents) clone(ctx context.Context, c localapi.Caller, r localapi.Clone) (localapi.Created, error) {
	e, _, err := a.pin(ctx, c, r.Target, agent.See)
	if err != nil {
		return localapi.Created{}, err
	}
	request, notices, err := e.CloneRequest(a.Dirs, c, r)
	if err != nil {
		return localapi.Created{}, err
	}
	created, err := a.Create(ctx, c, request)
	created.Notices = append(notices, created.Notices...)
	return created, err
}

func (a *agents) output(ctx context.Context, c localapi.Caller, r localapi.After) (localapi.Output, error) {
	e, err := a.find(c, r.Target, agent.See)
	if err != nil {
		return localapi.Output{}, err
	}
	return e.Output(ctx, r.Cursor, r.Wait)
}

func (a *agents) archive(ctx context.Context, c localapi.Caller, r localapi.Target) (localapi.Archived, error) {
	e, again, err := a.pin(ctx, c, r.Target, agent.Manage)
	if err == nil {
		a.tellParent(e.Record)
		if err = e.Archive(ctx, a.Dirs); err == nil {
			a.note("archived", c, e)
		}
	} else if again && localapi.CodeOf(err) == localapi.NotFound { // the last attempt moved it
		err = nil
	}
	if err != nil {
		return localapi.Archived{}, err
	}
	return a.getArchived(ctx, c, localapi.Target{Target: e.ID})
}

func (a *agents) listArchived(_ context.Context, c localapi.Caller, _ localapi.Nothing) ([]localapi.Agent, error) {
	all, err := agent.AllArchived(a.Dirs)
	list := make([]localapi.Agent, len(all))
	for i, e := range all {
		list[i] = e.Stored().Public(c)
	}
	return list, err
}

func (a *agents) getArchived(_ context.Context, _ localapi.Caller, r localapi.Target) (localapi.Archived, error) {
	e, err := agent.FindArchived(a.Dirs, r.Target)
	if err != nil {
		return localapi.Archived{}, err
	}
	return e.Archived(), nil
}

func (a *agents) readArchived(ctx context.Context, _ localapi.Caller, r localapi.Read) (localapi.Screen, error) {
	return readScreen(ctx, r, func() (agent.Entry, error) { return agent.FindArchived(a.Dirs, r.Target) })
}

func (a *agents) deleteArchived(ctx context.Context, c localapi.Caller, r localapi.Target) (localapi.Agent, error) {
	id, again, err := localapi.Remember(ctx, func() (string, error) {
		e, err := agent.FindArchived(a.Dirs, r.Target)
		return e.ID, err
	})
	if err != nil {
		return localapi.Agent{}, err
	}
	e, err := agent.FindArchived(a.Dirs, id)
	if again && localapi.CodeOf(err) == localapi.NotFound {
		return localapi.Agent{ID: id, Name: r.Target, Status: string(agent.StatusExited)}, nil
	} else if err == nil {
		err = e.Delete()
	}
	if err != nil {
		return localapi.Agent{}, err
	}
	a.note("deleted from the archive", c, e)
	return e.Stored().Public(c), nil
}

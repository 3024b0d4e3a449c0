package daemon

import (
	"context"
	"io"
	"os"

	"sandboxd/internal/agent"
	"sandboxd/internal/localapi"
	"sandboxd/internal/term"
)

// visitorRoutes are the requests about agents that other machines and the
// console may make. Exec is not among them: a shell is for ssh to serve.
func (a *agents) visitorRoutes() []localapi.Route {
	return []localapi.Route{
		localapi.CreateAgent.Route(a.Create), localapi.ListAgents.Route(a.List), localapi.GetAgent.Route(a.Get),
		localapi.RenameAgent.Route(a.Rename), localapi.StopAgent.Route(ending(a.Stop)), localapi.DeleteAgent.Route(ending(a.Delete)),
		localapi.ReadAgent.Route(a.Read), localapi.SendKeys.Route(a.SendKeys), localapi.PromptAgent.Route(a.Prompt),
		localapi.WaitAgent.Route(a.Wait), localapi.AttachAgent.Route(a.Attach), localapi.WatchAgent.Route(a.watch),
	}
}

func ending[In any](end func(context.Context, localapi.Caller, In) (localapi.Agent, error),
) func(context.Context, localapi.Caller, In) (localapi.Agent, error) {
	return func(ctx context.Context, c localapi.Caller, in In) (localapi.Agent, error) {
		v := *c.Visitor
		v.Ending = true
		return end(ctx, localapi.Caller{Visitor: &v}, in)
	}
}

func (a *agents) watch(ctx context.Context, c localapi.Caller, r localapi.Target) (io.ReadWriteCloser, error) {
	e, err := a.find(c, r.Target, agent.See)
	if err != nil {
		return nil, err
	}
	return e.AttachReadOnly(ctx)
}

// launchFor starts a visitor's agent in the workspace root.
func (a *agents) launchFor(ctx context.Context, v *localapi.Visitor, record agent.Record, r localapi.Create) (e agent.Entry, notices []string, err error) {
	v.About(record.Name + " (" + record.ID + ")")
	switch {
	case v.ReadOnly:
		return e, nil, localapi.Errorf(localapi.Denied, "a viewer may not create agents").WithHint("ask an admin for another role")
	case r.Source != nil || len(r.Env) > 0:
		return e, nil, localapi.Errorf(localapi.Denied, "a caller from elsewhere may give neither a source nor its variables").WithHint(`use "flags"`)
	}
	config := agent.Config{ID: record.ID, Name: r.Name, Command: r.Command, Environ: os.Environ(), Origin: agent.OriginOf(v, len(r.Flags)+len(r.Policies) > 0)}
	if config.Source, config.StartIn, err = v.Place(record.ID, r); err != nil {
		return e, nil, err
	}
	record.Origin = config.Origin
	release, err := a.reserve(record)
	if err != nil {
		return e, nil, err
	}
	defer release()
	return agent.Launch(ctx, config, term.Size{Cols: r.Cols, Rows: r.Rows})
}

// checkVisitor gives another machine's agent the room of one family, and that machine as a whole, or the console, the room of four.
func checkVisitor(known []agent.Record, o *agent.Origin) error {
	if o == nil {
		return nil
	}
	var machine, caller struct{ running, kept int }
	for _, r := range known {
		if r.Origin == nil || r.Origin.Machine != o.Machine {
			continue
		}
		running := 0
		if r.End == nil {
			running = 1
		}
		machine.running, machine.kept = machine.running+running, machine.kept+1
		if o.Agent != "" && r.Origin.Agent == o.Agent {
			caller.running, caller.kept = caller.running+running, caller.kept+1
		}
	}
	const families = 4
	switch {
	case machine.running >= families*maxRunning || caller.running >= maxRunning:
		return localapi.Errorf(localapi.OverLimit, "%s has as many running agents there as it may: %d for a machine, and %d for an agent",
			o.Title, families*maxRunning, maxRunning).WithHint("stop one first")
	case machine.kept >= families*maxDescendants || caller.kept >= maxDescendants:
		return localapi.Errorf(localapi.OverLimit, "%s has as many agents there as it may: %d for a machine, and %d for an agent",
			o.Title, families*maxDescendants, maxDescendants).WithHint("delete those that have ended")
	}
	return nil
}

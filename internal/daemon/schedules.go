package daemon

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"sandboxd/internal/agent"
	"sandboxd/internal/localapi"
	"sandboxd/internal/schedule"
)

// schedules serves the requests about schedules.
type schedules struct {
	*daemon
	all *schedule.Scheduler
}

// schedulesPart does not fail for a folder that cannot be read, which would cost the owner every agent command.
func (d *daemon) schedulesPart() (part, error) {
	all, err := schedule.Open(filepath.Join(d.Dirs.State, "schedules"), scheduled{d.agents}, d.log)
	if err != nil {
		d.log.Error("cannot read the schedules", "error", err)
	}
	s := schedules{d, all}
	list := func(context.Context, localapi.Caller, localapi.Nothing) ([]localapi.Schedule, error) {
		return all.List(), err
	}
	return part{
		name: "schedules",
		routes: []localapi.Route{
			localapi.CreateSchedule.Route(s.create), localapi.ListSchedules.Route(list), localapi.RunSchedule.Route(s.run),
			localapi.PauseSchedule.Route(s.pause), localapi.ResumeSchedule.Route(s.resume), localapi.DeleteSchedule.Route(s.delete),
		},
		run: func(ctx context.Context) error {
			all.Serve(ctx)
			return nil
		},
	}, nil
}

func (s schedules) create(ctx context.Context, c localapi.Caller, r localapi.NewSchedule) (made localapi.Schedule, err error) {
	if err := checkCreate(c, localapi.Create{Command: r.Command, Dir: r.Dir}); err != nil {
		return made, err
	}
	notices, err := schedule.Check(s.Dirs, r)
	if err != nil {
		return made, localapi.Coded(localapi.Invalid, err)
	}
	made, err = s.all.Create(localapi.Operation(ctx), r.Job)
	made.Notices = notices
	return made, err
}

func (s schedules) run(ctx context.Context, _ localapi.Caller, r localapi.Target) (localapi.Schedule, error) {
	return s.all.Run(ctx, r.Target, localapi.Operation(ctx)[:12])
}

func (s schedules) pause(_ context.Context, _ localapi.Caller, r localapi.Target) (localapi.Schedule, error) {
	return s.all.Pause(r.Target, true)
}

func (s schedules) resume(_ context.Context, _ localapi.Caller, r localapi.Target) (localapi.Schedule, error) {
	return s.all.Pause(r.Target, false)
}

func (s schedules) delete(ctx context.Context, _ localapi.Caller, r localapi.Target) (localapi.Schedule, error) {
	id, _, err := localapi.Remember(ctx, func() (string, error) { return s.all.ID(r.Target) })
	if err != nil {
		return localapi.Schedule{}, err
	}
	return s.all.Delete(r.Target, id)
}

// scheduled implements schedule.Agents.
type scheduled struct{ agents *agents }

func (s scheduled) Start(ctx context.Context, job localapi.Job, id, name string) error {
	a := s.agents
	source, err := schedule.Source(a.Dirs, job)
	if err != nil {
		return err
	}
	request := localapi.Create{Name: name, Command: job.Command, Dir: job.Dir, Env: os.Environ(), Umask: job.Umask, Source: &source}
	e, notices, err := a.launch(ctx, localapi.Caller{Owner: true}, id, request)
	if err != nil {
		return launchError(err)
	}
	if err := e.KeepRecipe(request); err != nil {
		notices = append(notices, "it cannot be cloned: "+err.Error())
	}
	a.statuses.watch(e)
	a.statuses.changed.Ring()
	a.log.Info("created", "agent", name, "id", id, "by", "schedule "+job.Name, "notices", notices)
	return nil
}

func (s scheduled) Find(id string) (a localapi.Agent, running, found bool) {
	e, err := agent.Get(s.agents.Dirs, id)
	if err != nil {
		if e, found = agent.GetArchived(s.agents.Dirs, id); !found {
			return a, false, false
		}
	}
	return e.Stored().Public(localapi.Caller{Owner: true}), e.End == nil, true
}

func (scheduled) Starting(id string) bool { return agent.Supervised(id) }

func (s scheduled) Remove(id, name string) error {
	e, err := agent.Get(s.agents.Dirs, id)
	if errors.Is(err, fs.ErrNotExist) || err == nil && e.Name != name {
		return nil
	} else if err != nil {
		return err
	}
	defer s.agents.statuses.changed.Ring()
	return e.Delete()
}

package remote

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"sandboxd/internal/agent"
	"sandboxd/internal/hint"
	"sandboxd/internal/localapi"
	"sandboxd/internal/serving"
	"sandboxd/internal/uplink"
)

// Survey asks the other machines for their agents, all at once. Without a workspace it asks in each.
const Survey localapi.Call[localapi.In[Skipping], []Surveyed] = "machine/survey"

const (
	surveyPatience = 2 * time.Second // for each machine
	surveyWidth    = 256             // machines that are asked at once
)

// Skipping spares the logs of machines that have refused, when a survey is repeated.
type Skipping struct {
	Refused []Surveyed `json:"refused,omitempty"` // these are given as NotServed, unasked
}

// Surveyed is another machine and its agents.
type Surveyed struct {
	Machine   string           `json:"machine"`
	Workspace string           `json:"workspace"`
	Agents    []localapi.Agent `json:"agents"`
	State     State            `json:"state"`
	Error     string           `json:"error,omitempty"`
	Hint      string           `json:"hint,omitempty"`
}

// State says whether a machine gave its agents.
type State string

// The states.
const (
	Answered  State = "answered"
	Offline   State = "offline"
	NotServed State = "not-served"
	Silent    State = "silent" // it failed, or took too long
)

// Survey answers the request of that name. An agent hears only of the machines that its grants name.
func (h *Host) Survey(ctx context.Context, c localapi.Caller, in localapi.In[Skipping]) ([]Surveyed, error) {
	var self agent.Entry
	if !c.Owner {
		var err error
		if self, err = agent.Get(h.dirs, c.Agent); err != nil {
			return nil, err
		}
		own, err := self.Client().Member(ctx)
		if err != nil {
			return []Surveyed{}, nil // it is in no workspace
		}
		in.Workspace = own.Workspace
	}
	names := []string{in.Workspace}
	if in.Workspace == "" {
		names = nil
		for _, w := range h.machine.Workspaces() {
			names = append(names, w.Name)
		}
	}
	var found []*Surveyed
	var asking sync.WaitGroup
	defer asking.Wait()
	room := semaphore.NewWeighted(surveyWidth)
	for _, name := range names {
		settling, cancel := context.WithTimeout(ctx, surveyPatience)
		w, err := h.machine.Workspace(settling, name)
		if cancel(); err != nil && in.Workspace == "" {
			continue // 'workspace list' says what is wrong with it
		} else if err != nil {
			return nil, err
		}
		for _, m := range w.Machines() {
			call := Call{Machine: m.ID, Workspace: w.Name, Kind: serving.Agents, Purpose: "discover"}
			if m.Self || !c.Owner && !granted(self.Record, call, w, uplink.Peer{ID: m.ID}) {
				continue
			}
			s := &Surveyed{Machine: m.Name, Workspace: w.Name, Agents: []localapi.Agent{}, State: Offline}
			refused := slices.ContainsFunc(in.Args.Refused, func(r Surveyed) bool { return r.Machine == m.Name && r.Workspace == w.Name })
			if found = append(found, s); m.Online && refused {
				s.State = NotServed
			} else if m.Online && room.Acquire(ctx, 1) == nil {
				asking.Go(func() {
					defer room.Release(1)
					h.ask(ctx, c, call, s)
				})
			}
		}
	}
	asking.Wait()
	all := make([]Surveyed, len(found))
	for i, s := range found {
		all[i] = *s
	}
	return all, ctx.Err()
}

func (h *Host) ask(ctx context.Context, c localapi.Caller, call Call, s *Surveyed) {
	ctx, cancel := context.WithTimeoutCause(ctx, surveyPatience, errors.New("it did not answer within "+surveyPatience.String()))
	defer cancel()
	client := localapi.Client{Dial: func(ctx context.Context) (net.Conn, error) { return h.Open(ctx, c, call) }}
	agents, err := localapi.ListAgents.Do(ctx, client, localapi.Nothing{})
	if err == nil {
		s.State, s.Agents = Answered, Located(s.Machine, agents...)
		return
	}
	if s.State, s.Error, s.Hint = Silent, err.Error(), hint.Of(err); errors.Is(err, fs.ErrPermission) {
		s.State = NotServed
	}
}

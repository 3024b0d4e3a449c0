package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"sandboxd/internal/dirs"
	"sandboxd/internal/gate"
	"sandboxd/internal/hint"
	"sandboxd/policy"
)

const (
	// streamQuestions sends all that waits: once or, to a follower, at each change.
	streamQuestions stream[questionsRequest, []gate.Question] = "questions"
	// callAnswer says whether the question was still open.
	callAnswer call[answerRequest, bool] = "answer"

	// rescanInterval is how soon a follower finds a new sandbox.
	rescanInterval = 250 * time.Millisecond
)

type questionsRequest struct {
	Follow bool `json:"follow"`
}

type answerRequest struct {
	ID      string `json:"id"`
	Approve bool   `json:"approve"`
}

// WatchQuestions calls show with all that waits for the owner, now and at each
// change, until ctx ends or show fails. Outside ask mode it returns at once.
func (s *Supervisor) WatchQuestions(ctx context.Context, show func([]gate.Question) error) error {
	for s.mode == policy.ModeAsk {
		list, changed := s.sandbox.Gate.Questions()
		if err := show(list); err != nil {
			return err
		}
		if err := await(ctx, changed); err != nil {
			return err
		}
	}
	return nil
}

func (s *Supervisor) questions(ctx context.Context, r questionsRequest, send func([]gate.Question) error) error {
	if r.Follow {
		return s.WatchQuestions(ctx, send)
	}
	list, _ := s.sandbox.Gate.Questions()
	return send(list)
}

func (s *Supervisor) answer(_ context.Context, r answerRequest) (bool, error) {
	return s.sandbox.Gate.Answer(r.ID, r.Approve), nil
}

// Question is one that waits in some sandbox.
type Question struct {
	gate.Question
	Agent   string `json:"agent"`
	AgentID string `json:"agent_id"`
	Project string `json:"project"`
	entry   Entry
}

func (e Entry) question(q gate.Question) Question { return Question{q, e.Name, e.ID, e.Project, e} }

// Questions returns what waits in every sandbox, the most urgent first, and an
// error for each sandbox that could not be asked.
func Questions(ctx context.Context, d dirs.Dirs) (all []Question, unreached []error, err error) {
	live, err := Live(d)
	all = []Question{}
	var mu sync.Mutex
	together(live, func(_ int, e Entry) {
		list, err := call[questionsRequest, []gate.Question](streamQuestions).do(ctx, e.Client(), questionsRequest{})
		mu.Lock()
		defer mu.Unlock()
		for _, q := range list {
			all = append(all, e.question(q))
		}
		if err != nil && !errors.Is(err, ErrEnded) {
			unreached = append(unreached, fmt.Errorf("%s: %w", e.Name, err))
		}
	})
	slices.SortFunc(all, func(a, b Question) int { return a.Expires.Compare(b.Expires) })
	return all, unreached, err
}

// FollowQuestions calls show, from one goroutine at a time, when a question is
// found waiting and when it no longer is, until ctx ends.
func FollowQuestions(ctx context.Context, d dirs.Dirs, show func(q Question, waiting bool)) error {
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex // guards known and show
	known := map[string]bool{}
	follow := func(e Entry) {
		err := e.FollowQuestions(ctx, func(q Question, waiting bool) {
			mu.Lock()
			defer mu.Unlock()
			show(q, waiting)
		})
		if err != nil {
			mu.Lock()
			defer mu.Unlock()
			delete(known, filepath.Base(e.folder)) // so it is tried again
		}
	}
	for {
		mu.Lock()
		fresh, err := newcomers(d, known)
		mu.Unlock()
		if err != nil {
			return err
		}
		for _, e := range fresh {
			followers.Go(func() { follow(e) })
		}
		if err := await(ctx, time.After(rescanInterval)); err != nil {
			return err
		}
	}
}

// FollowQuestions is the function of that name for one sandbox. Outside ask mode it returns at once.
func (e Entry) FollowQuestions(ctx context.Context, show func(Question, bool)) error {
	var shown []gate.Question
	update := func(now []gate.Question) error {
		for _, q := range gate.Except(shown, now) {
			show(e.question(q), false)
		}
		for _, q := range gate.Except(now, shown) {
			show(e.question(q), true)
		}
		shown = now
		return nil
	}
	err := streamQuestions.do(ctx, e.Client(), questionsRequest{Follow: true}, update)
	if ctx.Err() == nil {
		_ = update(nil)
	}
	return err
}

// Span is how long an answer holds.
type Span string

// The spans.
const (
	Once    Span = "once"   // for the connections that are waiting
	ThisRun Span = "run"    // until the sandbox ends
	Always  Span = "always" // for the sandbox's project
)

// Answered is what an answer did.
type Answered struct {
	Question
	Approved bool    `json:"approved"`
	Span     Span    `json:"span"`
	Reached  []Reach `json:"sandboxes,omitempty"`
}

// Answer approves or rejects the question with this id, in whichever sandbox it waits.
func Answer(ctx context.Context, d dirs.Dirs, id string, approve bool, span Span) (Answered, error) {
	all, unreached, err := Questions(ctx, d)
	if err != nil {
		return Answered{}, err
	}
	gone := hint.Wrap(errors.Join(append([]error{fmt.Errorf("no question %.80q is waiting", id)}, unreached...)...),
		"it may have been answered or have timed out; 'sandboxd approve --list' shows what waits, and 'sandboxd log --denied' what was denied")
	i := slices.IndexFunc(all, func(q Question) bool { return strings.EqualFold(q.ID, strings.TrimSpace(id)) })
	if i < 0 {
		return Answered{}, gone
	}
	a := Answered{Question: all[i], Approved: approve, Span: span}
	if span != Once {
		scope := Scope{Dirs: d, Project: a.Project}
		if span == ThisRun {
			scope.Agent = &a.entry
		}
		rules, err := a.rules()
		if err != nil {
			return a, err
		}
		if a.Reached, err = scope.Add(ctx, rules); err != nil {
			return a, err
		}
	}
	// A rule has usually settled it by now.
	open, err := callAnswer.do(ctx, a.entry.Client(), answerRequest{a.ID, approve})
	switch {
	case span != Once:
		return a, nil
	case err == nil && !open:
		return a, gone
	}
	return a, err
}

// rules denies only the ports that were asked for, since a deny rule without a
// port would also cover those that other rules allow.
func (a Answered) rules() ([]policy.Rule, error) {
	if a.Approved {
		return policy.ParseRules(policy.Allow, a.Rule, policy.Origin{})
	}
	return policy.ParseRules(policy.Deny, strings.Join(a.Targets, ","), policy.Origin{})
}

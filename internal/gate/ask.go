package gate

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"sandboxd/internal/news"
	"sandboxd/policy"
)

const (
	maxQuestions = 32
	// maxWaiting is below what the TUN and the proxies hold, so that
	// questions leave room for the connections that rules allow.
	maxWaiting = 512
)

// Question stands for the connections to one host that wait for the owner.
type Question struct {
	ID      string    `json:"id"`
	Rule    string    `json:"rule"`    // that would allow them; it never changes
	Targets []string  `json:"targets"` // HOST:PORT of each, without repeats
	Expires time.Time `json:"expires"`
}

// Except returns the questions of some that others lacks.
func Except(some, others []Question) []Question {
	return slices.DeleteFunc(slices.Clone(some), func(q Question) bool {
		return slices.ContainsFunc(others, func(o Question) bool { return o.ID == q.ID })
	})
}

type question struct {
	Question
	targets []policy.Target // guarded by questions.mu
	expiry  *time.Timer
	closed  chan struct{} // closed once outcome is set
	outcome policy.Reason // empty if the rules have come to cover it
}

// questions outlast the clients that raised them, which often give up before
// a person can answer, and then try again.
type questions struct {
	patience time.Duration
	changed  news.Bell // the list has changed
	reviewed news.Bell // the rules have

	mu      sync.Mutex
	open    []*question
	waiting int
}

// Questions lists what waits for an answer, oldest first. The channel is
// closed when the list changes.
func (g *Gate) Questions() ([]Question, <-chan struct{}) {
	qs := &g.questions
	qs.mu.Lock()
	defer qs.mu.Unlock()
	list := make([]Question, len(qs.open))
	for i, q := range qs.open {
		list[i] = q.Question
		for _, t := range q.targets {
			list[i].Targets = append(list[i].Targets, t.String())
		}
	}
	return list, qs.changed.Next()
}

// Answer decides the connections that wait on a question, and no later ones.
// It reports whether the question was still open.
func (g *Gate) Answer(id string, approve bool) bool {
	outcome := ReasonRejected
	if approve {
		outcome = policy.ReasonApproved
	}
	return g.questions.close(outcome, func(q *question) bool { return q.ID == id })
}

// ask waits until the owner approves an uncovered target or the rules come to
// cover it. Anything else is an error.
func (g *Gate) ask(ctx context.Context, d policy.Decision) (approved bool, err error) {
	refuse := func(reason policy.Reason, format string, args ...any) (bool, error) {
		r := record(d)
		r.Reason, r.Detail = string(reason), r.Detail+", and "+fmt.Sprintf(format, args...)
		return false, g.deny(r)
	}
	q := g.questions.join(d.Target)
	if q == nil {
		return refuse(ReasonQuestionLimit, "too much is waiting to ask the owner (at most %d questions and %d connections)", maxQuestions, maxWaiting)
	}
	defer g.questions.leave()
	for {
		reviewed := g.questions.reviewed.Next()
		if rules := g.policy.Load(); !rules.Decide(d.Target).Uncovered {
			g.questions.review(rules) // the change may have come just before the question
			return false, nil
		}
		select {
		case <-reviewed:
			continue
		case <-ctx.Done():
			return refuse(ReasonUnanswered, "the owner had not answered when the client gave up")
		case <-g.life.Done():
			return refuse(ReasonUnanswered, "the owner had not answered when the sandbox ended")
		case <-q.closed:
		}
		switch q.outcome {
		case ReasonRejected:
			return refuse(q.outcome, "the owner rejected it")
		case ReasonUnanswered:
			return refuse(q.outcome, "the owner did not answer within %v", g.questions.patience)
		}
		return q.outcome == policy.ReasonApproved, nil
	}
}

// join returns the question for a target, or nil if there is no room. Ports 80
// and 443 of a name share one, as they share a rule. No other port joins it,
// so that a question cannot grow after the owner has read it.
func (qs *questions) join(target policy.Target) *question {
	rule := target.Rule(policy.Allow)
	if target.Name() != "" && (target.Port() == 80 || target.Port() == 443) {
		rule.Ports = policy.Ports{}
	}
	text := rule.String()
	qs.mu.Lock()
	defer qs.mu.Unlock()
	i := slices.IndexFunc(qs.open, func(q *question) bool { return q.Rule == text })
	if qs.waiting >= maxWaiting || i < 0 && len(qs.open) >= maxQuestions {
		return nil
	}
	if i < 0 {
		q := &question{closed: make(chan struct{})}
		q.ID, q.Rule, q.Expires = strings.ToLower(rand.Text()[:6]), text, time.Now().Add(qs.patience)
		q.expiry = time.AfterFunc(qs.patience, func() {
			qs.close(ReasonUnanswered, func(other *question) bool { return other == q })
		})
		i, qs.open = len(qs.open), append(qs.open, q)
	}
	q := qs.open[i]
	if qs.waiting++; !slices.Contains(q.targets, target) {
		q.targets = append(q.targets, target)
		qs.changed.Ring()
	}
	return q
}

func (qs *questions) leave() {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.waiting--
}

// review withdraws the questions that the rules answer.
func (qs *questions) review(rules *policy.Policy) {
	qs.close("", func(q *question) bool {
		return !slices.ContainsFunc(q.targets, func(t policy.Target) bool { return rules.Decide(t).Uncovered })
	})
	qs.reviewed.Ring()
}

// close ends the questions that match, and reports whether any did.
func (qs *questions) close(outcome policy.Reason, match func(*question) bool) (found bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.open = slices.DeleteFunc(qs.open, func(q *question) bool {
		if !match(q) {
			return false
		}
		found, q.outcome = true, outcome
		q.expiry.Stop()
		close(q.closed)
		qs.changed.Ring()
		return true
	})
	return found
}

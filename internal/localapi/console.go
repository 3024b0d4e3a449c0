package localapi

import "sandboxd/internal/audit"

// The requests that only the console makes.
const (
	QueryLog       Call[audit.Query, audit.Page] = "log/query"
	AnswerQuestion Change[Answer, Nothing]       = "questions/answer"
)

// Answer settles a question. From elsewhere, no answer outlasts its sandbox.
type Answer struct {
	ID      string `json:"id"`
	Approve bool   `json:"approve"`
	ForRun  bool   `json:"for_run,omitempty"` // and not only for the connections that are waiting
}

package localapi

import "sandboxd/internal/audit"

// The requests that only the console makes.
const (
	QueryLog       Call[audit.Query, audit.Page] = "log/query"
	FollowLog      Tunnel[Follow]                = "log/follow" // sends an audit.Record on each line
	AnswerQuestion Change[Answer, Nothing]       = "questions/answer"
)

// Follow asks for the records that come after a place; see audit.Index.Follow.
type Follow struct {
	Query audit.Query  `json:"query"`
	After audit.Cursor `json:"after,omitzero"`
}

// Answer settles a question. From elsewhere, no answer outlasts its sandbox.
type Answer struct {
	ID      string `json:"id"`
	Approve bool   `json:"approve"`
	ForRun  bool   `json:"for_run,omitempty"` // and not only for the connections that are waiting
}

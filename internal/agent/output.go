package agent

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"sandboxd/internal/localapi"
	"sandboxd/internal/term"
)

// streamOutput sends one stretch. It is a stream because that may take long to come.
const streamOutput stream[outputRequest, term.Stretch] = "output"

type outputRequest struct {
	From uint64 `json:"from"`
	Wait bool   `json:"wait"`
}

func (s *Supervisor) output(ctx context.Context, r outputRequest, send func(term.Stretch) error) error {
	t, err := s.terminal(ctx)
	if err != nil {
		return err
	}
	stretch, err := t.Since(ctx, r.From, r.Wait)
	if err != nil {
		return err
	}
	return send(stretch)
}

// Output returns what the agent wrote after a cursor, also once it has ended.
func (e Entry) Output(ctx context.Context, cursor string, wait bool) (localapi.Output, error) {
	from, err := e.parseCursor(cursor)
	if err != nil {
		return localapi.Output{}, err
	}
	var s term.Stretch
	answered := false
	err = streamOutput.do(ctx, e.Client(), outputRequest{from, wait}, func(got term.Stretch) error {
		s, answered = got, true
		return nil
	})
	if !answered && (err == nil || errors.Is(err, ErrEnded)) {
		s, err = e.savedOutput(ctx, from)
	} else if answered {
		err = nil
	}
	if err == nil && s.Next < from {
		err = localapi.Errorf(localapi.Invalid, "the cursor %s is past the end of the output", cursor).WithHint(cursorHint)
	}
	return localapi.Output{Text: s.Text, Cursor: e.ID + ":" + strconv.FormatUint(s.Next, 10), Gap: s.Gap, Ended: s.Ended}, err
}

func (e Entry) savedOutput(ctx context.Context, from uint64) (term.Stretch, error) {
	e, err := e.ended(ctx)
	if err != nil {
		return term.Stretch{}, err
	}
	t, err := e.savedTerminal()
	if err != nil {
		return term.Stretch{}, err
	}
	s, err := t.Since(ctx, from, false)
	if e.End.Exit == nil { // its last output went with its supervisor
		s.Gap, s.Next = true, max(s.Next, from)
	}
	return s, err
}

const cursorHint = "give the cursor that the last read printed, or 0 for all the output that is kept"

// parseCursor reads ID:NUMBER. The id keeps it from being used on a later agent of the same name.
func (e Entry) parseCursor(cursor string) (uint64, error) {
	if cursor = strings.TrimSpace(cursor); cursor == "" || cursor == "0" {
		return 0, nil
	}
	id, number, _ := strings.Cut(cursor, ":")
	from, err := strconv.ParseUint(number, 10, 64)
	if err != nil {
		return 0, localapi.Errorf(localapi.Invalid, "%.60q is not a cursor", cursor).WithHint(cursorHint)
	}
	if !strings.EqualFold(id, e.ID) {
		return 0, localapi.Errorf(localapi.Conflict, "the cursor %.60q is another agent's: %s has the id %s", cursor, e.Name, e.ID).WithHint(cursorHint)
	}
	return from, nil
}

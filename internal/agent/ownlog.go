package agent

import (
	"context"
	"errors"
	"time"

	"sandboxd/internal/audit"
)

// streamLog sends batches of the sandbox's own records.
const streamLog stream[logRequest, []audit.Entry] = "log"

type logRequest struct {
	Denied bool      `json:"denied"`
	Since  time.Time `json:"since"`
	Follow bool      `json:"follow"`
}

func (s *Supervisor) ownLog(ctx context.Context, r logRequest, send func([]audit.Entry) error) error {
	reader := s.sandbox.Log.Reader(audit.Filter{Denied: r.Denied, Since: r.Since})
	var batch []audit.Entry
	flush := func() error {
		defer func() { batch = batch[:0] }()
		return send(batch)
	}
	for {
		written := s.sandbox.Log.Written()
		// One read at a time, so that the sandbox cannot take every core with them.
		s.readingLog.Lock()
		err := reader.Read(ctx, func(e *audit.Entry) error {
			if batch = append(batch, *e); len(batch) < insideBatchSize {
				return nil
			}
			s.readingLog.Unlock() // a client that does not read holds up only itself
			defer s.readingLog.Lock()
			return flush()
		})
		s.readingLog.Unlock()
		if err == nil && len(batch) > 0 {
			err = flush()
		}
		if err != nil || !r.Follow {
			return err
		}
		if err := errors.Join(await(ctx, time.After(insideLogPause)), await(ctx, written)); err != nil {
			return err
		}
	}
}

func await[T any](ctx context.Context, event <-chan T) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// OwnLog reads, from inside a sandbox, that sandbox's records as an
// audit.Reader would. The filter's Agent is not used.
type OwnLog struct{ Filter audit.Filter }

// Read calls emit for each record.
func (l OwnLog) Read(ctx context.Context, emit func(*audit.Entry) error) error {
	return l.read(ctx, false, emit, func() error { return nil })
}

// Follow is Read that goes on until ctx ends, and calls caughtUp after each batch.
func (l OwnLog) Follow(ctx context.Context, emit func(*audit.Entry) error, caughtUp func() error) error {
	return l.read(ctx, true, emit, caughtUp)
}

func (l OwnLog) read(ctx context.Context, follow bool, emit func(*audit.Entry) error, caughtUp func() error) error {
	return streamLog.do(ctx, Own(), logRequest{l.Filter.Denied, l.Filter.Since, follow}, func(batch []audit.Entry) error {
		for i := range batch {
			if err := emit(&batch[i]); err != nil {
				return err
			}
		}
		return caughtUp()
	})
}

package agent

import (
	"context"
	"slices"
	"sync"
)

// onceOnly remembers the latest inputs by their operation ids, so that one
// whose sender died before it heard the answer is not typed twice.
type onceOnly struct {
	begin sync.Once
	turn  chan struct{} // held while an input is typed
	done  []string
}

// do drops an input whose sender leaves before its turn, so that none pile up.
func (o *onceOnly) do(ctx context.Context, id string, input func() error) error {
	const kept = 256
	o.begin.Do(func() { o.turn = make(chan struct{}, 1) })
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if slices.Contains(o.done, id) {
		return nil
	}
	err := input()
	if err == nil {
		o.done = append(o.done[max(0, len(o.done)-kept):], id)
	}
	return err
}

// Once returns an entry whose next SendKeys or Prompt is typed whole and once,
// however often it is sent with this id.
func (e Entry) Once(id string) Entry {
	e.once = id
	return e
}

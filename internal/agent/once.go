package agent

import (
	"slices"
	"sync"
)

// onceOnly remembers the latest inputs by their operation ids, so that one
// whose sender died before it heard the answer is not typed twice.
type onceOnly struct {
	mu   sync.Mutex // held while an input is typed
	done []string
}

func (o *onceOnly) do(id string, input func() error) error {
	const kept = 256
	o.mu.Lock()
	defer o.mu.Unlock()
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

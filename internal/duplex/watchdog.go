package duplex

import (
	"sync"
	"time"
)

const watchInterval = 200 * time.Millisecond

// A watchdog calls check at intervals while a connection's reader is away:
// blocked on the other side, or done after a half-close. Nothing else would
// notice a reset or a Close then. An idle connection has no timer running, and
// a busy one sets it once an interval.
type watchdog struct {
	check func()

	mu      sync.Mutex
	timer   *time.Timer
	armed   bool
	reading bool
}

func (w *watchdog) away() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reading = false
	switch {
	case w.timer == nil:
		w.timer = time.AfterFunc(watchInterval, w.fire)
	case !w.armed:
		w.timer.Reset(watchInterval)
	}
	w.armed = true
}

func (w *watchdog) back() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reading = true
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reading = true
	if w.timer != nil {
		w.timer.Stop()
	}
}

func (w *watchdog) fire() {
	w.mu.Lock()
	away := !w.reading
	if w.armed = away; away {
		w.timer.Reset(watchInterval)
	}
	w.mu.Unlock()
	if away {
		w.check()
	}
}

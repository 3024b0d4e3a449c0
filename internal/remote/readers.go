package remote

import (
	"maps"
	"sync"
	"time"

	"sandboxd/internal/hubapi"
	"sandboxd/internal/serving"
)

// readingSpan is how long one record stands for a person's reading of the log.
// A live page reads it every few seconds, and would otherwise show little but itself.
const readingSpan = 10 * time.Minute

type reader struct {
	workspace string
	person    hubapi.Person
}

// readers are those whose reading of the log is on record, and since when.
type readers struct {
	mu     sync.Mutex
	logged map[reader]time.Time
}

func (v *Visit) reader() (r reader, ok bool) {
	if v.kind != serving.Log || v.Caller.Person == nil {
		return r, false
	}
	return reader{v.workspace.Name, *v.Caller.Person}, true
}

func (all *readers) has(v *Visit) bool {
	r, ok := v.reader()
	all.mu.Lock()
	defer all.mu.Unlock()
	return ok && time.Since(all.logged[r]) < readingSpan
}

// add takes a visit that has been admitted.
func (all *readers) add(v *Visit) {
	r, ok := v.reader()
	if !ok || v.quiet {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.logged == nil {
		all.logged = map[reader]time.Time{}
	}
	maps.DeleteFunc(all.logged, func(_ reader, at time.Time) bool { return time.Since(at) >= readingSpan })
	all.logged[r] = time.Now()
}

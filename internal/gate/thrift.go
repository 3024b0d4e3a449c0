package gate

import "runtime/debug"

const (
	crowd = 2048
	// crowdedGC replaces Go's 100, which would let garbage grow as large as all
	// the connections and their stacks together.
	crowdedGC = 25
)

// thrift makes the process collect garbage sooner while a crowd of
// connections is open. With few, that would cost speed and save nothing.
type thrift struct {
	on    bool
	usual int
}

func (t *thrift) follow(open int) {
	switch {
	case !t.on && open >= crowd:
		t.on, t.usual = true, debug.SetGCPercent(crowdedGC)
	case t.on && open < crowd/2:
		t.on = false
		debug.SetGCPercent(t.usual)
	}
}

package agent

import (
	"os"
	"path/filepath"
	"testing"

	"sandboxd/internal/dirs"
)

func TestAWatcherReadsEachSupervisorOnceItHasARecord(t *testing.T) {
	d, known := dirs.Dirs{State: t.TempDir()}, map[string]bool{}
	finds := func(when string, want int) {
		t.Helper()
		if got := must(newcomers(d, known)); len(got) != want {
			t.Fatalf("%s: found %d, want %d", when, len(got), want)
		}
	}
	check(t, os.MkdirAll(filepath.Join(d.Agents(), "a1"), 0o700))
	finds("before its record", 0)
	f := must(claim(d, Record{Version: recordVersion, ID: "a1"}))
	finds("with its record", 1)
	finds("again", 0)
	f.remove()
	finds("gone", 0)
	if len(known) != 0 {
		t.Errorf("still remembers %v", known)
	}
}

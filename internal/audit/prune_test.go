package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// ended leaves the file of a sandbox that ended some time ago.
func ended(t *testing.T, dir, id string, records int, ago time.Duration) {
	scratch := t.TempDir()
	l := New(scratch, id, id)
	for range records {
		must(t, l.Write(allowed(id)))
	}
	must(t, l.Close())
	path := paths(t, scratch)[0]
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-ago)))
	must(t, os.Rename(path, filepath.Join(dir, filepath.Base(path))))
}

func TestRetentionRemovesTheOldTheSurplusAndThenTheLargest(t *testing.T) {
	for want, keep := range map[string]retention{
		"[flood old quiet]": {24 * time.Hour, maxBytes, maxFiles},
		"[flood quiet]":     {5 * time.Hour, maxBytes, maxFiles},
		"[flood]":           {maxAge, maxBytes, 1},
		"[old quiet]":       {maxAge, 2000, maxFiles},
	} {
		dir := t.TempDir()
		ended(t, dir, "old", 1, 10*time.Hour)
		ended(t, dir, "quiet", 1, 2*time.Hour)
		ended(t, dir, "flood", 100, time.Hour)
		prune(dir, keep)
		totals, err := Summary(t.Context(), NewReader(dir, Filter{}))
		must(t, err)
		var left []string
		for _, total := range totals {
			left = append(left, total.Host)
		}
		if fmt.Sprint(left) != want {
			t.Errorf("%+v left %v, want %s", keep, left, want)
		}
	}
}

func TestPruningSparesLiveSandboxesAndOtherFiles(t *testing.T) {
	dir := t.TempDir()
	notes := filepath.Join(dir, "notes.ndjson")
	must(t, os.WriteFile(notes, []byte("mine\n"), 0o600))
	l := newLog(t, dir, "a")
	l.allowed.maxSize = 1
	must(t, l.Write(allowed("rotated")))
	must(t, l.Write(allowed("current")))
	prune(dir, retention{})
	if got := hosts(readAll(t, dir, Filter{})); got != "rotated current" {
		t.Errorf("left %q", got)
	}
	must(t, l.Close())
	prune(dir, retention{})
	if left := paths(t, dir); len(left) != 1 || left[0] != notes {
		t.Errorf("left %v", left)
	}
}

func TestWritingPrunesAtMostOnceAnInterval(t *testing.T) {
	dir := t.TempDir()
	for _, want := range []string{"new", "new expired new"} {
		ended(t, dir, "expired", 1, maxAge+time.Hour)
		l := New(dir, "a", "a")
		must(t, l.Write(allowed("new")))
		must(t, l.Close())
		if got := hosts(readAll(t, dir, Filter{})); got != want {
			t.Errorf("left %q, want %q", got, want)
		}
	}
}

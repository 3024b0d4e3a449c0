package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"sandboxd/internal/hint"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLog(t testing.TB, dir, id string) *Log {
	l := New(dir, id, "name-"+id)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func allowed(host string) Record {
	return Record{Host: host, Port: 443, Verdict: Allow, Reason: "rule", Rule: "*"}
}

func denied(host string) Record {
	return Record{Host: host, Port: 443, Verdict: Deny, Reason: "no_rule", Fix: "--allow " + host}
}

// readAll also requires that no line is damaged.
func readAll(t testing.TB, dir string, filter Filter) (records []Record) {
	t.Helper()
	r := NewReader(dir, filter)
	must(t, r.Read(t.Context(), func(e *Entry) error { records = append(records, e.Record); return nil }))
	if r.Skipped() > 0 {
		t.Errorf("%d lines are damaged", r.Skipped())
	}
	return records
}

func hosts(records []Record) string {
	var names []string
	for _, r := range records {
		names = append(names, r.Host)
	}
	return strings.Join(names, " ")
}

func attempts(records []Record) (n int64) {
	for _, r := range records {
		n += r.Count
	}
	return n
}

func paths(t testing.TB, dir string) []string {
	found, err := filepath.Glob(filepath.Join(dir, "*.ndjson"))
	must(t, err)
	return found
}

func TestASandboxWithNoConnectionsLeavesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	must(t, New(dir, "a", "a").Close())
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder was made: %v", err)
	}
	if got := readAll(t, dir, Filter{}); len(got) > 0 {
		t.Errorf("read %v", got)
	}
}

func TestEveryFieldIsReadBackFromAPrivateFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	want := Record{Conn: 7, Host: "h", Port: 1, Verdict: Allow, Reason: "r", Rule: "ru", Address: "a", Route: "ro",
		Detail: `d "q" \`, Fix: "f", Error: "e", Usage: &Usage{1 << 60, 2, 3}}
	must(t, newLog(t, dir, "../x.y").Write(want))
	got := readAll(t, dir, Filter{})[0]
	want.Version, want.Time, want.Kind, want.Agent, want.AgentID = 1, got.Time, End, "name-../x.y", "../x.y"
	if !reflect.DeepEqual(got, want) || time.Since(got.Time) > time.Minute {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	for path, mode := range map[string]fs.FileMode{dir: 0o700, paths(t, dir)[0]: 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != mode {
			t.Errorf("%s: %v, %v; want mode %v", path, info.Mode(), err, mode)
		}
	}
}

func TestRepeatedDenialsAreCountedWhileRunningAndAtExit(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		l := newLog(t, dir, "a")
		check := func(lines int, count int64) {
			t.Helper()
			if got := readAll(t, dir, Filter{}); len(got) != lines || attempts(got) != count {
				t.Fatalf("%d lines for %d attempts, want %d for %d", len(got), attempts(got), lines, count)
			}
		}
		for range 1000 {
			must(t, l.Write(denied("x")))
		}
		check(1, 1)
		time.Sleep(repeatWindow + time.Second)
		check(2, 1000)
		must(t, l.Write(denied("x")))
		must(t, l.Close())
		check(3, 1001)
	})
}

func TestNoCountIsLostAmongManyDifferentDenials(t *testing.T) {
	dir := t.TempDir()
	l := newLog(t, dir, "a")
	for i := range 9 * maxRepeats {
		must(t, l.Write(denied(fmt.Sprint(i/3))))
		if len(l.repeats) > maxRepeats {
			t.Fatalf("%d denials are held", len(l.repeats))
		}
	}
	must(t, l.Close())
	if got := attempts(readAll(t, dir, Filter{})); got != 9*maxRepeats {
		t.Errorf("counted %d", got)
	}
}

func TestAFloodOfDenialsRotatesOnlyItself(t *testing.T) {
	dir := t.TempDir()
	must(t, newLog(t, dir, "quiet").Write(denied("other")))
	l := newLog(t, dir, "loud")
	l.denied.maxSize = 4096
	must(t, l.Write(allowed("kept")))
	for i := range 1000 {
		must(t, l.Write(denied(fmt.Sprint(i))))
	}
	got := hosts(readAll(t, dir, Filter{}))
	if !strings.HasPrefix(got, "other kept 9") || !strings.HasSuffix(got, " 998 999") {
		t.Errorf("left: %s", got)
	}
	if files := paths(t, dir); len(files) != filesPerStream+2 {
		t.Errorf("files: %v", files)
	}
}

func TestHundredsOfSandboxesAreMergedInTimeOrder(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for i := range 200 {
		l := newLog(t, dir, fmt.Sprint(i))
		wg.Go(func() {
			for n := range 20 {
				if err := errors.Join(l.Write(allowed("x")), l.Write(denied(fmt.Sprint(n)))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	got := readAll(t, dir, Filter{})
	if len(got) != 200*40 {
		t.Errorf("read %d records", len(got))
	}
	for i := 1; i < len(got); i++ {
		if got[i].Time.Before(got[i-1].Time) {
			t.Fatalf("record %d is out of order", i)
		}
	}
}

func TestAFailedWriteIsReportedLeavesNoTornLineAndRecovers(t *testing.T) {
	dir := t.TempDir()
	l := newLog(t, dir, "a")
	// The limit below binds every file of this process, go test's own too.
	for range 4096 {
		must(t, l.Write(allowed(strings.Repeat("x", 1000))))
	}
	must(t, l.Write(allowed("before")))
	info, err := os.Stat(paths(t, dir)[0])
	must(t, err)

	// A size limit cuts a write short just as a full disk does.
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(info.Size()) + 10, Max: limit.Max}))
	err = l.Write(allowed("lost"))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))
	if !strings.Contains(hint.Of(err), dir) {
		t.Errorf("got %v", err)
	}

	must(t, l.Write(allowed("after")))
	must(t, l.Close())
	if got := hosts(readAll(t, dir, Filter{})[4096:]); got != "before after" {
		t.Errorf("read %q", got)
	}
}

func TestARemovedFolderIsMadeAgainOnceItCanBe(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	l := newLog(t, dir, "a")
	must(t, l.Write(allowed("before")))
	l.background.Wait()
	must(t, os.RemoveAll(dir))
	must(t, os.WriteFile(dir, nil, 0o600))
	if l.Ready() == nil || l.Write(allowed("lost")) == nil {
		t.Error("a log with no folder reported success")
	}
	must(t, os.Remove(dir))
	must(t, l.Ready())
	must(t, l.Write(allowed("after")))
	if got := hosts(readAll(t, dir, Filter{})); got != "after" {
		t.Errorf("read %q", got)
	}
}

func FuzzAgentsTextStaysText(f *testing.F) {
	for _, s := range []string{"a\r\n{\"v\":1}", "\x1b[2J\x00\x7f", "\u202e\u2066\u009b\u2028", "\xff\xc3",
		strings.Repeat("\x01é", 5000), strings.Repeat(`"`, 5000)} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		dir := t.TempDir()
		l := New(dir, "a", s)
		must(t, l.Write(Record{Host: s, Reason: s, Rule: s, Address: s, Route: s, Detail: s, Fix: s, Error: s}))
		must(t, l.Close())
		line, err := os.ReadFile(paths(t, dir)[0])
		must(t, err)
		var want Record
		must(t, json.Unmarshal(line, &want))
		for _, text := range []string{string(line[:len(line)-1]), want.Agent, want.Host, want.Detail, want.Fix, want.Error} {
			if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\n\x1b\x00\x7f\u202e\u2066\u009b\u2028") {
				t.Errorf("raw text in %q", text)
			}
		}
		if got := readAll(t, dir, Filter{Denied: true}); !reflect.DeepEqual(got, []Record{want}) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	})
}

func BenchmarkConnection(b *testing.B) {
	l := newLog(b, b.TempDir(), "a")
	end := allowed("example.com")
	end.Usage = &Usage{100, 2000, 30}
	for b.Loop() {
		must(b, errors.Join(l.Ready(), l.Write(allowed("example.com")), l.Write(end)))
	}
}

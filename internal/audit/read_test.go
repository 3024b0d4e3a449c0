package audit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestFiltersSelectByVerdictAgentAndTime(t *testing.T) {
	dir := t.TempDir()
	a, b := newLog(t, dir, "a"), newLog(t, dir, "b")
	must(t, errors.Join(a.Write(allowed("1")), b.Write(denied("2"))))
	middle := time.Now()
	must(t, errors.Join(a.Write(denied("3")), b.Write(allowed("4")), a.Write(allowed("5"))))
	for want, filter := range map[string]Filter{
		"1 2 3 4 5": {},
		"2 3":       {Denied: true},
		"1 3 5":     {Agent: "a"},
		"2 4":       {Agent: "name-b"},
		"2":         {Agent: "renamed", ID: "b", Denied: true},
		"3 4 5":     {Since: middle},
		"3":         {Since: middle, Denied: true},
		"":          {Since: middle.Add(time.Hour)},
	} {
		if got := hosts(readAll(t, dir, filter)); got != want {
			t.Errorf("%+v gave %q, want %q", filter, got, want)
		}
	}
}

func TestVersionOneOpensAndBadLinesAreCounted(t *testing.T) {
	dir := t.TempDir()
	const good = `{"v":1,"time":"2026-01-31T10:00:00.5Z","kind":"decision","agent":"n","agent_id":"a",` +
		`"host":"h","port":443,"verdict":"deny","reason":"no_rule","count":1,"added_later":{"host":"x"}}`
	lines := []string{good, good[:40], strings.Replace(good, `"v":1`, `"v":2`, 1),
		strings.Repeat(" ", 2*maxLine) + good, good, good[:40]}
	must(t, os.WriteFile(filepath.Join(dir, "1769853600000000000.a.deny.ndjson"), []byte(strings.Join(lines, "\n")), 0o600))
	r := NewReader(dir, Filter{})
	var got []string
	must(t, r.Read(t.Context(), func(e *Entry) error { got = append(got, e.Host, e.Line); return nil }))
	if !slices.Equal(got, []string{"h", good, "h", good}) || r.Skipped() != 3 {
		t.Errorf("read %q and skipped %d", got, r.Skipped())
	}
}

func TestSummaryCountsAttemptsNotLines(t *testing.T) {
	dir := t.TempDir()
	l := newLog(t, dir, "a")
	end, failed := allowed("a"), allowed("a")
	end.Usage, failed.Error = &Usage{10, 200, 1}, "refused"
	for _, r := range []Record{allowed("a"), end, allowed("a"), end, failed, denied("b"), denied("b"), denied("b"), denied("b")} {
		must(t, l.Write(r))
	}
	must(t, l.Close())
	got, err := Summary(t.Context(), NewReader(dir, Filter{}))
	must(t, err)
	if want := []HostTotal{{"b", 0, 0, 4, 0, 0}, {"a", 3, 1, 0, 20, 400}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFollowSeesRotationNewSandboxesAndANewFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	ctx, cancel := context.WithCancel(t.Context())
	seen, done := make(chan string, 1000), make(chan error)
	go func() {
		done <- NewReader(dir, Filter{}).Follow(ctx,
			func(e *Entry) error { seen <- e.Host; return nil }, func() error { return nil })
	}()
	defer func() {
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) || len(seen) > 0 {
			t.Errorf("Follow returned %v, with %d records too many", err, len(seen))
		}
	}()
	expect := func(l *Log, host string) {
		t.Helper()
		must(t, l.Write(allowed(host)))
		select {
		case got := <-seen:
			if got != host {
				t.Fatalf("saw %q, want %q", got, host)
			}
		case <-time.After(20 * time.Second):
			t.Fatalf("never saw %q", host)
		}
	}
	a, b := newLog(t, dir, "a"), newLog(t, dir, "b")
	a.allowed.maxSize = 1024
	for i := range 50 {
		expect(a, fmt.Sprint(i))
	}
	expect(b, "new sandbox")
	a.background.Wait()
	b.background.Wait()
	_ = os.RemoveAll(dir) // the follower may make it again at any moment
	expect(a, "new folder")
}

func TestSinceTakesDurationsDatesAndTimes(t *testing.T) {
	now := time.Date(2026, 2, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90s": "02-10 10:58:30", " 1H30m ": "02-10 09:30:00", "7d": "02-03 11:00:00",
		"2026-02-01": "01-31 23:00:00", "2026-02-01 08:00:00": "02-01 07:00:00", "2026-02-01T08:00:00Z": "02-01 08:00:00",
		"10": "", "-5m": "", "": "", "d": "", "yesterday": "",
	} {
		got, err := ParseSince(text, now)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format("01-02 15:04:05") != want {
			t.Errorf("%q gave %v, %v; want %q", text, got, err, want)
		}
	}
}

func BenchmarkSummaryOfAMillionRecords(b *testing.B) {
	dir := b.TempDir()
	var logs []*Log
	for i := range 20 {
		logs = append(logs, newLog(b, dir, fmt.Sprint(i)))
	}
	for i := range 1_000_000 {
		r := allowed(fmt.Sprintf("host%d.example.com", i%100))
		r.Conn, r.Address, r.Route = uint64(i), "203.0.113.7", "direct"
		if i%2 == 1 {
			r.Usage = &Usage{100, 2000, 30}
		}
		must(b, logs[i/2%len(logs)].Write(r))
	}
	for b.Loop() {
		_, err := Summary(b.Context(), NewReader(dir, Filter{}))
		must(b, err)
	}
}

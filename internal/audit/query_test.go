package audit

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func hostsOf(records []Record) string {
	var all []string
	for _, r := range records {
		all = append(all, r.Host)
	}
	return strings.Join(all, " ")
}

func query(t testing.TB, x *Index, q Query) Page {
	t.Helper()
	page, err := x.Query(t.Context(), q)
	if err != nil {
		t.Fatal(err)
	}
	return page
}

// fill writes records a second apart from the epoch of 2026, in files of a tenth each.
func fill(t testing.TB, dir string, records int) (start time.Time) {
	t.Helper()
	start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for file := range 10 {
		agent, verdict := fmt.Sprint("a", file%3), []Verdict{Allow, Deny}[file%2]
		f, err := os.Create(filepath.Join(dir, fileName(start.Add(time.Duration(file)), agent, verdict)))
		if err != nil {
			t.Fatal(err)
		}
		w := bufio.NewWriter(f)
		for i := file; i < records; i += 10 {
			fmt.Fprintf(w, `{"v":1,"time":%q,"kind":"decision","agent":"name-%s","agent_id":%[2]q,"conn":%d,"host":"h%d.example.com",`+
				`"port":443,"verdict":%q,"reason":"rule","count":%d,"rule":"*.example.com","route":"direct"}`+"\n",
				start.Add(time.Duration(i/2*2)*time.Second).Format(time.RFC3339Nano), agent, i+1, i*i%997, verdict, 1+i%3)
		}
		if err := errors.Join(w.Flush(), f.Close()); err != nil {
			t.Fatal(err)
		}
	}
	return start
}

func TestQueriesAgreeWithReadingTheWholeLog(t *testing.T) {
	dir := t.TempDir()
	start, x := fill(t, dir, 2000), NewIndex(dir)
	for _, q := range []Query{{}, {Agent: "a1"}, {Agent: "name-a2", Verdict: Deny}, {Host: " H1"}, {Verdict: Allow, Host: "7."}, {Agent: "a"}} {
		q.Since, q.Until, q.Records, q.Buckets, q.Top = start.Add(100*time.Second), start.Add(1900*time.Second), 70, 6, 5
		want, byHost := Page{Buckets: make([]Counts, 6)}, map[string]int64{}
		var conns []uint64
		must(t, NewReader(dir, Filter{Agent: q.Agent, Since: q.Since}).Read(t.Context(), func(e *Entry) error {
			if e.Time.Before(q.Until) && (q.Verdict == "" || q.Verdict == e.Verdict) && strings.Contains(e.Host, strings.ToLower(strings.TrimSpace(q.Host))) {
				conns, byHost[e.Host] = append(conns, e.Conn), byHost[e.Host]+e.Count
				want.add(e.Verdict, e.Count)
				want.Buckets[e.Time.Sub(q.Since)/(300*time.Second)].add(e.Verdict, e.Count)
			}
			return nil
		}))
		slices.Sort(conns)
		slices.Reverse(conns)
		var got []uint64
		page := query(t, x, q)
		if page.Counts != want.Counts || !reflect.DeepEqual(page.Buckets, want.Buckets) || len(page.Top) != min(5, len(byHost)) {
			t.Fatalf("%+v: got %v %v %v, want %v %v", q, page.Counts, page.Buckets, page.Top, want.Counts, want.Buckets)
		}
		for host, n := range byHost {
			i := slices.IndexFunc(page.Top, func(h TopHost) bool { return h.Host == host })
			if last := page.Top[len(page.Top)-1]; i < 0 && n > last.Allowed+last.Denied || i >= 0 && n != page.Top[i].Allowed+page.Top[i].Denied {
				t.Fatalf("%+v: %s has %d, and the top is %v", q, host, n, page.Top)
			}
		}
		for _, r := range page.Records {
			got = append(got, r.Conn)
		}
		if !slices.Equal(got, conns[:min(len(conns), q.Records)]) || page.More != (len(conns) > q.Records) {
			t.Errorf("%+v: the page holds %v, want %v", q, got, conns)
		}
	}
}

func TestTheIndexFollowsFilesThatGrowShrinkAndGo(t *testing.T) {
	dir := t.TempDir()
	a, b, x := newLog(t, dir, "a"), newLog(t, dir, "b"), NewIndex(dir)
	want := func(hosts string) {
		t.Helper()
		if got := hostsOf(query(t, x, Query{Records: 10}).Records); got != hosts {
			t.Fatalf("got %q, want %q", got, hosts)
		}
	}
	want("")
	end := allowed("1")
	end.Usage = &Usage{}
	must(t, errors.Join(a.Write(allowed("1")), b.Write(denied("2")), a.Write(end)))
	want("2 1")
	must(t, a.Write(allowed("3")))
	want("3 2 1")
	files, _ := listFiles(dir)
	must(t, os.Truncate(filepath.Join(dir, files[0].name), 0))
	want("2")
	must(t, os.Remove(filepath.Join(dir, files[1].name)))
	want("")
}

func TestABadQueryIsRefusedAndAnExtremeOneAnswered(t *testing.T) {
	dir := t.TempDir()
	start, x := fill(t, dir, 1000), NewIndex(dir)
	for _, q := range []Query{{Verdict: "maybe"}, {Buckets: 1}, {Buckets: 1, Since: start, Until: start}} {
		if _, err := x.Query(t.Context(), q); err == nil {
			t.Errorf("%+v was answered", q)
		}
	}
	page := query(t, x, Query{Since: start.AddDate(-2000, 0, 0), Until: start.AddDate(7000, 0, 0), Records: 1 << 30, Buckets: 1 << 30, Top: 1 << 30})
	if len(page.Records) != MaxRecords || len(page.Buckets) != MaxBuckets || len(page.Top) != MaxTop {
		t.Errorf("got %d records, %d buckets and %d hosts", len(page.Records), len(page.Buckets), len(page.Top))
	}
}

func BenchmarkAPageOfAMillionRecords(b *testing.B) {
	dir := b.TempDir()
	start, x := fill(b, dir, 1_000_000), NewIndex(dir)
	began := time.Now()
	query(b, x, Query{})
	b.Logf("the index took %v to make", time.Since(began))
	for name, q := range map[string]Query{"all": {}, "filtered": {Agent: "a1", Host: "h4.", Verdict: Deny}} {
		q.Since, q.Until, q.Records, q.Buckets, q.Top = start, start.AddDate(0, 1, 0), 100, 60, 10
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				query(b, x, q)
			}
		})
	}
}

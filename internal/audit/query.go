package audit

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sandboxd/internal/bounded"
)

// The limits of a Query. One that asks for more gets these.
const (
	MaxRecords = 500
	MaxBuckets = 500
	MaxTop     = 100
)

// Query asks an Index for attempts to connect, and for inspected requests. The
// ends of connections are left out.
type Query struct {
	Agent   string    `json:"agent,omitempty"`   // a name or an id
	Host    string    `json:"host,omitempty"`    // a part of it, in any letter case
	Verdict Verdict   `json:"verdict,omitempty"` // empty for both
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until,omitzero"` // which is itself left out

	Records int `json:"records,omitempty"` // how many to return
	Buckets int `json:"buckets,omitempty"` // equal parts of the period, which must then have both ends
	Top     int `json:"top,omitempty"`     // how many of the busiest hosts to return
}

// Page answers a Query.
type Page struct {
	Counts
	Records bounded.List[Record]  `json:"records"`        // the newest first
	More    bool                  `json:"more,omitempty"` // older ones match too
	Buckets bounded.List[Counts]  `json:"buckets"`        // the earliest first
	Top     bounded.List[TopHost] `json:"top"`            // the busiest first
}

// Counts are attempts to connect.
type Counts struct {
	Allowed int64 `json:"allowed"`
	Denied  int64 `json:"denied"`
}

// TopHost is a destination.
type TopHost struct {
	Host string `json:"host"`
	Counts
}

func (c *Counts) add(v Verdict, n int64) {
	if v == Allow {
		c.Allowed += n
	} else {
		c.Denied += n
	}
}

// A place is where a record comes in the order of all.
type place struct {
	time, file int64 // the record's and its file's, in Unix nanoseconds
	offset     uint32
}

func (p place) compare(q place) int {
	if p.time != q.time {
		return cmp.Compare(p.time, q.time)
	}
	return cmp.Or(cmp.Compare(p.file, q.file), cmp.Compare(p.offset, q.offset))
}

// Check says what is wrong with a query.
func (q Query) Check() error {
	switch {
	case q.Verdict != "" && q.Verdict != Allow && q.Verdict != Deny:
		return fmt.Errorf("%.40q is not a verdict: use allow or deny", q.Verdict)
	case q.Buckets > 0 && (q.Since.IsZero() || nanos(q.Until) <= nanos(q.Since)):
		return errors.New("counts over time need a period with a start and a later end")
	}
	return nil
}

// search is a Query under way.
type search struct {
	Query
	since, until int64
	step         int64 // a bucket's length
	page         Page
	hosts        map[string]Counts
	found        []hit // the newest so far, and some that have been overtaken
	floor        place // nothing at or below it can be among them
}

type hit struct {
	place
	name string // of its file
}

func newSearch(q Query) *search {
	q.Host, q.Agent = strings.ToLower(strings.TrimSpace(q.Host)), strings.TrimSpace(q.Agent)
	q.Records, q.Buckets, q.Top = min(max(q.Records, 0), MaxRecords), min(max(q.Buckets, 0), MaxBuckets), min(max(q.Top, 0), MaxTop)
	s := &search{Query: q, since: nanos(q.Since), until: math.MaxInt64, hosts: map[string]Counts{}}
	if !q.Until.IsZero() {
		s.until = nanos(q.Until)
	}
	if s.page = (Page{Records: []Record{}, Buckets: make([]Counts, q.Buckets), Top: []TopHost{}}); q.Buckets > 0 {
		s.step = (s.until-s.since-1)/int64(q.Buckets) + 1
	}
	return s
}

// nanos is UnixNano for any time.
func nanos(t time.Time) int64 { return max(0, int64(t.Sub(time.Unix(0, 0)))) }

func (s *search) wantsHost(host string) bool { return strings.Contains(strings.ToLower(host), s.Host) }

func (s *search) wantsAgent(a agentKey) bool {
	return s.Agent == "" || s.Agent == a.name || s.Agent == a.id
}

func wanted[T any](values []T, wants func(T) bool) (which []bool) {
	which = make([]bool, len(values))
	for i, value := range values {
		which[i] = wants(value)
	}
	return which
}

func (s *search) scan(f *indexed) {
	if s.Verdict != "" && s.Verdict != f.verdict || f.newest < s.since {
		return
	}
	agents := wanted(f.agents.values, s.wantsAgent)
	if !slices.Contains(agents, true) {
		return
	}
	hosts, counts, start := wanted(f.hosts.values, s.wantsHost), make([]int64, len(f.hosts.values)), f.start.UnixNano()
	for _, r := range slices.Backward(f.rows) {
		if !hosts[r.host] || !agents[r.agent] || r.time < s.since || r.time >= s.until {
			continue
		}
		if counts[r.host] += int64(r.count); s.step > 0 {
			s.page.Buckets[(r.time-s.since)/s.step].add(f.verdict, int64(r.count))
		}
		if at := (place{r.time, start, r.offset}); at.compare(s.floor) > 0 {
			if s.found = append(s.found, hit{at, f.name}); len(s.found) > 2*s.Records+2 {
				s.trim()
			}
		}
	}
	for i, n := range counts {
		if s.page.add(f.verdict, n); n > 0 && s.Top > 0 {
			total := s.hosts[f.hosts.values[i]]
			total.add(f.verdict, n)
			s.hosts[f.hosts.values[i]] = total
		}
	}
}

// trim keeps one more than was asked for, which shows that there are older ones.
func (s *search) trim() {
	slices.SortFunc(s.found, func(a, b hit) int { return b.compare(a.place) })
	if len(s.found) > s.Records {
		s.found, s.floor = s.found[:s.Records+1], s.found[s.Records].place
	}
}

func (s *search) rank() {
	busier := func(a, b TopHost) int {
		if d := b.Allowed + b.Denied - a.Allowed - a.Denied; d != 0 {
			return cmp.Compare(d, 0)
		}
		return cmp.Compare(a.Host, b.Host)
	}
	for host, counts := range s.hosts {
		top, h := s.page.Top, TopHost{host, counts}
		if len(top) < s.Top || busier(h, top[len(top)-1]) < 0 {
			at, _ := slices.BinarySearchFunc(top, h, busier)
			s.page.Top = slices.Insert(top, at, h)[:min(len(top)+1, s.Top)]
		}
	}
}

// Query returns the newest records that match, and totals of all that do.
func (x *Index) Query(ctx context.Context, q Query) (Page, error) {
	s := newSearch(q)
	if err := s.Check(); err != nil {
		return Page{}, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.update(ctx); err != nil {
		return Page{}, err
	}
	// With the newest files first, few rows of the others rise above the floor.
	for _, f := range slices.SortedFunc(maps.Values(x.files), func(a, b *indexed) int { return cmp.Compare(b.newest, a.newest) }) {
		s.scan(f)
	}
	s.rank()
	if s.trim(); len(s.found) > s.Records {
		s.found, s.page.More = s.found[:s.Records], true
	}
	lines := bufio.NewReaderSize(nil, maxLine)
	for _, h := range s.found {
		if r, err := x.fetch(h, lines); err == nil {
			s.page.Records = append(s.page.Records, r)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return Page{}, err
		}
	}
	return s.page, nil
}

// fetch takes a record that has been cut from its file for one whose file has gone.
func (x *Index) fetch(h hit, lines *bufio.Reader) (Record, error) {
	file, err := os.Open(filepath.Join(x.dir, h.name))
	if err != nil {
		return Record{}, err
	}
	defer file.Close()
	lines.Reset(io.NewSectionReader(file, int64(h.offset), maxLine))
	line, _, err := nextLine(lines)
	r, ok := decode(string(line))
	if errors.Is(err, io.EOF) || err == nil && !ok {
		err = fs.ErrNotExist
	}
	return r, err
}

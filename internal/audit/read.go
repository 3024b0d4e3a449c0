package audit

import (
	"bufio"
	"container/heap"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// maxLine is above the longest record that Log can write.
const maxLine = 32 << 10

// Entry is a record and the line that it was read from, which also has any
// fields that a later release has added.
type Entry struct {
	Record
	Line string
}

// Reader reads the records of every sandbox, in order of time. Its memory
// grows with the number of files, not of records.
type Reader struct {
	dir     string
	owner   string // if set, only this agent's files are read
	filter  Filter
	sieve   sieve
	offsets map[string]int64 // how far each file has been read
	spare   []*bufio.Reader
	skipped int
}

// NewReader returns a Reader of the log in dir.
func NewReader(dir string, filter Filter) *Reader {
	return &Reader{dir: dir, filter: filter, sieve: newSieve(filter), offsets: map[string]int64{}}
}

// Skipped counts the lines so far that were damaged or of a later format.
func (r *Reader) Skipped() int { return r.skipped }

// Read calls emit for each record that r has not yet delivered. The Entry is
// reused after emit returns.
func (r *Reader) Read(ctx context.Context, emit func(*Entry) error) error {
	files, err := listFiles(r.dir)
	if err != nil {
		return err
	}
	return r.merge(ctx, files, emit)
}

// merge opens a file only when its time has come, so no more are open at once
// than there were being written at once.
func (r *Reader) merge(ctx context.Context, files []logFile, emit func(*Entry) error) error {
	var queue cursors
	for _, f := range files {
		if (!r.filter.Denied || f.verdict == Deny) && (r.owner == "" || r.owner == f.owner) {
			queue = append(queue, &cursor{name: f.name, next: Entry{Record: Record{Time: f.start}}})
		}
	}
	heap.Init(&queue)
	defer func() {
		for _, c := range queue {
			r.release(c)
		}
	}()
	for len(queue) > 0 && ctx.Err() == nil {
		c := queue[0]
		var err error
		if c.file == nil {
			err = r.open(c)
		} else if err := emit(&c.next); err != nil {
			return err
		}
		if err == nil {
			err = r.advance(c)
		}
		switch {
		case err == nil:
			heap.Fix(&queue, 0)
		case errors.Is(err, io.EOF), errors.Is(err, fs.ErrNotExist): // rotated away since it was listed
			heap.Pop(&queue)
			r.release(c)
		default:
			return err
		}
	}
	return ctx.Err()
}

// cursor is a place in one file. Until the file is open, next holds only the
// time at which it starts.
type cursor struct {
	name   string
	file   *os.File
	lines  *bufio.Reader
	offset int64 // after the last whole line read
	next   Entry
}

func (r *Reader) open(c *cursor) (err error) {
	if c.file, err = os.Open(filepath.Join(r.dir, c.name)); err != nil {
		return err
	}
	if n := len(r.spare); n > 0 {
		c.lines, r.spare = r.spare[n-1], r.spare[:n-1]
	} else {
		c.lines = bufio.NewReaderSize(nil, maxLine)
	}
	c.offset = r.offsets[c.name]
	info, err := c.file.Stat()
	if err != nil {
		return err
	}
	// A file's time comes from a coarser clock than a record's.
	if info.ModTime().Add(2 * time.Second).Before(r.filter.Since) {
		return io.EOF
	}
	if info.Size() < c.offset { // someone emptied it
		c.offset = 0
	}
	c.lines.Reset(io.NewSectionReader(c.file, c.offset, info.Size()-c.offset))
	return nil
}

// advance moves to the next record that matches. An unfinished last line is
// left for a later read.
func (r *Reader) advance(c *cursor) error {
	for {
		line, size, err := nextLine(c.lines)
		if err != nil {
			return err
		}
		c.offset += int64(size)
		if r.sieve.drops(line) {
			continue
		}
		c.next.Line = string(line[:len(line)-1])
		var ok bool
		if c.next.Record, ok = decode(c.next.Line); !ok || size > len(line) {
			r.skipped++
		} else if r.filter.matches(&c.next.Record) {
			return nil
		}
	}
}

// nextLine returns a line and its size, or only the end of one that is too long.
func nextLine(lines *bufio.Reader) (line []byte, size int, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); size += len(line) {
		line, err = lines.ReadSlice('\n')
	}
	return line, size, err
}

func (r *Reader) release(c *cursor) {
	if c.file != nil {
		c.file.Close()
		r.offsets[c.name] = c.offset
		r.spare = append(r.spare, c.lines)
	}
}

// cursors is a heap, the earliest record first.
type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].next.Time.Before(h[j].next.Time) }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

package audit

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Index answers queries about the log without reading it again. It holds 24
// bytes for each record but the ends of connections, and each file's hosts once.
// It is safe for concurrent use.
type Index struct {
	dir string

	mu    sync.Mutex
	files map[string]*indexed // by name
}

// NewIndex returns an empty index of the log in dir.
func NewIndex(dir string) *Index { return &Index{dir: dir, files: map[string]*indexed{}} }

// indexed is what has been read of one file.
type indexed struct {
	logFile
	size   int64 // when it was last read
	offset int64 // after the last whole line
	newest int64 // of its rows' times
	rows   []row
	hosts  table[string]
	agents table[agentKey]
}

type agentKey struct{ name, id string }

type row struct {
	time        int64 // in Unix nanoseconds
	offset      uint32
	count       uint32
	host, agent uint32 // places in the file's tables
}

// table numbers distinct values.
type table[T comparable] struct {
	values []T
	places map[T]uint32
}

// place adds what own returns for a value that is new.
func (t *table[T]) place(value T, own func(T) T) uint32 {
	at, ok := t.places[value]
	if !ok {
		if t.places == nil {
			t.places = map[T]uint32{}
		}
		at, value = uint32(len(t.values)), own(value)
		t.values, t.places[value] = append(t.values, value), at
	}
	return at
}

// Update reads what has been written since the last time, as every query does.
// Calling it ahead of need keeps the first query quick.
func (x *Index) Update(ctx context.Context) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.update(ctx)
}

// Forget frees the memory. The next use reads the log again.
func (x *Index) Forget() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.files = map[string]*indexed{}
}

func (x *Index) update(ctx context.Context) error {
	listed, err := listFiles(x.dir)
	if err != nil {
		return err
	}
	lines, present := bufio.NewReaderSize(nil, maxLine), make(map[string]*indexed, len(listed))
	for _, file := range listed {
		path := filepath.Join(x.dir, file.name)
		info, err := os.Stat(path)
		f := x.files[file.name]
		if err == nil && (f == nil || info.Size() < f.offset) { // someone may have emptied it
			f = &indexed{logFile: file}
			x.files[file.name] = f
		}
		if err == nil && info.Size() != f.size {
			err = f.read(ctx, path, info.Size(), lines)
		}
		switch {
		case err == nil:
			present[file.name] = f
		case !errors.Is(err, fs.ErrNotExist): // rotated away since it was listed
			return err
		}
	}
	x.files = present
	return nil
}

func (f *indexed) read(ctx context.Context, path string, size int64, lines *bufio.Reader) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines.Reset(io.NewSectionReader(file, f.offset, min(size, math.MaxUint32)-f.offset)) // Log starts a new file far sooner
	for ctx.Err() == nil {
		line, length, err := nextLine(lines)
		if errors.Is(err, io.EOF) {
			f.size = size
			return nil
		} else if err != nil {
			return err
		}
		if r, ok := decode(string(line)); ok && length == len(line) && r.Kind != End {
			f.add(&r)
		}
		f.offset += int64(length)
	}
	return ctx.Err()
}

// add copies new strings, or each would keep its whole line alive.
func (f *indexed) add(r *Record) {
	f.newest = max(f.newest, r.Time.UnixNano())
	f.rows = append(f.rows, row{
		time: r.Time.UnixNano(), offset: uint32(f.offset), count: uint32(min(max(r.Count, 0), math.MaxUint32)),
		host: f.hosts.place(r.Host, strings.Clone),
		agent: f.agents.place(agentKey{r.Agent, r.AgentID}, func(a agentKey) agentKey {
			return agentKey{strings.Clone(a.name), strings.Clone(a.id)}
		}),
	})
}

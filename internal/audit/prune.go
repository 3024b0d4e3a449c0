package audit

import (
	"cmp"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// What is kept of sandboxes that have ended.
const (
	maxAge   = 30 * 24 * time.Hour
	maxBytes = 1 << 30
	maxFiles = 20_000
)

const (
	pruneInterval = 10 * time.Minute
	pruneStamp    = ".pruned"
	// settled is how long a new file is left alone: its writer locks it just
	// after making it.
	settled = time.Minute
)

type retention struct {
	age   time.Duration
	bytes int64
	files int
}

// pruneDue claims the next turn to prune, so that most runs need not.
func pruneDue(dir string) bool {
	stamp := filepath.Join(dir, pruneStamp)
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()).Abs() < pruneInterval {
		return false
	}
	return os.WriteFile(stamp, nil, 0o600) == nil
}

// prune removes what is past the retention. Whatever it fails to remove is
// left for the next turn.
func prune(dir string, keep retention) {
	files := endedFiles(dir)
	slices.SortStableFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for len(files) > 0 && (len(files) > keep.files || time.Since(files[0].ModTime()) > keep.age) {
		os.Remove(filepath.Join(dir, files[0].Name()))
		files = files[1:]
	}

	// Space is taken back from large files first, the oldest of a size first,
	// so that floods do not push out the records of quiet sandboxes.
	magnitude := func(f fs.FileInfo) int { return bits.Len64(uint64(f.Size())) }
	slices.SortStableFunc(files, func(a, b fs.FileInfo) int { return cmp.Compare(magnitude(b), magnitude(a)) })
	var total int64
	for _, file := range files {
		total += file.Size()
	}
	for ; total > keep.bytes; files = files[1:] {
		os.Remove(filepath.Join(dir, files[0].Name()))
		total -= files[0].Size()
	}
}

// endedFiles lists the files that no sandbox holds. None is ever held again.
func endedFiles(dir string) (ended []fs.FileInfo) {
	files, _ := listFiles(dir)
	for _, f := range files {
		file, err := os.Open(filepath.Join(dir, f.name))
		if err != nil {
			continue
		}
		info, err := file.Stat()
		if err == nil && (info.Size() > 0 || time.Since(info.ModTime()) > settled) &&
			unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil {
			ended = append(ended, info)
		}
		file.Close()
	}
	return ended
}

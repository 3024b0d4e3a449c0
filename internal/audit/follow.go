package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
)

// Follow is Read that goes on with new records until ctx ends. It calls
// caughtUp whenever it has delivered all that there is.
func (r *Reader) Follow(ctx context.Context, emit func(*Entry) error, caughtUp func() error) error {
	for {
		if err := r.followFolder(ctx, emit, caughtUp); err != nil {
			return err
		}
	}
}

// followFolder returns nil when its watch can no longer be trusted: the folder
// was replaced, or events were dropped.
func (r *Reader) followFolder(ctx context.Context, emit func(*Entry) error, caughtUp func() error) error {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	// While it is open, a new folder cannot be given the same inode number.
	folder, err := os.Open(r.dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	watcher, err := fsnotify.NewBufferedWatcher(256)
	if err == nil {
		defer watcher.Close()
		err = watcher.Add(r.dir)
	}
	if err != nil {
		return fmt.Errorf("cannot watch %s: %w", r.dir, err)
	}
	// inotify tells of a folder's removal only once nothing in it is open.
	check := time.NewTicker(time.Second)
	defer check.Stop()

	for err = r.Read(ctx, emit); err == nil; {
		if err := caughtUp(); err != nil {
			return err
		}
		select {
		case event := <-watcher.Events:
			err = r.merge(ctx, r.changed(event, watcher.Events), emit)
		case err = <-watcher.Errors:
			if errors.Is(err, fsnotify.ErrEventOverflow) {
				return nil
			}
		case <-check.C:
			if !stillAt(folder, r.dir) {
				return nil
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

func stillAt(folder *os.File, path string) bool {
	was, _ := folder.Stat()
	is, _ := os.Stat(path)
	return os.SameFile(was, is)
}

// changed lists the files named by event and by those queued behind it.
func (r *Reader) changed(event fsnotify.Event, queued <-chan fsnotify.Event) []logFile {
	files := map[string]logFile{}
	for left := len(queued); ; left-- {
		if file, ok := parseFileName(filepath.Base(event.Name)); ok && event.Has(fsnotify.Remove) {
			delete(r.offsets, file.name)
		} else if ok {
			files[file.name] = file
		}
		if left == 0 {
			return slices.Collect(maps.Values(files))
		}
		event = <-queued
	}
}

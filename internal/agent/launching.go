package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sandboxd/internal/dirs"
)

// Supervised reports whether Launch has started a supervisor with this id that
// still lives. Unlike Get, it finds one that has yet to make its folder.
func Supervised(id string) bool {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
	return slices.ContainsFunc(paths, func(path string) bool {
		args, _ := os.ReadFile(path) // the process may have gone
		return string(args) == supervisorName+"\x00"+id+"\x00"
	})
}

// AwaitFolder waits until the supervisor with this id, if there is one, has made
// its folder or gone. A second one would race it for its worktree.
func AwaitFolder(ctx context.Context, d dirs.Dirs, id string) error {
	for Supervised(id) {
		if _, err := Get(d, id); err == nil {
			break
		}
		if err := await(ctx, time.After(50*time.Millisecond)); err != nil {
			return err
		}
	}
	return nil
}

package agent

import (
	"context"
	"errors"
	"os"
	"time"

	"sandboxd/internal/dirs"
	"sandboxd/internal/project"
)

// Reimpose puts a changed workspace policy in force in every running sandbox.
func Reimpose(ctx context.Context, d dirs.Dirs) ([]Reach, error) {
	// The folder's time tells one that is starting, and cannot be found yet.
	marked := errors.Join(os.MkdirAll(d.Rules(), 0o700), os.Chtimes(d.Rules(), time.Time{}, time.Now()))
	reached, err := Scope{Dirs: d, Project: project.Global}.Reload(ctx)
	return reached, errors.Join(marked, err)
}

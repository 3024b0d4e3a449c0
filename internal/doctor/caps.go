package doctor

import (
	"context"
	"errors"
	"fmt"

	"sandboxd/internal/cgroup"
)

// caps sets every cap on an empty cgroup, and takes it away again.
func caps(ctx context.Context) error {
	group, err := cgroup.Claim(ctx, cgroup.Caps{Memory: 1 << 30, CPUs: 1, PIDs: 100})
	if err == nil {
		err = errors.Join(group.Apply(), group.Close())
	}
	if err != nil {
		return fmt.Errorf("only for --memory, --cpus and --pids: %w", err)
	}
	return nil
}

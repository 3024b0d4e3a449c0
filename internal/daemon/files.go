package daemon

import (
	"context"
	"time"

	"sandboxd/internal/transfer"
)

// sweepPart removes what interrupted transfers have left.
func (d *daemon) sweepPart() (part, error) {
	return part{name: "sweep", run: func(ctx context.Context) error {
		for {
			transfer.Sweep(d.Dirs.State, time.Now())
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(time.Hour):
			}
		}
	}}, nil
}

package dnotify

import (
	"context"
	"os"
	"time"
)

// Wait blocks until timer fires or changed yields, and reports false if ctx
// has ended. Either channel may be nil.
func Wait(ctx context.Context, timer <-chan time.Time, changed <-chan os.Signal) bool {
	select {
	case <-ctx.Done():
	case <-timer:
	case <-changed:
	}
	return ctx.Err() == nil
}

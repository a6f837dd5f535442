// Package pause waits in a way that a context can cut short.
package pause

import (
	"context"
	"time"
)

// Sleep waits for d to pass. It returns false, at once, if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Package wait paces background loops.
package wait

import (
	"context"
	"time"
)

// Sleep waits for a time or a wake-up, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Nudge wakes whoever sleeps on a channel with room for one, now or at their next sleep.
func Nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

package router

import (
	"context"
	"sync"
)

// background runs the goroutines that Close must stop and wait for.
type background struct {
	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex // keeps run from racing with stop
	running sync.WaitGroup
}

func (b *background) init() { b.ctx, b.cancel = context.WithCancel(context.Background()) }

// run starts work, unless the router is closed.
func (b *background) run(work func(context.Context)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		return false
	}
	b.running.Go(func() { work(b.ctx) })
	return true
}

func (b *background) stop() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.running.Wait()
}

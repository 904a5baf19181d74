package router

import (
	"context"
	"errors"
	"time"

	"github.com/sooner-llm/sooner/internal/wait"
	"github.com/sooner-llm/sooner/semcache"
)

const (
	// busyPause is the longest that the backlog waits between two calls of the embedder.
	busyPause = 20 * time.Millisecond
	// backlogTries is how often a working embedder may fail on one question.
	backlogTries = 3
)

// embedBacklog indexes the entries that have no vector. While the embedder is down it stops, and comes
// back later.
func (r *Router) embedBacklog(ctx context.Context, sem *semcache.Cache[*entry]) {
	for _, e := range r.cache.exact.Values() {
		if e.question == "" || e.indexed.Load() || !r.cache.alive(e) {
			continue
		}
		q, err := embedOrGiveUp(ctx, sem, e.question)
		switch {
		case err != nil:
			wait.Nudge(r.embedder.backlog)
			return
		case q == nil:
			e.indexed.Store(true) // there is nothing more to do for it
		default:
			r.cache.index(e, func(sem *semcache.Cache[*entry]) error { sem.Add(e.scope, q, e); return nil })
			r.cache.rewrite(e, q.MarshalVector())
		}
	}
}

// embedOrGiveUp returns nil for a question that the embedder cannot take, and an error only if it takes
// none. Trying a refused question for ever would keep its circuit open for every caller.
func embedOrGiveUp(ctx context.Context, sem *semcache.Cache[*entry], question string) (*semcache.Question, error) {
	for tries := 0; ctx.Err() == nil; tries++ {
		if sem.Health() != nil {
			if _, down := embedPolitely(ctx, sem, "Hello"); down != nil {
				return nil, down
			}
		}
		if tries == backlogTries {
			return nil, nil
		}
		if q, err := embedPolitely(ctx, sem, question); err == nil || errors.Is(err, semcache.ErrTooLong) {
			return q, nil
		}
	}
	return nil, ctx.Err()
}

// embedPolitely pauses after each call, to leave the embedder to callers.
func embedPolitely(ctx context.Context, sem *semcache.Cache[*entry], text string) (*semcache.Question, error) {
	for {
		began := time.Now()
		q, err := sem.Embed(ctx, text)
		if !errors.Is(err, semcache.ErrBusy) {
			wait.Sleep(ctx, min(time.Since(began), busyPause), nil)
			return q, err
		}
		if !wait.Sleep(ctx, busyPause, nil) {
			return nil, ctx.Err()
		}
	}
}

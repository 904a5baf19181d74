package semcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

const (
	// A call may take deadlineFactor times the usual, which leaves room for the
	// longest text. The floor allows for a machine that is briefly starved.
	deadlineFactor           = 20
	minDeadline, maxDeadline = time.Second, 10 * time.Second

	// After failuresToRest in a row, calls fail at once for the length of a
	// rest. Then one call tries again.
	failuresToRest = 3
	rest           = 5 * time.Second
)

// guard keeps an embedder that is overloaded, slow or broken from holding up
// its callers.
type guard struct {
	queue    *queue
	deadline time.Duration
	breaker  *gobreaker.TwoStepCircuitBreaker[struct{}]
	failure  atomic.Pointer[error] // how the last call ended
}

// newGuard guards an embedder whose calls usually take the given time.
func newGuard(q *queue, usual time.Duration) *guard {
	g := &guard{
		queue:    q,
		deadline: min(max(deadlineFactor*usual, minDeadline), maxDeadline),
		breaker: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
			Timeout:     rest,
			ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= failuresToRest },
			IsExcluded:  blameless,
		}),
	}
	g.failure.Store(new(error))
	return g
}

// blameless reports whether an error says nothing about the embedder's health.
func blameless(err error) bool {
	return errors.Is(err, ErrBusy) || errors.Is(err, ErrTooLong)
}

func (g *guard) health() error { return *g.failure.Load() }

// run does the work in the background and waits for it until ctx ends or the
// deadline passes. Work that is left behind keeps its slot until it returns, so
// a hanging embedder strands a bounded number of goroutines. It is also judged
// by the deadline alone, so impatient callers neither hide a hang nor fake one.
func (g *guard) run(ctx context.Context, p priority, work job) (*Question, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	report, err := g.breaker.Allow()
	if err != nil {
		return nil, cmp.Or(g.health(), ErrBusy)
	}
	if err := g.queue.enter(ctx, p); err != nil {
		// If the embedder is failing, the slots are held by calls that hang.
		report(cmp.Or(g.health(), ErrBusy))
		return nil, err
	}

	ended := make(chan outcome, 1)
	start(context.WithoutCancel(ctx), g.deadline, func(ctx context.Context) (*Question, error) {
		// Requests that came at the same time go first. On one processor they would otherwise run
		// in turn, each finding the slot free, and none would be shed.
		runtime.Gosched()
		defer g.queue.leave(time.Now())
		return work(ctx)
	}, func(o outcome) {
		if !blameless(o.err) {
			g.failure.Store(&o.err)
		}
		report(o.err)
		ended <- o
	})
	select {
	case o := <-ended:
		return o.question, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// job is one call of the embedder.
type job func(context.Context) (*Question, error)

type outcome struct {
	question *Question
	err      error
}

// start runs the work on a new goroutine. It calls end once: when the work
// returns or panics, ctx ends, or the deadline passes, whichever is first.
func start(ctx context.Context, deadline time.Duration, work job, end func(outcome)) {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	var once sync.Once
	finish := func(q *Question, err error) {
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("the embedder did not answer in time: %w", ctx.Err())
		}
		once.Do(func() { end(outcome{q, err}) })
	}
	stop := context.AfterFunc(ctx, func() { finish(nil, ctx.Err()) })
	go func() {
		defer cancel()
		defer func() {
			if p := recover(); p != nil {
				finish(nil, fmt.Errorf("the embedder panicked: %v", p))
			}
		}()
		finish(work(ctx))
		stop()
	}()
}

package semcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// ErrBusy means that the embedder has more work than it can start soon. Treat
// it as a miss.
var ErrBusy = errors.New("the embedder is busy")

const (
	// queuePerSlot calls may wait for each slot, for about as long as that many
	// take. Further calls are shed at once.
	queuePerSlot     = 8
	minWait, maxWait = 25 * time.Millisecond, 100 * time.Millisecond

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
	slots    chan struct{} // a token for each call that is running
	waiting  atomic.Int32
	wait     time.Duration
	deadline time.Duration
	breaker  *gobreaker.TwoStepCircuitBreaker[struct{}]
	failure  atomic.Pointer[error] // how the last call ended
}

// newGuard guards an embedder whose calls usually take the given time.
func newGuard(slots int, usual time.Duration) *guard {
	g := &guard{
		slots:    make(chan struct{}, slots),
		wait:     min(max(queuePerSlot*usual, minWait), maxWait),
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
func (g *guard) run(ctx context.Context, work job) (*Question, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	report, err := g.breaker.Allow()
	if err != nil {
		return nil, cmp.Or(g.health(), ErrBusy)
	}
	if err := g.acquire(ctx); err != nil {
		// If the embedder is failing, the slots are held by calls that hang.
		report(cmp.Or(g.health(), ErrBusy))
		return nil, err
	}

	ended := make(chan outcome, 1)
	start(context.WithoutCancel(ctx), g.deadline, func(ctx context.Context) (*Question, error) {
		defer func() { <-g.slots }()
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

func (g *guard) acquire(ctx context.Context) error {
	select {
	case g.slots <- struct{}{}:
		return nil
	default:
	}
	defer g.waiting.Add(-1)
	if int(g.waiting.Add(1)) > queuePerSlot*cap(g.slots) {
		return ErrBusy
	}
	select {
	case g.slots <- struct{}{}:
		return nil
	case <-time.After(g.wait):
		return ErrBusy
	case <-ctx.Done():
		return ctx.Err()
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

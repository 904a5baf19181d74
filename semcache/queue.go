package semcache

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"
)

// ErrBusy means that the embedder has more work than it can start soon. Treat
// it as a miss.
var ErrBusy = errors.New("the embedder is busy")

const (
	// queuePerSlot calls may wait for each slot, for about as long as that many
	// take. Further calls are shed at once.
	queuePerSlot     = 8
	minWait, maxWait = 25 * time.Millisecond, 100 * time.Millisecond

	// An overload is over when there was time for calmCalls with none shed.
	calmCalls = 4
)

// priority says whether a call may wait for a slot during an overload.
type priority bool

const (
	newLookup priority = false
	// begunLookup has paid for one embedding, which shedding would waste.
	begunLookup priority = true
)

// queue admits calls to the embedder. Waiting absorbs a burst, but in a lasting
// overload it would delay every caller and serve no more of them. So once a call
// is shed, the next ones get a free slot or nothing.
type queue struct {
	slots    chan struct{} // a token for each call that is running
	waiting  atomic.Int32
	lastShed atomic.Pointer[time.Time]
	// lastTook is how long the latest call took. The self-check's time may be that of a busy start.
	lastTook atomic.Int64
	wait     time.Duration
	computes bool // calls keep a processor busy
}

func newQueue(slots int, usual time.Duration, computes bool) *queue {
	q := &queue{
		slots:    make(chan struct{}, slots),
		wait:     min(max(queuePerSlot*usual, minWait), maxWait),
		computes: computes,
	}
	q.lastShed.Store(new(time.Time))
	return q
}

func (q *queue) overloaded() bool {
	calm := calmCalls * time.Duration(q.lastTook.Load()) / time.Duration(cap(q.slots))
	return time.Since(*q.lastShed.Load()) < min(calm, maxWait)
}

func (q *queue) shed() error {
	q.lastShed.Store(new(time.Now()))
	return ErrBusy
}

// enter takes a slot, which leave gives back.
func (q *queue) enter(ctx context.Context, p priority) error {
	select {
	case q.slots <- struct{}{}:
		return nil
	default:
	}
	if p == newLookup && q.overloaded() {
		return q.shed()
	}
	defer q.waiting.Add(-1)
	if int(q.waiting.Add(1)) > queuePerSlot*cap(q.slots) {
		return q.shed()
	}
	select {
	case q.slots <- struct{}{}:
		return nil
	case <-time.After(q.wait):
		return q.shed()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// leave frees the slot of a call that began at the given time. Calls back to back
// would keep a sole processor from the network, so there a pause comes between them.
func (q *queue) leave(began time.Time) {
	took := time.Since(began)
	q.lastTook.Store(int64(took))
	if q.computes && (q.waiting.Load() > 0 || q.overloaded()) && runtime.GOMAXPROCS(0) == 1 {
		time.AfterFunc(min(took/2, minWait/4), func() { <-q.slots })
		return
	}
	<-q.slots
}

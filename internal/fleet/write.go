package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sooner-llm/sooner/internal/wait"
)

// Put shares an entry in the background, for the store to keep until it expires.
func (n *Node) Put(ref Ref, data []byte, expires time.Time) {
	n.writes.add(Change{Entry{ref, n.generation.Load(), data, expires}, PutEntry})
}

// Delete removes an entry in the background, unless another has replaced it.
func (n *Node) Delete(ref Ref) { n.writes.add(Change{Entry{Ref: ref}, ExpireEntry}) }

func (n *Node) write(ctx context.Context) {
	for wait.Sleep(ctx, n.pace(), n.writes.wake) {
		n.flush(ctx)
	}
}

// flush writes until the queue is empty or the store out of reach. What did not arrive stays queued.
func (n *Node) flush(ctx context.Context) {
	for {
		conn, changes := n.conn.Load(), n.writes.peek()
		if conn == nil || len(changes) == 0 {
			return
		}
		err := (*conn).Write(ctx, changes)
		if err != nil && !errors.Is(err, ErrRefused) {
			return
		}
		n.writes.done(changes, err)
	}
}

const (
	maxQueueBytes = 64 << 20
	changeBytes   = 112 // beyond its data

	// complaintLife is how long a lost write is reported for, since the next may be far off.
	complaintLife = 10 * time.Second
)

// writeQueue keeps requests from waiting for the store. It has one reader.
type writeQueue struct {
	wake chan struct{}

	mu      sync.Mutex
	changes []Change
	bytes   int
	lost    error
	lostAt  time.Time
}

func (q *writeQueue) add(c Change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if size := changeBytes + len(c.Data); q.bytes+size <= maxQueueBytes {
		q.changes, q.bytes = append(q.changes, c), q.bytes+size
		wait.Nudge(q.wake)
	} else {
		q.lost, q.lostAt = errors.New("it does not keep up"), time.Now()
	}
}

func (q *writeQueue) peek() []Change {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := 0
	for bytes := 0; n < min(len(q.changes), batch) && bytes < batchBytes; n++ {
		bytes += len(q.changes[n].Data)
	}
	return q.changes[:n]
}

func (q *writeQueue) done(changes []Change, refusal error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range changes {
		q.bytes -= changeBytes + len(c.Data)
	}
	clear(q.changes[:len(changes)])
	if q.changes = q.changes[len(changes):]; len(q.changes) == 0 {
		q.changes = nil
	}
	if refusal != nil {
		q.lost, q.lostAt = refusal, time.Now()
	}
}

func (q *writeQueue) health() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lost == nil || time.Since(q.lostAt) > complaintLife {
		return nil
	}
	return fmt.Errorf("some entries are not in the shared store: %w", q.lost)
}

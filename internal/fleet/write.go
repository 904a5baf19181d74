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
	n.enqueue(Change{Entry{ref, n.generation.Load(), data, expires}, PutEntry})
}

// Delete removes an entry in the background, unless another has replaced it.
func (n *Node) Delete(ref Ref) { n.enqueue(Change{Entry{Ref: ref}, ExpireEntry}) }

func (n *Node) enqueue(c Change) {
	if !n.writes.add(c) {
		n.complain(errors.New("some entries are not in the shared store: it does not keep up"))
	}
}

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
		if err := (*conn).Write(ctx, changes); errors.Is(err, ErrRefused) {
			n.complain(fmt.Errorf("some entries are not in the shared store: %w", err))
		} else if err != nil {
			return
		}
		n.writes.done(changes)
	}
}

const (
	maxQueueBytes = 64 << 20
	changeBytes   = 112 // beyond its data
)

// writeQueue keeps requests from waiting for the store. It has one reader.
type writeQueue struct {
	wake chan struct{}

	mu      sync.Mutex
	changes []Change
	bytes   int
}

func (q *writeQueue) add(c Change) (added bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	size := changeBytes + len(c.Data)
	if q.bytes+size > maxQueueBytes {
		return false
	}
	q.changes, q.bytes = append(q.changes, c), q.bytes+size
	wait.Nudge(q.wake)
	return true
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

func (q *writeQueue) done(changes []Change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range changes {
		q.bytes -= changeBytes + len(c.Data)
	}
	clear(q.changes[:len(changes)])
	if q.changes = q.changes[len(changes):]; len(q.changes) == 0 {
		q.changes = nil
	}
}

package store

import (
	"errors"
	"fmt"

	"github.com/sooner-llm/sooner/internal/wait"
)

const (
	// maxQueue bounds the bytes waiting for the writer, which may hold as much again.
	maxQueue = 32 << 20
	// changeOverhead is about what a queued change costs beside its key and value.
	changeOverhead = 64
)

var errBehind = errors.New("the disk is not keeping up with writes")

// change is a Put, Delete, Commit or Sync in the queue.
type change struct {
	key    []byte       // nil for a Sync
	sealed []byte       // nil for a Delete
	done   chan<- error // set for a Commit or Sync
}

func (c change) writes() bool { return c.key != nil }

func (c change) size() int { return len(c.key) + len(c.sealed) + changeOverhead }

// Put copies a record into the queue and returns. If the queue is full, the disk nearly so or the
// value too large, the key is deleted instead, so that an older value is not taken for this one.
func (s *Store) Put(t Table, key, value []byte) {
	if len(key) > MaxKey {
		return
	}
	c := change{key: diskKey(t, key)}
	if len(value) <= MaxValue {
		c.sealed = seal(c.key, value)
	}
	s.enqueue(c)
}

// Delete queues the removal of a record. While the disk cannot be written, it waits in memory.
func (s *Store) Delete(t Table, key []byte) {
	if len(key) <= MaxKey {
		s.enqueue(change{key: diskKey(t, key)})
	}
}

// Commit writes a record after everything queued, and syncs it to disk or fails. It may use the
// reserve of space that Puts leave free.
func (s *Store) Commit(t Table, key, value []byte) error {
	if len(key) > MaxKey || len(value) > MaxValue {
		return fmt.Errorf("record too large to store: the limits are %d bytes of key and %d of value", MaxKey, MaxValue)
	}
	key = diskKey(t, key)
	return s.await(change{key: key, sealed: seal(key, value)})
}

// Sync returns once everything queued is synced to disk. A dropped Put is not an error here;
// Health reports those.
func (s *Store) Sync() error { return s.await(change{}) }

// Health says why writes are being dropped, or is nil. Except for damage, it clears by itself
// once the cause is gone.
func (s *Store) Health() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return ErrClosed
	case s.halted != nil:
		return s.halted
	case s.health == nil && s.overflowed:
		return errBehind
	}
	return s.health
}

func (s *Store) await(c change) error {
	done := make(chan error, 1)
	c.done = done
	if !s.enqueue(c) {
		return ErrClosed
	}
	wait.Nudge(s.urgent)
	return <-done
}

// enqueue reports whether the store is still open.
func (s *Store) enqueue(c change) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	if c.done == nil && c.sealed != nil && s.queueBytes+c.size() > maxQueue {
		c.sealed, s.overflowed = nil, true
	}
	s.queue, s.queueBytes = append(s.queue, c), s.queueBytes+c.size()
	if s.queueBytes > maxBatch {
		wait.Nudge(s.urgent)
	} else if len(s.queue) == 1 {
		wait.Nudge(s.queued)
	}
	return true
}

package upstream

import (
	"context"
	"slices"
	"sort"
	"sync"
)

// slots is a concurrency limit with a bounded priority queue.
type slots struct {
	Limits

	mu      sync.Mutex
	running int
	waiting []*waiter // by priority, then by arrival
}

type waiter struct {
	priority int
	turn     chan error // gets nil with a slot, or errQueueFull when pushed out
}

func (s *slots) load() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running + len(s.waiting)
}

// tryAcquire takes a slot if one is free now.
func (s *slots) tryAcquire() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.take()
}

func (s *slots) take() bool {
	if s.running == s.Concurrency {
		return false
	}
	s.running++
	return true
}

// acquire waits for a slot.
func (s *slots) acquire(ctx context.Context, priority int) error {
	w, err := s.join(priority)
	if w == nil {
		return err
	}
	select {
	case err := <-w.turn:
		return err
	case <-ctx.Done():
		if !s.leave(w) && <-w.turn == nil {
			s.release()
		}
		return ctx.Err()
	}
}

// join takes a free slot, or else returns a place in the queue. A full queue
// drops its least urgent call, so background work cannot lock the rest out.
func (s *slots) join(priority int) (*waiter, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.take() {
		return nil, nil
	}
	place := sort.Search(len(s.waiting), func(i int) bool { return s.waiting[i].priority < priority })
	if place == s.Queue {
		return nil, errQueueFull
	}
	w := &waiter{priority, make(chan error, 1)}
	if s.waiting = slices.Insert(s.waiting, place, w); len(s.waiting) > s.Queue {
		s.waiting[s.Queue].turn <- errQueueFull
		s.waiting = s.waiting[:s.Queue]
	}
	return w, nil
}

// leave reports whether w was still in the queue.
func (s *slots) leave(w *waiter) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.waiting, w)
	if i >= 0 {
		s.waiting = slices.Delete(s.waiting, i, i+1)
	}
	return i >= 0
}

// release hands a slot to the first in the queue, or frees it.
func (s *slots) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		s.running--
		return
	}
	s.waiting[0].turn <- nil
	s.waiting = s.waiting[1:]
}

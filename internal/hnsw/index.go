// Package hnsw finds the stored int8 vectors nearest to a query by cosine.
//
// A small index is a list that is scanned. A large one is a hierarchical
// navigable small-world graph whose links all run both ways, so that a node can
// be removed outright: there are no lasting tombstones and no rebuilds.
//
// Changing a graph takes as long as a search, so Add and Remove only note the
// change, and [Index.Tidy] carries it out.
package hnsw

import (
	"sync"
	"sync/atomic"
)

const (
	// An index starts a graph above graphAbove entries and gives it up below
	// listBelow. The gap keeps a steady size from switching back and forth.
	graphAbove = 4096
	listBelow  = 1024
)

// Index is a set of vectors of one size, each with a value. The zero Index is
// empty and ready. It is safe for concurrent use.
type Index[V any] struct {
	mu    sync.RWMutex
	list  list[V]
	graph *graph[V] // nil while the index is small
}

// Entry is a stored value, and the handle by which it is removed.
type Entry[V any] struct {
	Value   V
	slot    uint32 // its place in the list or the graph; changes as others leave
	removed atomic.Bool
}

// Removed reports whether Remove was called for the entry.
func (e *Entry[V]) Removed() bool { return e.removed.Load() }

// Match is an entry and its cosine with the query.
type Match[V any] struct {
	*Entry[V]
	Similarity float32
}

// Query describes a search.
type Query[V any] struct {
	Vector []int8
	// K is the most matches to return.
	K int
	// Floor is the least similarity of a match. It also bounds the work of
	// looking past entries that Accept refuses.
	Floor float32
	// Accept, if set, says which values may match. It runs under the index's
	// lock, so it must be quick and must not use the index.
	Accept func(V) bool
	// Beam is the most nodes that a graph search keeps in view: wider is slower
	// and misses less, and as wide as the index is a full scan. Zero means DefaultBeam.
	Beam int
}

// Len returns the number of entries.
func (x *Index[V]) Len() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.len()
}

func (x *Index[V]) len() int {
	if x.graph == nil {
		return len(x.list.members)
	}
	return len(x.list.members) + x.graph.len - len(x.graph.leaving)
}

// Add stores a copy of the vector, which must have the size of the others.
// Searches find it at once.
func (x *Index[V]) Add(vector []int8, value V) *Entry[V] {
	e, p := &Entry[V]{Value: value}, newPoint(vector)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.list.add(e, p)
	if x.graph == nil && len(x.list.members) > graphAbove {
		x.graph = newGraph[V](len(vector))
	}
	return e
}

// Remove deletes the entry, so that no later search finds it. It does nothing
// if the entry was removed before.
func (x *Index[V]) Remove(e *Entry[V]) {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case e.removed.Swap(true):
	case x.list.holds(e):
		x.list.remove(e.slot)
	default:
		x.graph.leaving = append(x.graph.leaving, e)
	}
}

// Search returns the accepted entries nearest to the query, nearest first.
func (x *Index[V]) Search(q Query[V]) []Match[V] {
	if q.K <= 0 {
		return nil
	}
	best := results[V]{Query: q, point: newPoint(q.Vector)}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)

	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.graph != nil {
		x.graph.search(&best, s)
	}
	x.list.search(&best, s)
	return best.matches
}

// Package hnsw finds the stored int8 vectors nearest to a query by cosine.
//
// A small index is a list that is scanned. A large one is a hierarchical
// navigable small-world graph whose links all run both ways, so that a node can
// be removed outright: there are no tombstones and no rebuilds.
package hnsw

import "sync"

const (
	// An index starts a graph above graphAbove entries and gives it up below
	// listBelow. The gap keeps a steady size from switching back and forth.
	graphAbove = 4096
	listBelow  = 1024

	// movesPerAdd entries go from the list to the graph with each Add, so no
	// single call pays for the switch.
	movesPerAdd = 3
)

// Index is a set of vectors of one size, each with a value. The zero Index is
// empty and ready. It is safe for concurrent use.
type Index[V any] struct {
	// writer admits one Add or Remove at a time. Its holder may read without
	// mu, which it takes only to change something, so searches run on while an
	// insertion looks for its neighbours.
	writer sync.Mutex
	mu     sync.RWMutex
	list   list[V]
	graph  *graph[V] // nil while the index is small
}

// Entry is a stored value, and the handle by which it is removed.
type Entry[V any] struct {
	Value V
	slot  uint32 // its place in the list or the graph; changes as others leave
}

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
	if x.graph == nil {
		return len(x.list.members)
	}
	return len(x.list.members) + x.graph.len
}

// Add stores a copy of the vector, which must have the size of the others.
func (x *Index[V]) Add(vector []int8, value V) *Entry[V] {
	x.writer.Lock()
	defer x.writer.Unlock()

	e := &Entry[V]{Value: value}
	x.mu.Lock()
	x.list.add(e, newPoint(vector))
	if x.graph == nil && len(x.list.members) > graphAbove {
		x.graph = newGraph[V](len(vector))
	}
	x.mu.Unlock()

	if x.graph != nil {
		for range min(movesPerAdd, len(x.list.members)) {
			x.moveToGraph()
		}
	}
	return e
}

// moveToGraph moves the list's last entry.
func (x *Index[V]) moveToGraph() {
	last := len(x.list.members) - 1
	e, p := x.list.at(last)
	neighbours := x.graph.plan(p)

	x.mu.Lock()
	defer x.mu.Unlock()
	x.graph.insert(e, p, neighbours)
	x.list.remove(uint32(last))
}

// Remove deletes the entry and frees its memory. It does nothing if the entry
// was removed before.
func (x *Index[V]) Remove(e *Entry[V]) {
	x.writer.Lock()
	defer x.writer.Unlock()
	x.mu.Lock()
	defer x.mu.Unlock()

	switch {
	case x.list.holds(e):
		x.list.remove(e.slot)
	case x.graph != nil && x.graph.holds(e):
		x.graph.remove(e.slot)
	}
	if g := x.graph; g != nil && g.len+len(x.list.members) < listBelow {
		x.list.reserve(listBelow, g.dim)
		for slot := range uint32(g.len) {
			x.list.add(g.node(slot).entry, g.point(slot))
		}
		x.graph = nil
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

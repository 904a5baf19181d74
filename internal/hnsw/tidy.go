package hnsw

import "slices"

// Backlog returns how many added entries wait for Tidy, and how many removed
// ones. Every search scans the former, and the latter still take memory.
func (x *Index[V]) Backlog() (added, removed int) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.graph == nil {
		return 0, 0
	}
	return len(x.list.members), len(x.graph.leaving)
}

// Tidy takes one removed entry out of the graph and puts one added entry in. It
// reports whether there was anything to do.
func (x *Index[V]) Tidy() bool {
	x.mu.RLock()
	g := x.graph
	x.mu.RUnlock()
	if g == nil {
		return false
	}
	g.writer.Lock()
	defer g.writer.Unlock()

	x.mu.Lock()
	freed := x.graph == g && x.free()
	if x.graph != g || len(x.list.members) == 0 {
		x.mu.Unlock()
		return freed
	}
	e, p := x.list.at(len(x.list.members) - 1)
	p.vector = slices.Clone(p.vector)
	x.mu.Unlock()

	neighbours := g.plan(p)

	x.mu.Lock()
	defer x.mu.Unlock()
	if !e.Removed() {
		x.list.remove(e.slot)
		g.insert(e, p, neighbours)
	}
	return true
}

// free drops a removed node, or the whole graph if few entries are left. It
// reports whether it did either.
func (x *Index[V]) free() bool {
	g := x.graph
	switch last := len(g.leaving) - 1; {
	case x.len() < listBelow:
		x.list.reserve(x.len(), g.dim)
		for slot := range uint32(g.len) {
			if e := g.node(slot).entry; !e.Removed() {
				x.list.add(e, g.point(slot))
			}
		}
		x.graph = nil
	case last < 0:
		g.leaving = nil
		return false
	default:
		g.remove(g.leaving[last].slot)
		g.leaving = slices.Delete(g.leaving, last, last+1)
	}
	return true
}

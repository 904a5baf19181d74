package hnsw

import (
	"errors"
	"fmt"
	"slices"
)

// Check returns an error if the index's structure is inconsistent. It reads
// everything, so it is for tests and benchmarks.
func (x *Index[V]) Check() error {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for i := range x.list.members {
		if e, p := x.list.at(i); int(e.slot) != i || p.scale != newPoint(p.vector).scale {
			return fmt.Errorf("list slot %d holds the entry of slot %d, or another's vector", i, e.slot)
		}
	}
	if x.graph == nil {
		return nil
	}
	return x.graph.check()
}

func (g *graph[V]) check() error {
	if g.len == 0 {
		return nil
	}
	if int(g.root) >= g.len {
		return errors.New("the root is not a node")
	}
	for slot := range uint32(len(g.pages) * pageSize) {
		e, p := g.node(slot).entry, g.point(slot)
		switch {
		case int(slot) >= g.len && e != nil:
			return fmt.Errorf("free slot %d holds an entry", slot)
		case int(slot) >= g.len:
		case e == nil || e.slot != slot || p.scale != newPoint(p.vector).scale:
			return fmt.Errorf("slot %d holds another's entry or vector", slot)
		default:
			if err := g.checkLinks(slot); err != nil {
				return err
			}
		}
	}
	if n := g.reachable(); n != g.len {
		return fmt.Errorf("only %d of %d nodes can be reached", n, g.len)
	}
	return nil
}

func (g *graph[V]) checkLinks(slot uint32) error {
	for layer := range g.top(slot) + 1 {
		neighbours := g.links(slot, layer).all()
		for i, n := range neighbours {
			switch {
			case n == slot || slices.Contains(neighbours[:i], n):
				return fmt.Errorf("layer %d: node %d links to itself, or twice to %d", layer, slot, n)
			case int(n) >= g.len || g.top(n) < layer:
				return fmt.Errorf("layer %d: node %d links to %d, which is not there", layer, slot, n)
			case !g.links(n, layer).has(slot):
				return fmt.Errorf("layer %d: node %d links to %d, but not the reverse", layer, slot, n)
			}
		}
	}
	return nil
}

// reachable counts the nodes that layer 0 connects with the root.
func (g *graph[V]) reachable() int {
	seen, queue := make([]bool, g.len), []uint32{g.root}
	seen[g.root] = true
	for i := 0; i < len(queue); i++ {
		for _, n := range g.links(queue[i], 0).all() {
			if !seen[n] {
				seen[n], queue = true, append(queue, n)
			}
		}
	}
	return len(queue)
}

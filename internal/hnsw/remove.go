package hnsw

import "slices"

// A node with ampleLinks does not replace one that it loses.
const ampleLinks = 24

// remove deletes a node and mends the hole on each of its layers.
func (g *graph[V]) remove(slot uint32) {
	for layer := g.top(slot); layer >= 0; layer-- {
		former := *g.links(slot, layer)
		for _, n := range former.all() {
			g.disconnect(slot, n, layer)
			if g.root == slot {
				g.root = n
			}
		}
		g.mend(former.all(), layer)
		for _, n := range former.all() {
			g.replenish(n, former.all(), layer)
		}
	}
	g.vacate(slot)
}

// mend joins the former neighbours of a removed node by the shortest links
// that connect them all (Prim's algorithm, with existing links free), so every
// path through that node has a way round.
func (g *graph[V]) mend(slots []uint32, layer int) {
	const linked = 2                // more than any cosine
	var nearest [maxLinks]candidate // for each slot, the best among those joined
	for i := range slots {
		nearest[i].similarity = -linked
	}
	for joined := 1; joined < len(slots); joined++ {
		last := slots[joined-1]
		p, lastLinks, best := g.point(last), g.links(last, layer), joined
		for i := joined; i < len(slots); i++ {
			if lastLinks.has(slots[i]) {
				nearest[i] = candidate{last, linked}
			} else if nearest[i].similarity < linked {
				if similarity := p.cosine(g.point(slots[i])); similarity > nearest[i].similarity {
					nearest[i] = candidate{last, similarity}
				}
			}
			if nearest[i].similarity > nearest[best].similarity {
				best = i
			}
		}
		slots[joined], slots[best] = slots[best], slots[joined]
		nearest[joined], nearest[best] = nearest[best], nearest[joined]
		if nearest[joined].similarity < linked {
			g.connect(slots[joined], nearest[joined].slot, layer)
		}
	}
}

// replenish gives a node that lost a link, and has few, a new one to the nearest
// of the others that lies in a new direction. Without it churn thins the graph.
func (g *graph[V]) replenish(slot uint32, others []uint32, layer int) {
	own := g.links(slot, layer)
	if own.len >= ampleLinks {
		return
	}
	candidates := slices.DeleteFunc(g.rank(make([]candidate, 0, maxLinks), slot, others), func(c candidate) bool {
		return c.slot == slot || own.has(c.slot) || g.links(c.slot, layer).full()
	})
	if i := slices.IndexFunc(candidates, func(c candidate) bool { return !g.shadowed(c, own.all()) }); i >= 0 {
		g.connect(slot, candidates[i].slot, layer)
	} else if own.len < minLinks && len(candidates) > 0 {
		g.connect(slot, candidates[0].slot, layer)
	}
}

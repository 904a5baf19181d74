package hnsw

import "slices"

var (
	// A new node takes up to newLinks of the buildBeam nodes nearest to it.
	buildBeam = 100
	newLinks  = 16

	// A node with minLinks or fewer is not made to give one up, so outliers,
	// which are nobody's near neighbour, stay easy to find.
	minLinks = 8

	// One node in layerRatio is also on the next layer.
	layerRatio = 16

	// Vectors more similar than this count as copies of each other.
	copies float32 = 0.9995
)

// plan draws the layers of a new node and picks its neighbours on each. It
// changes nothing that a search reads.
func (g *graph[V]) plan(p point) [][]candidate {
	top := 0
	for g.random.IntN(layerRatio) == 0 {
		top++
	}
	neighbours := make([][]candidate, top+1)
	if g.len == 0 {
		return neighbours
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	g.descend(p, top, s)
	for layer := min(top, g.top(g.root)); layer >= 0; layer-- {
		g.walk(p, layer, buildBeam, s)
		neighbours[layer] = g.diverse(s.beam)
	}
	return neighbours
}

// diverse picks, nearest first, the candidates that lie in different
// directions, and tops them up to minLinks.
func (g *graph[V]) diverse(candidates []candidate) []candidate {
	picked := make([]candidate, 0, newLinks)
	for _, c := range candidates {
		if len(picked) < newLinks && !g.shadowed(c, picked) {
			picked = append(picked, c)
		}
	}
	for _, c := range candidates {
		if len(picked) < minLinks && !slices.Contains(picked, c) {
			picked = append(picked, c)
		}
	}
	return picked
}

// shadowed reports whether one of the others is the better way to c.
func (g *graph[V]) shadowed(c candidate, others []candidate) bool {
	p, limit := g.point(c.slot), min(c.similarity, copies)
	return slices.ContainsFunc(others, func(other candidate) bool {
		return p.cosine(g.point(other.slot)) > limit
	})
}

func (g *graph[V]) insert(e *Entry[V], p point, neighbours [][]candidate) {
	slot := g.push(node[V]{e, make([]links, len(neighbours)-1)}, p)
	for layer, candidates := range neighbours {
		for _, c := range candidates {
			g.connect(slot, c.slot, layer)
		}
	}
	if g.len == 1 || g.top(slot) > g.top(g.root) {
		g.root = slot
	}
}

// connect links two nodes, at the cost of another link where one is full.
func (g *graph[V]) connect(a, b uint32, layer int) {
	for _, slot := range [...]uint32{a, b} {
		if g.links(slot, layer).full() {
			g.makeRoom(slot, layer)
		}
	}
	if !g.links(a, layer).has(b) {
		g.links(a, layer).add(b)
		g.links(b, layer).add(a)
	}
}

// makeRoom cuts one link of a full node. The node that it led to stays two
// steps away, through a new link if need be, so no part of the graph is cut off.
func (g *graph[V]) makeRoom(slot uint32, layer int) {
	cut := g.leastUseful(slot, layer)
	g.disconnect(slot, cut, layer)
	neighbours := g.links(slot, layer).all()
	if slices.ContainsFunc(neighbours, g.links(cut, layer).has) {
		return
	}
	p, best := g.point(cut), candidate{slot, -2}
	for _, n := range neighbours {
		if g.links(n, layer).len < maxLinks-1 {
			if similarity := p.cosine(g.point(n)); similarity > best.similarity {
				best = candidate{n, similarity}
			}
		}
	}
	if best.slot != slot {
		g.connect(cut, best.slot, layer)
	}
}

func (g *graph[V]) disconnect(a, b uint32, layer int) {
	g.links(a, layer).drop(b)
	g.links(b, layer).drop(a)
}

// leastUseful returns the neighbour that a full node can best do without.
func (g *graph[V]) leastUseful(slot uint32, layer int) uint32 {
	var buffer [maxLinks]candidate
	p, neighbours := g.point(slot), buffer[:0]
	for _, n := range g.links(slot, layer).all() {
		neighbours = append(neighbours, candidate{n, p.cosine(g.point(n))})
	}
	slices.SortFunc(neighbours, nearestFirst)
	fallback, found := neighbours[len(neighbours)-1].slot, false
	for i, c := range slices.Backward(neighbours) {
		if int(g.links(c.slot, layer).len) <= minLinks {
			continue
		}
		if g.shadowed(c, neighbours[:i]) {
			return c.slot
		}
		if !found {
			fallback, found = c.slot, true
		}
	}
	return fallback
}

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

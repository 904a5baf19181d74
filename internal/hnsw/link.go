package hnsw

import "slices"

const (
	// A new node links to between minLinks and newLinks of the buildBeam nodes
	// nearest to it. This beam does not narrow: a node with a few close relatives
	// would see only them, and get no link that leads out of the family.
	buildBeam = 80
	minLinks  = 8
	newLinks  = 16

	// A node with scantLinks or fewer is not made to give one up, so outliers,
	// which are nobody's near neighbour, stay attached. It is well below minLinks,
	// or new nodes would crowd out the best links of a popular one.
	scantLinks = 2

	// One node in layerRatio is also on the next layer.
	layerRatio = 16

	// Vectors more similar than this count as copies of each other.
	copies = 0.9995
)

// plan draws the layers of a new node and picks its neighbours on each. It
// changes nothing that a search reads.
func (g *graph[V]) plan(p point) [][]uint32 {
	top := 0
	for g.random.IntN(layerRatio) == 0 {
		top++
	}
	neighbours := make([][]uint32, top+1)
	if g.len == 0 {
		return neighbours
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	g.descend(p, top, s)
	for layer := min(top, g.top(g.root)); layer >= 0; layer-- {
		g.walk(p, layer, goal{width: buildBeam}, s)
		neighbours[layer] = g.diverse(s.beam)
	}
	return neighbours
}

// diverse picks, nearest first, the candidates that lie in different
// directions, and tops them up to minLinks.
func (g *graph[V]) diverse(candidates []candidate) []uint32 {
	picked := make([]uint32, 0, newLinks)
	for _, c := range candidates {
		if len(picked) < newLinks && !g.shadowed(c, picked) {
			picked = append(picked, c.slot)
		}
	}
	for _, c := range candidates {
		if len(picked) < minLinks && !slices.Contains(picked, c.slot) {
			picked = append(picked, c.slot)
		}
	}
	return picked
}

// shadowed reports whether one of the others is the better way to c.
func (g *graph[V]) shadowed(c candidate, others []uint32) bool {
	p, limit := g.point(c.slot), min(c.similarity, copies)
	return slices.ContainsFunc(others, func(other uint32) bool {
		return p.cosine(g.point(other)) > limit
	})
}

// rank appends the others to an empty buffer, nearest to the node first.
func (g *graph[V]) rank(buffer []candidate, slot uint32, others []uint32) []candidate {
	p := g.point(slot)
	for _, other := range others {
		buffer = append(buffer, candidate{other, p.cosine(g.point(other))})
	}
	slices.SortFunc(buffer, nearestFirst)
	return buffer
}

func (g *graph[V]) insert(e *Entry[V], p point, neighbours [][]uint32) {
	n := node[V]{entry: e}
	if len(neighbours) > 1 {
		n.upper = new(make([]links, len(neighbours)-1))
	}
	slot := g.push(n, p)
	for layer, slots := range neighbours {
		for _, n := range slots {
			g.connect(slot, n, layer)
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
	for _, c := range g.rank(make([]candidate, 0, maxLinks), cut, neighbours) {
		// Two free places, since one may have just been made for the caller.
		if g.links(c.slot, layer).len < maxLinks-1 {
			g.connect(cut, c.slot, layer)
			return
		}
	}
}

func (g *graph[V]) disconnect(a, b uint32, layer int) {
	g.links(a, layer).drop(b)
	g.links(b, layer).drop(a)
}

// leastUseful returns the neighbour that a full node can best do without: the
// farthest that a nearer one shadows, or else the farthest.
func (g *graph[V]) leastUseful(slot uint32, layer int) uint32 {
	ranked := g.rank(make([]candidate, 0, maxLinks), slot, g.links(slot, layer).all())
	var slots [maxLinks]uint32
	for i, c := range ranked {
		slots[i] = c.slot
	}
	fallback, found := slots[maxLinks-1], false
	for i, c := range slices.Backward(ranked) {
		if g.links(c.slot, layer).len <= scantLinks {
			continue
		}
		if g.shadowed(c, slots[:i]) {
			return c.slot
		}
		if !found {
			fallback, found = c.slot, true
		}
	}
	return fallback
}

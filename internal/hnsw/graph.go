package hnsw

import (
	"math/rand/v2"
	"slices"
	"sync"
)

const (
	// maxLinks and their count fill two cache lines.
	maxLinks = 31
	pageSize = 256
)

// graph keeps its nodes in slots 0 to len-1, with no holes. The slots lie in
// pages, so growing copies no vectors and shrinking frees whole pages.
type graph[V any] struct {
	// writer admits one Tidy at a time. Its holder reads the nodes without the
	// index's lock, so searches run on while an insertion looks for its neighbours.
	writer  sync.Mutex
	leaving []*Entry[V] // removed, but still nodes; under the index's lock

	dim    int
	len    int
	pages  []page[V]
	root   uint32 // where every search starts: a node of the top layer
	random *rand.Rand
}

// page keeps each kind of data apart: a search reads only what it needs, and
// the garbage collector has only the nodes to scan. They are slices because a
// pointer to an array is checked by reading it, which would miss the cache.
type page[V any] struct {
	vectors []int8
	scales  []float32
	links   []links // on layer 0
	nodes   []node[V]
}

type node[V any] struct {
	entry *Entry[V]
	upper *[]links // on layers 1 and up, which few nodes reach
}

// links are a node's neighbours on one layer. If a lists b, b lists a.
type links struct {
	len   uint32
	slots [maxLinks]uint32
}

func (l *links) all() []uint32        { return l.slots[:l.len] }
func (l *links) full() bool           { return l.len == maxLinks }
func (l *links) has(slot uint32) bool { return slices.Contains(l.all(), slot) }

func (l *links) add(slot uint32) {
	l.slots[l.len] = slot
	l.len++
}

func (l *links) replace(old, slot uint32) {
	l.slots[slices.Index(l.all(), old)] = slot
}

func (l *links) drop(slot uint32) {
	l.replace(slot, l.slots[l.len-1])
	l.len--
}

func newGraph[V any](dim int) *graph[V] {
	return &graph[V]{dim: dim, random: rand.New(rand.NewPCG(1, 2))}
}

func (g *graph[V]) node(slot uint32) *node[V] {
	return &g.pages[slot/pageSize].nodes[slot%pageSize]
}

func (g *graph[V]) point(slot uint32) point {
	p, i := &g.pages[slot/pageSize], int(slot%pageSize)
	return point{p.vectors[i*g.dim:][:g.dim], p.scales[i]}
}

func (g *graph[V]) links(slot uint32, layer int) *links {
	if layer == 0 {
		return &g.pages[slot/pageSize].links[slot%pageSize]
	}
	return &(*g.node(slot).upper)[layer-1]
}

// top returns the highest layer that the node is on.
func (g *graph[V]) top(slot uint32) int {
	if upper := g.node(slot).upper; upper != nil {
		return len(*upper)
	}
	return 0
}

func (g *graph[V]) put(slot uint32, n node[V], p point, base links) {
	page, i := &g.pages[slot/pageSize], int(slot%pageSize)
	copy(page.vectors[i*g.dim:], p.vector)
	page.scales[i], page.links[i], page.nodes[i] = p.scale, base, n
	n.entry.slot = slot
}

// push stores a node that has no links yet in a new slot.
func (g *graph[V]) push(n node[V], p point) uint32 {
	if g.len == len(g.pages)*pageSize {
		g.pages = append(g.pages, page[V]{
			vectors: make([]int8, pageSize*g.dim),
			scales:  make([]float32, pageSize),
			links:   make([]links, pageSize),
			nodes:   make([]node[V], pageSize),
		})
	}
	slot := uint32(g.len)
	g.len++
	g.put(slot, n, p, links{})
	return slot
}

// vacate gives the slot of a node that has no links left to the last node.
func (g *graph[V]) vacate(slot uint32) {
	g.len--
	last := uint32(g.len)
	if slot != last {
		g.put(slot, *g.node(last), g.point(last), *g.links(last, 0))
		for layer := range g.top(slot) + 1 {
			for _, neighbour := range g.links(slot, layer).all() {
				g.links(neighbour, layer).replace(last, slot)
			}
		}
		if g.root == last {
			g.root = slot
		}
	}
	*g.node(last) = node[V]{}
	// Half a page of slack, so that a steady size does not allocate.
	if n := len(g.pages) - 1; g.len+pageSize/2 <= n*pageSize {
		g.pages = slices.Delete(g.pages, n, n+1)
	}
}

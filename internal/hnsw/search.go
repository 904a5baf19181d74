package hnsw

import (
	"cmp"
	"slices"
	"sync"

	"github.com/sooner-llm/sooner/internal/kernel"
)

// DefaultBeam is the beam of a Query that sets none.
const DefaultBeam = 64

var (
	// upperBeam is more than the usual 1: a greedy descent gets stuck among
	// near-duplicates, which prompts made from one template are.
	upperBeam = 4
)

const cacheLine = 64

// candidate is a node and its similarity to the point in question.
type candidate struct {
	slot       uint32
	similarity float32
}

func nearestFirst(a, b candidate) int { return cmp.Compare(b.similarity, a.similarity) }

// scratch is the working memory of one search.
type scratch struct {
	beam    []candidate // nearest first
	seen    []uint64    // a bit for each slot; all clear between walks
	visited []uint32    // the slots whose bits are set
	dots    [pageSize]int32
	touched int8 // keeps the compiler from dropping the loads in touch
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// expanded marks the slot of a beam candidate whose links were followed.
const expanded = 1 << 31

// search offers r the nearest nodes. Refused nodes guide the walk like any
// other; when they crowd the beam, it is widened and the walk goes on.
func (g *graph[V]) search(r *results[V], s *scratch) {
	width := max(cmp.Or(r.Beam, DefaultBeam), r.K)
	// A walk visits some ten nodes for each that it keeps, and a scan reads
	// several in the time of one visit.
	if widest := g.len / 32; width <= widest {
		g.descend(r.point, 0, s)
		for ; width <= widest; width *= 4 {
			g.walk(r.point, 0, width, s)
			if g.collect(r, s.beam) {
				return
			}
			r.matches = r.matches[:0]
		}
	}
	g.scan(r, s)
}

// collect offers r the beam. It gives up if half of the beam is refused, since
// the far end of a beam is the part least likely to be complete; or if it ends
// in a tie, since copies of one vector may have filled it and stopped the walk.
func (g *graph[V]) collect(r *results[V], beam []candidate) (complete bool) {
	if n := len(beam); n > 1 && beam[n-1].similarity == beam[n-2].similarity {
		return false
	}
	for i, c := range beam {
		if !r.wants(c.similarity) {
			break
		}
		r.offer(g.node(c.slot).entry, c.similarity)
		if refused := i + 1 - len(r.matches); 2*refused > len(beam) {
			return false
		}
	}
	return true
}

func (g *graph[V]) scan(r *results[V], s *scratch) {
	for start := 0; start < g.len; start += pageSize {
		page, dots := &g.pages[start/pageSize], s.dots[:min(pageSize, g.len-start)]
		kernel.DotMany(r.Vector, page.vectors[:len(dots)*g.dim], dots)
		for i, dot := range dots {
			if similarity := float32(dot) * (r.point.scale * page.scales[i]); r.wants(similarity) {
				r.offer(page.nodes[i].entry, similarity)
			}
		}
	}
}

// descend leaves in the beam the nodes from which to walk the given layer.
func (g *graph[V]) descend(p point, layer int, s *scratch) {
	s.beam = append(s.beam[:0], candidate{g.root, p.cosine(g.point(g.root))})
	for above := g.top(g.root); above > layer; above-- {
		g.walk(p, above, upperBeam, s)
	}
}

// walk follows links from the nodes in the beam until it holds the nearest
// that can be found, at most width of them.
func (g *graph[V]) walk(p point, layer, width int, s *scratch) {
	if words := g.len/64 + 1; len(s.seen) < words {
		s.seen = make([]uint64, words+words/4)
	}
	beam, seen, visited := s.beam, s.seen, s.visited[:0]
	for _, c := range beam {
		seen[c.slot/64] |= 1 << (c.slot % 64)
		visited = append(visited, c.slot)
	}
	for next := 0; next < len(beam); {
		if beam[next].slot&expanded != 0 {
			next++
			continue
		}
		neighbours := g.links(beam[next].slot, layer).all()
		beam[next].slot |= expanded

		// Whether a neighbour is new is a coin toss, so this loop does not branch on it.
		known, n := len(visited), len(visited)
		visited = slices.Grow(visited, maxLinks)[:n+maxLinks]
		for _, slot := range neighbours {
			word := seen[slot/64]
			seen[slot/64] = word | 1<<(slot%64)
			visited[n] = slot
			n += int(^word >> (slot % 64) & 1)
		}
		visited = visited[:n]

		s.touched += g.touch(visited[known:])
		for _, slot := range visited[known:] {
			similarity := p.cosine(g.point(slot))
			if len(beam) < width {
				beam = append(beam, candidate{})
			} else if similarity <= beam[len(beam)-1].similarity {
				continue
			}
			i := len(beam) - 1
			for ; i > 0 && beam[i-1].similarity < similarity; i-- {
				beam[i] = beam[i-1]
			}
			beam[i] = candidate{slot, similarity}
			next = min(next, i)
		}
	}
	for _, slot := range visited {
		seen[slot/64] = 0
	}
	for i := range beam {
		beam[i].slot &^= expanded
	}
	s.beam, s.visited = beam, visited
}

// touch reads a byte from each cache line of the nodes' vectors. A walk waits
// mostly for memory, and these loads wait together instead of one by one.
func (g *graph[V]) touch(slots []uint32) (sum int8) {
	for _, slot := range slots {
		vector := g.point(slot).vector
		for i := 0; i < len(vector); i += cacheLine {
			sum += vector[i]
		}
	}
	return sum
}

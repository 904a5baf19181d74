package hnsw

import (
	"cmp"

	"github.com/sooner-llm/sooner/internal/kernel"
)

// DefaultBeam is the beam of a Query that sets none.
const DefaultBeam = 128

// upperBeam is more than the usual 1: a greedy descent gets stuck among
// near-duplicates, which prompts made from one template are.
const upperBeam = 4

// search offers r the nearest nodes. Refused nodes guide the walk like any
// other; when they are in the way, the walk goes on with a wider beam.
func (g *graph[V]) search(r *results[V], s *scratch) {
	if width := max(cmp.Or(r.Beam, DefaultBeam), r.K); width < g.len {
		g.descend(r.point, 0, s)
		g.walk(r.point, 0, goal{width: width, matches: r.K, floor: r.Floor}, s)
		if g.collect(r, s.beam, width, 0) {
			return
		}
		// A walk visits some ten nodes for each that it keeps, and a scan reads
		// several in the time of one visit.
		for ; width <= g.len/32; width *= 4 {
			g.walk(r.point, 0, goal{width: width}, s)
			// The far half of a beam is the part least likely to be complete.
			if g.collect(r, s.beam, width, width/2) {
				return
			}
		}
	}
	g.scan(r, s)
}

// collect offers r the beam, and reports whether that settles the search. It
// does not if too many are refused, or if the beam is full and ends in a tie:
// copies of one vector may have crowded out the way on.
func (g *graph[V]) collect(r *results[V], beam []candidate, width, maxRefused int) bool {
	if n := len(beam); n == width && n > 1 && beam[n-1].similarity == beam[n-2].similarity {
		return false
	}
	for i, c := range beam {
		if !r.wants(c.similarity) {
			break
		}
		r.offer(g.node(c.slot).entry, c.similarity)
		if refused := i + 1 - len(r.matches); refused > maxRefused {
			r.matches = r.matches[:0]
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
		g.walk(p, above, goal{width: upperBeam}, s)
	}
}

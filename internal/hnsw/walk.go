package hnsw

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/sooner-llm/sooner/internal/kernel"
)

const (
	// A walk that seeks matches drops the nodes more than reach times as far as
	// those it has, but for the nearest minBeam. A question with a close match,
	// which is easy to find, then costs a fraction of one without.
	reach   = 1.6
	minBeam = 8

	// A walk gathers at least minBatch nodes, if it can, before it reads their
	// vectors, so that it waits for memory once for them all.
	minBatch = 16
)

// candidate is a node and its similarity to the point in question.
type candidate struct {
	slot       uint32
	similarity float32
}

// expanded marks the slot of a beam candidate whose links were followed.
const expanded = 1 << 31

func nearestFirst(a, b candidate) int { return cmp.Compare(b.similarity, a.similarity) }

// scratch is the working memory of one search.
type scratch struct {
	beam    []candidate // nearest first
	seen    []uint64    // a bit for each slot; all clear between walks
	visited []uint32    // the slots whose bits are set
	dots    [pageSize]int32
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// goal says which nodes a walk keeps in its beam: the nearest, up to width. If
// matches is set, only that many at or above the floor are needed in the end.
type goal struct {
	width, matches int
	floor          float32
}

// trim drops from the beam what the goal no longer needs. It also returns the
// similarity that another node must exceed to join.
func (g goal) trim(beam []candidate) ([]candidate, float32) {
	bar := float32(-math.MaxFloat32)
	if least := max(minBeam, g.matches); g.matches > 0 && len(beam) >= least {
		worstMatch := max(beam[g.matches-1].similarity, min(beam[0].similarity, g.floor))
		bar = min(1-reach*(1-worstMatch), beam[least-1].similarity)
		for beam[len(beam)-1].similarity < bar {
			beam = beam[:len(beam)-1]
		}
	}
	if len(beam) >= g.width {
		beam, bar = beam[:g.width], beam[g.width-1].similarity
	}
	return beam, bar
}

// walk follows links from the nodes in the beam until none leads to a node that
// the goal would keep.
func (g *graph[V]) walk(p point, layer int, goal goal, s *scratch) {
	if words := g.len/64 + 1; len(s.seen) < words {
		s.seen = make([]uint64, words+words/4)
	}
	beam, bar := goal.trim(s.beam)
	for _, c := range beam {
		s.visit([]uint32{c.slot})
	}
	var vectors [minBatch + maxLinks][]int8
	var scales [minBatch + maxLinks]float32
	for next := 0; next < len(beam); {
		known := len(s.visited)
		for ; next < len(beam) && len(s.visited)-known < minBatch; next++ {
			if c := &beam[next]; c.slot&expanded == 0 {
				s.visit(g.links(c.slot, layer).all())
				c.slot |= expanded
			}
		}
		unseen := s.visited[known:]
		for i, slot := range unseen {
			q := g.point(slot)
			vectors[i], scales[i] = q.vector, q.scale
			prefetch(unsafe.Pointer(unsafe.SliceData(q.vector)), g.dim)
		}
		kernel.DotEach(p.vector, vectors[:len(unseen)], s.dots[:])
		for n, slot := range unseen {
			similarity := float32(s.dots[n]) * (p.scale * scales[n])
			if similarity <= bar {
				continue
			}
			prefetch(unsafe.Pointer(g.links(slot, layer)), int(unsafe.Sizeof(links{})))
			i := len(beam)
			for beam = append(beam, candidate{}); i > 0 && beam[i-1].similarity < similarity; i-- {
				beam[i] = beam[i-1]
			}
			beam[i], next = candidate{slot, similarity}, min(next, i)
			beam, bar = goal.trim(beam)
		}
	}

	for i := range beam {
		beam[i].slot &^= expanded
	}
	for _, slot := range s.visited {
		s.seen[slot/64] = 0
	}
	s.beam, s.visited = beam, s.visited[:0]
}

// visit marks the slots as seen, and adds those that were not to visited.
func (s *scratch) visit(slots []uint32) {
	known := len(s.visited)
	visited, seen, n := slices.Grow(s.visited, len(slots))[:known+len(slots)], s.seen, known
	// Whether a slot is new is a coin toss, so this loop does not branch on it.
	for _, slot := range slots {
		word := seen[slot/64]
		seen[slot/64] = word | 1<<(slot%64)
		visited[n] = slot
		n += int(^word >> (slot % 64) & 1)
	}
	s.visited = visited[:n]
}

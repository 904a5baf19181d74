package hnsw

import "github.com/sooner-llm/sooner/internal/kernel"

// list holds vectors back to back, to be scanned.
type list[V any] struct {
	members []member[V]
	vectors []int8
}

type member[V any] struct {
	entry *Entry[V]
	scale float32
}

func (l *list[V]) holds(e *Entry[V]) bool {
	return int(e.slot) < len(l.members) && l.members[e.slot].entry == e
}

func (l *list[V]) at(i int) (*Entry[V], point) {
	dim := len(l.vectors) / len(l.members)
	return l.members[i].entry, point{l.vectors[i*dim:][:dim], l.members[i].scale}
}

func (l *list[V]) add(e *Entry[V], p point) {
	n := len(l.members)
	if n == cap(l.members) {
		// An eighth, where append would double: most lists stay tiny, and there
		// may be a million of them.
		l.reserve(n+n/8+1, len(p.vector))
	}
	e.slot = uint32(n)
	l.members, l.vectors = append(l.members, member[V]{e, p.scale}), append(l.vectors, p.vector...)
}

// remove fills the slot with the last member.
func (l *list[V]) remove(slot uint32) {
	last := len(l.members) - 1
	if int(slot) != last {
		_, hole := l.at(int(slot))
		moved, p := l.at(last)
		copy(hole.vector, p.vector)
		l.members[slot], moved.slot = l.members[last], slot
	}
	dim := len(l.vectors) / len(l.members)
	l.members[last] = member[V]{}
	l.members, l.vectors = l.members[:last], l.vectors[:last*dim]
	if 2*last <= cap(l.members) {
		l.reserve(last, dim)
	}
}

func (l *list[V]) search(r *results[V], s *scratch) {
	dim := len(r.Vector)
	for start := 0; start < len(l.members); start += len(s.dots) {
		members := l.members[start:min(start+len(s.dots), len(l.members))]
		dots := s.dots[:len(members)]
		kernel.DotMany(r.Vector, l.vectors[start*dim:][:len(members)*dim], dots)
		for i, m := range members {
			if similarity := float32(dots[i]) * (r.point.scale * m.scale); r.wants(similarity) {
				r.offer(m.entry, similarity)
			}
		}
	}
}

// reserve moves the list to memory with room for exactly n members.
func (l *list[V]) reserve(n, dim int) {
	l.members = append(make([]member[V], 0, n), l.members...)
	l.vectors = append(make([]int8, 0, n*dim), l.vectors...)
}

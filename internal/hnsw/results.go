package hnsw

import "slices"

// results gathers the best matches of one query.
type results[V any] struct {
	Query[V]
	point   point
	matches []Match[V]
}

// wants reports whether an accepted entry this similar would be kept.
func (r *results[V]) wants(similarity float32) bool {
	if len(r.matches) == r.K {
		return similarity > r.matches[r.K-1].Similarity
	}
	return similarity >= r.Floor
}

// offer keeps a wanted entry if it is accepted.
func (r *results[V]) offer(e *Entry[V], similarity float32) {
	if e.Removed() || r.Accept != nil && !r.Accept(e.Value) {
		return
	}
	if r.matches == nil {
		r.matches = make([]Match[V], 0, min(r.K, 16))
	}
	r.matches = r.matches[:min(len(r.matches), r.K-1)]
	similarity = min(similarity, 1)
	i := len(r.matches)
	for i > 0 && r.matches[i-1].Similarity < similarity {
		i--
	}
	r.matches = slices.Insert(r.matches, i, Match[V]{e, similarity})
}

package hnsw

import "testing"

// A popular question, its rewording, and enough looser variants to fill it.
func TestVariantsDoNotCrowdOutTheNearestLink(t *testing.T) {
	f, g := newFixture(t, 64), newGraph[int](64)
	push := func(spread float64) uint32 {
		return g.push(node[int]{entry: new(Entry[int])}, newPoint(Quantize(f.near(f.topics[0], spread))))
	}
	withLinks := func(slot uint32, n int) uint32 {
		for range n {
			g.connect(slot, push(2), 0)
		}
		return slot
	}
	popular, rewording := push(0), withLinks(push(0.1), newLinks)
	g.connect(popular, rewording, 0)
	for range 2 * maxLinks {
		g.connect(popular, withLinks(push(0.5), minLinks-1), 0)
	}
	if !g.links(popular, 0).has(rewording) {
		t.Error("a full node gave up the link to its nearest neighbour")
	}
	if err := g.check(); err != nil {
		t.Error(err)
	}
}

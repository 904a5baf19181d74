package semcache

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

func TestGraphIsBuiltAndFreedInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 4200
		c := newCache(t, &custom{name: "mine"})
		q := embed(t, c, question)
		c.Add(here, q, -1)
		random := rand.New(rand.NewPCG(1, 2))
		for v := range n {
			// Vectors that vary in few places make a graph quickly.
			other := Question{text: "another", origin: q.origin, quantized: make([]int8, len(q.quantized))}
			for i := range 3 {
				other.quantized[i] = int8(random.IntN(255) - 127)
			}
			c.Add(here, &other, v)
		}
		check := func(stage string) {
			if r := lookUp(t, c, variant, Options[int]{}); !r.Hit || r.Value != -1 {
				t.Errorf("%s: got %+v, want a hit", stage, r)
			}
			time.Sleep(time.Minute)
			if added, removed := c.scope(here).Backlog(); added+removed > 0 {
				t.Errorf("%s: %d added and %d removed entries were left waiting", stage, added, removed)
			}
		}
		check("grown")
		for v := range n {
			c.Remove(v)
		}
		check("emptied")
	})
}

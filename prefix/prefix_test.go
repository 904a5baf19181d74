package prefix

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	_ "github.com/sooner-llm/sooner/internal/testenv/seeded"
	"pgregory.net/rapid"
)

func keyOf(parts ...[]byte) Key {
	c := NewChain()
	defer c.Close()
	for _, part := range parts {
		c.Add(part)
		c.Link() // taking a link must not disturb the chain
	}
	return c.Link()
}

func TestChainTellsPartsApart(t *testing.T) {
	part := rapid.Custom(func(t *rapid.T) []byte {
		return bytes.Repeat([]byte{1}, rapid.SampledFrom([]int{0, 1, 2, 255, 256, 257, 5000}).Draw(t, "size"))
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := rapid.SliceOfN(part, 0, 3).Draw(t, "a"), rapid.SliceOfN(part, 0, 3).Draw(t, "b")
		if (keyOf(a...) == keyOf(b...)) != slices.EqualFunc(a, b, bytes.Equal) {
			t.Fatal("keys must be equal exactly when the parts are")
		}
		c := NewChain()
		defer c.Close()
		for _, p := range a {
			c.AddString(string(p))
		}
		if c.Link() != keyOf(a...) {
			t.Fatal("strings and bytes hash differently")
		}
	})
}

func numbered(i int) Key { return Key{byte(i), byte(i >> 8), byte(i >> 16)} }

func TestCacheAccountsForEveryValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 1000
		cache := NewCache[int](limit)
		sizes, next := map[int]int64{}, 0
		key := rapid.Map(rapid.IntRange(0, 20), numbered)
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				next++
				sizes[next] = rapid.Int64Range(1, limit+100).Draw(t, "size")
				for _, v := range cache.Put(key.Draw(t, "key"), next, sizes[next], 1) {
					delete(sizes, v)
				}
			},
			"delete": func(t *rapid.T) {
				k := key.Draw(t, "key")
				v, ok := cache.Get(k)
				if cache.Delete(k, -1) || cache.Delete(k, v) != ok {
					t.Fatal("Delete must remove the given value and no other")
				}
				delete(sizes, v)
			},
			"": func(t *rapid.T) {
				var sum int64
				for _, v := range cache.Values() {
					sum += sizes[v]
				}
				if n, held := cache.Size(); n != len(sizes) || held != sum || held > limit {
					t.Fatalf("%d entries of %d bytes; want %d of %d", n, held, len(sizes), sum)
				}
			},
		})
	})
}

func TestCacheFindsEveryKeyAsItGrowsAndShrinks(t *testing.T) {
	const keys = 3000
	cache, held, random := NewCache[int](keys), map[int]bool{}, rand.New(rand.NewPCG(1, 2))
	for _, share := range []float64{0.9, 0.5, 0.01, 0.6, 0} {
		for _, i := range random.Perm(keys) {
			if held[i] = random.Float64() < share; held[i] {
				cache.Put(numbered(i), i, 1, 1)
			} else {
				cache.Delete(numbered(i), i)
			}
		}
		for i, want := range held {
			if v, ok := cache.Get(numbered(i)); ok != want || ok && v != i {
				t.Fatalf("key %d gave %d, %v; held: %v", i, v, ok, want)
			}
		}
	}
	if len(cache.table.heads) != minChains || cap(cache.table.slots) > minChains {
		t.Errorf("an empty cache keeps %d chains and room for %d slots", len(cache.table.heads), cap(cache.table.slots))
	}
}

func TestEvictionKeepsWhatSavesMost(t *testing.T) {
	cache := NewCache[int](1000)
	for i := range 100 {
		if i < 50 {
			cache.Put(numbered(i), i, 1, 100) // dear
		} else {
			cache.Put(numbered(i), i, 1, 1) // cheap, but popular
		}
	}
	for i := 100; i < 10_000; i++ {
		cache.Put(numbered(i), i, 1, 1)
		cache.Touch(numbered(50 + i%50))
	}
	for i := range 100 {
		if _, ok := cache.Get(numbered(i)); !ok {
			t.Errorf("entry %d was evicted by one-off entries", i)
		}
	}
}

package semcache

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cespare/xxhash/v2"
)

type embedFunc func(ctx context.Context, text string) ([]float32, error)

// custom is a user's embedder. It sums a random vector for each word until it
// is given a fault, which lets it pass the self-check and fail later.
type custom struct {
	name  string
	fault atomic.Pointer[embedFunc]
	calls atomic.Int32
}

func (c *custom) Name() string { return c.name }

func (c *custom) Embed(ctx context.Context, text string) ([]float32, error) {
	c.calls.Add(1)
	if fault := c.fault.Load(); fault != nil {
		return (*fault)(ctx, text)
	}
	return sumOfWords(text), nil
}

func (c *custom) with(fault embedFunc) *custom {
	c.fault.Store(&fault)
	return c
}

func sumOfWords(text string) []float32 {
	vector := make([]float32, 384)
	for word := range strings.FieldsSeq(strings.ToLower(strings.TrimRight(text, "?.! "))) {
		random := rand.New(rand.NewPCG(xxhash.Sum64String(word), 0))
		for i := range vector {
			vector[i] += random.Float32() - 0.5
		}
	}
	return vector
}

func newCache(tb testing.TB, e Embedder) *Cache[int] {
	tb.Helper()
	c, err := New[int](tb.Context(), e)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { checkConsistent(tb, c) })
	return c
}

// checkConsistent compares the cache's maps, indexes and byte count with each other.
func checkConsistent(tb testing.TB, c *Cache[int]) {
	indexed := 0
	for _, s := range c.scopes {
		if err := s.Check(); err != nil || s.Len() == 0 {
			tb.Errorf("a scope of %d entries: %v", s.Len(), err)
		}
		indexed += s.Len()
	}
	if indexed != c.Len() {
		tb.Errorf("%d entries are indexed, of %d", indexed, c.Len())
	}
	held := map[*stored]bool{}
	for _, e := range c.entries {
		held[&e.Value.stored] = true
	}
	for _, s := range c.encodings.cache.Keys() {
		if !held[s] {
			tb.Errorf("the token vectors of %q outlived it", s.text)
		}
	}
}

func embed(tb testing.TB, c *Cache[int], text string) *Question {
	tb.Helper()
	q, err := c.Embed(tb.Context(), text)
	if err != nil {
		tb.Fatal(err)
	}
	return q
}

// here is the scope of tests that need only one.
var here = [32]byte{1}

func lookUp(tb testing.TB, c *Cache[int], text string, o Options[int]) Result[int] {
	tb.Helper()
	return c.Lookup(tb.Context(), here, embed(tb, c, text), o)
}

func wantError(tb testing.TB, err error, part string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		tb.Errorf("got error %v, want one with %q", err, part)
	}
}

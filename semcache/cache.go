// Package semcache maps a question to the stored answer of one that means the
// same. It embeds the question, finds the nearest stored ones within a scope,
// and verifies each before serving it: "lock my card" and "unlock my card" have
// nearly the same vector.
//
// A Cache neither expires nor evicts. Its owner does both, through
// [Options.Accept] and [Cache.Remove].
package semcache

import (
	"context"
	"hash/maphash"
	"maps"
	"sync"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/hnsw"
	"github.com/sooner-llm/sooner/internal/verify"
)

// Cache holds values of type V, each under one question in one scope. Questions
// of different scopes are never compared. A value is its entry's identity, so V
// is usually a pointer or an id. A Cache is safe for concurrent use.
type Cache[V comparable] struct {
	embedder  *embedder
	verifier  *verify.Verifier
	encodings *encodings
	tidier    tidier
	seed      maphash.Seed

	// writer admits one change at a time. Its holder reads the maps without mu,
	// which it takes only to change them, so look-ups do not wait for a map
	// to be copied.
	writer  sync.Mutex
	mu      sync.RWMutex
	scopes  map[uint64]*scopeIndex[V]
	entries map[V]*hnsw.Entry[entry[V]]
	peak    int // the most entries that the maps have held
}

type scopeIndex[V comparable] struct {
	key [32]byte
	hnsw.Index[entry[V]]
}

type entry[V comparable] struct {
	stored
	value V
	scope *scopeIndex[V]
}

// stored is an entry's question. Its address names the entry among the encodings.
type stored struct{ text string }

// New returns an empty cache. It first tries the embedder on a few texts, to
// time it and to refuse one whose vectors cannot tell questions apart.
func New[V comparable](ctx context.Context, e Embedder) (*Cache[V], error) {
	checked, err := newEmbedder(ctx, e)
	if err != nil {
		return nil, err
	}
	return &Cache[V]{
		embedder:  checked,
		verifier:  verify.For(checked.name),
		encodings: newEncodings(maxEncodingBytes),
		seed:      maphash.MakeSeed(),
		scopes:    map[uint64]*scopeIndex[V]{},
		entries:   map[V]*hnsw.Entry[entry[V]]{},
	}, nil
}

// EmbedderName returns the name of the cache's embedder.
func (c *Cache[V]) EmbedderName() string { return c.embedder.name }

// Health returns why the embedder's latest call failed, or nil if it worked.
func (c *Cache[V]) Health() error { return c.embedder.guard.health() }

// Embed prepares a text for Lookup and Add. Treat any error as a miss.
//
// It returns [ErrTooLong] for more tokens than a [Model] reads, or more than 500
// bytes for another embedder, and [ErrBusy] under overload. It returns by a
// deadline of 20 times the embedder's usual time, between 1 and 10 seconds,
// whatever the embedder does. While that keeps failing, most calls fail at once.
func (c *Cache[V]) Embed(ctx context.Context, text string) (*Question, error) {
	return c.embedder.embed(ctx, text, newLookup)
}

// Len returns the number of entries.
func (c *Cache[V]) Len() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.entries)
}

// Add stores v as the answer to q, in place of any entry that v had. It ignores
// a question that is nil or from another embedder. Look-ups find the entry at
// once; a large scope's graph takes it in later, in the background.
func (c *Cache[V]) Add(scope [32]byte, q *Question, v V) {
	if c.owns(q) {
		awaitBacklog(c.add(scope, q.text, q.quantized, q.encoding, v), maxBacklog)
	}
}

// Restore is Add for a question saved with [Question.MarshalVector]. It does not
// call the embedder, and returns [ErrOtherEmbedder] if the vector is another's.
// Many calls for one scope slow to the pace at which its graph is built.
func (c *Cache[V]) Restore(scope [32]byte, text string, vector []byte, v V) error {
	quantized, err := unmarshalVector(vector, c.embedder.origin, c.embedder.dim)
	if err == nil {
		awaitBacklog(c.add(scope, text, quantized, nil, v), maxRestoreBacklog)
	}
	return err
}

// Remove deletes v's entry, if it has one, and frees its memory.
func (c *Cache[V]) Remove(v V) {
	c.writer.Lock()
	defer c.writer.Unlock()
	c.remove(v)
}

func (c *Cache[V]) owns(q *Question) bool { return q != nil && q.origin == c.embedder.origin }

// add returns the entry's index. The encoding may be nil.
func (c *Cache[V]) add(scope [32]byte, text string, vector []int8, encoding *encoder.Encoding, v V) *scopeIndex[V] {
	c.writer.Lock()
	defer c.writer.Unlock()
	c.remove(v)
	index := c.scope(scope)
	if index == nil {
		index = &scopeIndex[V]{key: scope}
	}
	e := index.Add(vector, entry[V]{stored{text}, v, index})
	c.encodings.add(&e.Value.stored, encoding)
	c.tidier.note(index)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.scopes[c.hash(scope)], c.entries[v] = index, e
	c.peak = max(c.peak, len(c.entries))
	return index
}

func (c *Cache[V]) remove(v V) {
	e := c.entries[v]
	if e == nil {
		return
	}
	index := e.Value.scope
	index.Remove(e)
	c.encodings.remove(&e.Value.stored)
	c.tidier.note(index)
	emptied := index.Len() == 0 && c.scope(index.key) == index

	c.mu.Lock()
	delete(c.entries, v)
	if emptied {
		delete(c.scopes, c.hash(index.key))
	}
	c.mu.Unlock()

	// A map keeps the memory of its largest size, and so does maps.Clone.
	if len(c.entries) < c.peak/4 {
		scopes, entries := maps.Collect(maps.All(c.scopes)), maps.Collect(maps.All(c.entries))
		c.mu.Lock()
		c.scopes, c.entries, c.peak = scopes, entries, len(entries)
		c.mu.Unlock()
	}
}

// scope returns a scope's index, or nil. The caller holds mu or writer.
func (c *Cache[V]) scope(key [32]byte) *scopeIndex[V] {
	if index := c.scopes[c.hash(key)]; index != nil && index.key == key {
		return index
	}
	return nil
}

// hash stands for a scope in the map, which it makes less than half the size.
// Should two ever share one, the later hides the other, and that costs only misses.
func (c *Cache[V]) hash(scope [32]byte) uint64 { return maphash.Comparable(c.seed, scope) }

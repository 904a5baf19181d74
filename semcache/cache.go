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
	"maps"
	"sync"
	"sync/atomic"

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

	// writer admits one change at a time. Its holder reads the maps without mu,
	// which it takes only to change them, so look-ups do not wait for an index
	// to be updated or a map to be copied.
	writer  sync.Mutex
	mu      sync.RWMutex
	scopes  map[[32]byte]*scopeIndex[V]
	entries map[V]*hnsw.Entry[*entry[V]]
	peak    int // the most entries that the maps have held
}

type scopeIndex[V comparable] struct {
	key [32]byte
	hnsw.Index[*entry[V]]
}

type entry[V comparable] struct {
	stored
	value V
	scope *scopeIndex[V]
}

// stored is an entry's question.
type stored struct {
	text    string
	removed atomic.Bool
}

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
		scopes:    map[[32]byte]*scopeIndex[V]{},
		entries:   map[V]*hnsw.Entry[*entry[V]]{},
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
	return c.embedder.embed(ctx, text)
}

// Len returns the number of entries.
func (c *Cache[V]) Len() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.entries)
}

// Add stores v as the answer to q, in place of any entry that v had. It ignores
// a question that is nil or from another embedder.
func (c *Cache[V]) Add(scope [32]byte, q *Question, v V) {
	if c.owns(q) {
		e := &entry[V]{stored: stored{text: q.text}, value: v}
		c.encodings.add(&e.stored, q.encoding)
		c.add(scope, q.quantized, e)
	}
}

// Restore is Add for a question saved with [Question.MarshalVector]. It does not
// call the embedder, and returns [ErrOtherEmbedder] if the vector is another's.
func (c *Cache[V]) Restore(scope [32]byte, text string, vector []byte, v V) error {
	quantized, err := unmarshalVector(vector, c.embedder.origin, c.embedder.dim)
	if err == nil {
		c.add(scope, quantized, &entry[V]{stored: stored{text: text}, value: v})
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

func (c *Cache[V]) add(scope [32]byte, vector []int8, e *entry[V]) {
	c.writer.Lock()
	defer c.writer.Unlock()
	c.remove(e.value)
	if e.scope = c.scopes[scope]; e.scope == nil {
		e.scope = &scopeIndex[V]{key: scope}
	}
	handle := e.scope.Add(vector, e)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.scopes[scope], c.entries[e.value] = e.scope, handle
	c.peak = max(c.peak, len(c.entries))
}

func (c *Cache[V]) remove(v V) {
	handle := c.entries[v]
	if handle == nil {
		return
	}
	e := handle.Value
	e.removed.Store(true)
	c.encodings.remove(&e.stored)
	e.scope.Remove(handle)

	c.mu.Lock()
	delete(c.entries, v)
	if e.scope.Len() == 0 {
		delete(c.scopes, e.scope.key)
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

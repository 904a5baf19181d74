package semcache

import (
	"math"
	"sync"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sooner-llm/sooner/internal/encoder"
)

// maxEncodingBytes holds the token vectors of about a thousand short questions.
const maxEncodingBytes = 32 << 20

// encodings keeps the token vectors of the entries most recently added or
// verified. They are some fifty times the size of an entry, so the others' are
// computed again when needed.
type encodings struct {
	mu    sync.Mutex
	room  int // bytes left
	cache *simplelru.LRU[*stored, *encoder.Encoding]
}

func newEncodings(bytes int) *encodings {
	c := &encodings{room: bytes}
	// NewLRU fails only for a size below 1.
	c.cache, _ = simplelru.NewLRU(math.MaxInt, func(_ *stored, e *encoder.Encoding) { c.room += bytesOf(e) })
	return c
}

func bytesOf(e *encoder.Encoding) int {
	return 4*(len(e.Vector)+len(e.TokenVectors)) + len(e.Tokens)*int(unsafe.Sizeof(e.Tokens[0]))
}

func (c *encodings) get(s *stored) *encoder.Encoding {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, _ := c.cache.Get(s)
	return e
}

func (c *encodings) add(s *stored, e *encoder.Encoding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e == nil || c.cache.Contains(s) {
		return
	}
	c.cache.Add(s, e)
	for c.room -= bytesOf(e); c.room < 0; {
		c.cache.RemoveOldest()
	}
}

func (c *encodings) remove(s *stored) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cache.Remove(s)
}

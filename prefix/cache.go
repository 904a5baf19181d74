package prefix

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// Cache is the exact cache: values by key, within a limit on bytes. When full it evicts what saves
// least per byte, by GreedyDual-Size-Frequency over a random sample. It is safe for concurrent use.
type Cache[V comparable] struct {
	mu    sync.RWMutex
	table table[V]
	bytes int64
	limit int64
	// tide is the rank of the latest victim. Ranks are counted from it, so an entry that was
	// popular long ago sinks below newer ones in the end.
	tide float64
}

// A slot for a pointer fills one cache line.
type slot[V comparable] struct {
	key     Key
	value   V
	next    place // in its chain
	size    uint32
	density float32       // worth per byte
	uses    atomic.Uint32 // its storing and its hits
	rank    atomic.Uint64 // bits of a float64
}

const evictionSample = 16

// NewCache returns a cache that holds at most limit bytes.
func NewCache[V comparable](limit int64) *Cache[V] {
	return &Cache[V]{table: newTable[V](), limit: limit}
}

// Get returns the key's value. It does not count as a hit until Touch.
func (c *Cache[V]) Get(key Key) (value V, ok bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if s := c.table.find(key); s != nil {
		return s.value, true
	}
	return value, false
}

// Touch counts a hit, which makes the entry worth more.
func (c *Cache[V]) Touch(key Key) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if s := c.table.find(key); s != nil {
		s.use(c.tide)
	}
}

func (s *slot[V]) use(tide float64) {
	s.rank.Store(math.Float64bits(tide + float64(s.uses.Add(1))*float64(s.density)))
}

// Put stores a value of the given size, each hit on which saves worth, in any one unit. It returns
// the values that left: the key's old one, those evicted, or the new one if it can never fit,
// as none of 4 GiB or more does.
func (c *Cache[V]) Put(key Key, value V, size int64, worth float64) (dropped []V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &slot[V]{key: key, value: value, size: uint32(size), density: float32(worth / float64(max(size, 1)))}
	if old := c.table.find(key); old != nil {
		s.uses.Store(old.uses.Load() / 2) // a refreshed answer is still a popular one
		dropped = append(dropped, c.remove(old))
	}
	if size > min(c.limit, math.MaxUint32) {
		return append(dropped, value)
	}
	for c.bytes+size > c.limit {
		dropped = append(dropped, c.remove(c.victim()))
	}
	s.use(c.tide)
	c.table.add(s)
	c.bytes += size
	return dropped
}

// Resize changes the limit, and returns the values that no longer fit.
func (c *Cache[V]) Resize(limit int64) (dropped []V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.limit = limit; c.bytes > limit; {
		dropped = append(dropped, c.remove(c.victim()))
	}
	return dropped
}

func (c *Cache[V]) victim() (least *slot[V]) {
	lowest := math.Inf(1)
	for range evictionSample {
		s := c.table.slots[rand.IntN(len(c.table.slots))]
		if rank := math.Float64frombits(s.rank.Load()); least == nil || rank < lowest {
			least, lowest = s, rank
		}
	}
	// One lucky sample of precious entries must not lift every newcomer above them.
	c.tide += max(lowest-c.tide, 0) / evictionSample
	return least
}

// Delete removes the key if it still holds the value, and reports whether it did.
func (c *Cache[V]) Delete(key Key, value V) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.table.find(key)
	if s == nil || s.value != value {
		return false
	}
	c.remove(s)
	return true
}

func (c *Cache[V]) remove(s *slot[V]) V {
	c.table.remove(s)
	c.bytes -= int64(s.size)
	return s.value
}

// Values returns a snapshot of the values.
func (c *Cache[V]) Values() []V {
	c.mu.RLock()
	defer c.mu.RUnlock()
	values := make([]V, len(c.table.slots))
	for i, s := range c.table.slots {
		values[i] = s.value
	}
	return values
}

// Size returns the number of entries and their bytes.
func (c *Cache[V]) Size() (entries int, bytes int64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.table.slots), c.bytes
}

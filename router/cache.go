package router

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/prefix"
	"github.com/sooner-llm/sooner/semcache"
)

// cache keeps an entry's three homes in step: the exact cache, which owns it, the semantic index
// and the disk.
type cache struct {
	exact    *prefix.Cache[*entry]
	semantic atomic.Pointer[semcache.Cache[*entry]] // nil until the embedder is ready
	ledger   invalidate.Ledger
	disk     *disk
	now      func() time.Time

	// changing makes the disk see changes in the order in which memory did.
	changing sync.Mutex
}

// get returns the key's entry, valid or not.
func (c *cache) get(key prefix.Key) *entry {
	loading := c.disk.loading.Load()
	e, _ := c.exact.Get(key)
	if e == nil && loading {
		if e = c.disk.get(key); e != nil {
			c.restore(e)
			e, _ = c.exact.Get(key)
		}
	}
	return e
}

func (c *cache) valid(e *entry, need invalidate.Need, now time.Time) bool {
	return e != nil && c.ledger.Valid(&e.stamp, need, now) && !e.gone.Load()
}

// alive reports whether an entry could still serve some request.
func (c *cache) alive(e *entry) bool { return c.valid(e, invalidate.Need{Grace: e.grace}, c.now()) }

// put stores a fresh answer, and reports whether it did. The question may be nil.
func (c *cache) put(e *entry, q *semcache.Question) bool {
	var vector []byte
	if q != nil && e.question != "" {
		e.question, vector = q.Text(), q.MarshalVector()
		e.indexed.Store(true)
	}
	e.stamp.Stored = c.now()
	old := c.get(e.key)
	if c.valid(old, invalidate.Need{}, e.stamp.Stored) {
		// With the old tags too, two callers with different tags stop replacing each other's answer.
		if both := slices.Compact(slices.Sorted(slices.Values(slices.Concat(e.stamp.Tags, old.stamp.Tags)))); len(both) <= maxTags {
			e.stamp.Tags = both
		}
	}
	data := c.disk.encode(e, vector)

	var dropped []*entry
	c.changing.Lock()
	old, _ = c.exact.Get(e.key)
	overtaken := old != nil && old.asked.After(e.asked) && c.alive(old)
	stored := !overtaken && c.ledger.Admits(&e.stamp)
	if stored {
		dropped = c.insert(e)
		if stored = !e.gone.Load(); stored {
			c.disk.put(e.key, data)
		}
	}
	c.changing.Unlock()

	c.unindex(dropped...)
	if stored && vector != nil {
		c.index(e, func(sem *semcache.Cache[*entry]) error { sem.Add(e.scope, q, e); return nil })
	}
	return stored
}

// restore takes in an entry from disk, unless memory has a newer one.
func (c *cache) restore(e *entry) {
	var dropped []*entry
	c.changing.Lock()
	if _, held := c.exact.Get(e.key); !held && c.alive(e) {
		dropped = c.insert(e)
	} else if !held {
		c.disk.delete(e.key)
	}
	c.changing.Unlock()
	c.unindex(dropped...)
}

func (c *cache) resize(limit int64) {
	c.changing.Lock()
	dropped := c.bury(c.exact.Resize(limit))
	c.changing.Unlock()
	c.unindex(dropped...)
}

func (c *cache) insert(e *entry) (dropped []*entry) {
	return c.bury(c.exact.Put(e.key, e, e.size(), e.worth()))
}

// bury marks the entries that the exact cache has dropped, and deletes them from the disk.
func (c *cache) bury(dropped []*entry) []*entry {
	for _, d := range dropped {
		d.gone.Store(true)
		c.disk.delete(d.key)
	}
	return dropped
}

// index adds an entry to the semantic index, and undoes that if it was dropped meanwhile.
func (c *cache) index(e *entry, add func(*semcache.Cache[*entry]) error) bool {
	if add(c.semantic.Load()) != nil {
		return false
	}
	e.indexed.Store(true)
	if e.gone.Load() {
		c.unindex(e)
	}
	return true
}

func (c *cache) unindex(entries ...*entry) {
	if sem := c.semantic.Load(); sem != nil {
		for _, e := range entries {
			if e.question != "" {
				sem.Remove(e)
			}
		}
	}
}

// rewrite saves an entry again, with its new vector.
func (c *cache) rewrite(e *entry, vector []byte) {
	data := c.disk.encode(e, vector)
	c.changing.Lock()
	defer c.changing.Unlock()
	if !e.gone.Load() {
		c.disk.put(e.key, data)
	}
}

// forgetAfter is how long an invalidation is remembered. It outlasts any call, since an answer
// older than a forgotten invalidation cannot be stored.
const forgetAfter = 2 * time.Hour

// sweep frees the entries that have expired or been invalidated. Serving never waits for it.
func (c *cache) sweep() {
	began := time.Now()
	for _, e := range c.exact.Values() {
		if c.alive(e) {
			continue
		}
		c.changing.Lock()
		if c.exact.Delete(e.key, e) {
			e.gone.Store(true)
			c.disk.delete(e.key)
		}
		c.changing.Unlock()
		c.unindex(e)
	}
	if c.disk.settled() {
		c.ledger.Forget(began.Add(-forgetAfter), c.disk.eraseMark)
	}
}

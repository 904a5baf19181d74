package router

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/prefix"
	"github.com/sooner-llm/sooner/semcache"
)

// A shelf keeps the entries and invalidations beyond the process: the disk, or a fleet's store.
type shelf interface {
	// load hands over the stored entries. Until it returns, early may find one that it has not reached.
	load(ctx context.Context, restore func(*entry))
	early(key prefix.Key) *entry
	// keeps reports whether there is any use in put. Like delete, that happens in the background.
	keeps() bool
	put(e *entry, data []byte)
	delete(e *entry)
	invalidate(target invalidate.Target) error
	// swept says that every entry which was dead at some time has been deleted.
	swept(began time.Time)
}

// cache keeps an entry's three homes in step: the exact cache, which owns it, the semantic index
// and the shelf.
type cache struct {
	exact    *prefix.Cache[*entry]
	semantic atomic.Pointer[semcache.Cache[*entry]] // nil until the embedder is ready
	ledger   invalidate.Ledger
	shelf    shelf
	disk     *disk // the shelf too, unless there is a fleet
	// current reports whether the ledger is known to be up to date.
	current func() bool
	log     *slog.Logger
	now     func() time.Time

	// changing makes the shelf see changes in the order in which memory did.
	changing sync.Mutex
}

// get returns the key's entry, valid or not.
func (c *cache) get(key prefix.Key) *entry {
	e, _ := c.exact.Get(key)
	if e == nil {
		if e = c.shelf.early(key); e != nil {
			c.restore(e)
		}
		e, _ = c.exact.Get(key) // loading may have reached it, and ended, since the first look
	}
	return e
}

func (c *cache) valid(e *entry, need invalidate.Need, now time.Time) bool {
	return e != nil && c.current() && c.meets(e, need, now)
}

func (c *cache) meets(e *entry, need invalidate.Need, now time.Time) bool {
	return c.ledger.Valid(&e.stamp, need, now) && c.scopeHolds(e, need, now) && !e.gone.Load()
}

// alive reports whether an entry could still serve some request.
func (c *cache) alive(e *entry) bool { return c.meets(e, invalidate.Need{Grace: e.grace}, c.now()) }

// put stores a fresh answer, and reports whether it did. The question may be nil.
func (c *cache) put(e *entry, q *semcache.Question) bool {
	var vector []byte
	if q != nil && e.question != "" {
		e.question, vector = q.Text(), q.MarshalVector()
		e.indexed.Store(true)
	}
	e.answer, e.stamp.Stored = e.answer.Kept(), c.now()
	old := c.get(e.key)
	if c.valid(old, invalidate.Need{}, e.stamp.Stored) {
		// With the old tags too, two callers with different tags stop replacing each other's answer.
		if both := slices.Compact(slices.Sorted(slices.Values(slices.Concat(e.stamp.Tags, old.stamp.Tags)))); len(both) <= maxTags {
			e.stamp.Tags = both
		}
	}
	data := c.encode(e, vector)

	var dropped []*entry
	c.changing.Lock()
	stored := !c.overtaken(e) && c.ledger.Admits(&e.stamp)
	if stored {
		dropped = c.insert(e)
		if stored = !e.gone.Load(); stored && data != nil {
			c.shelf.put(e, data)
		}
	}
	c.changing.Unlock()

	c.unindex(dropped...)
	if stored && vector != nil {
		c.index(e, func(sem *semcache.Cache[*entry]) error { sem.Add(e.scope, q, e); return nil })
	}
	return stored
}

// overtaken reports whether the cache holds the answer to a later request for an entry's key.
func (c *cache) overtaken(e *entry) bool {
	held, _ := c.exact.Get(e.key)
	return held != nil && held.asked.After(e.asked) && c.alive(held)
}

// encode returns an entry as the shelf keeps it, or nil if it does not.
func (c *cache) encode(e *entry, vector []byte) []byte {
	if !c.shelf.keeps() {
		return nil
	}
	data, err := e.marshal(vector)
	if err != nil {
		c.log.Warn("sooner: an entry stays in memory only", "cause", err)
		return nil
	}
	return data
}

// adopt takes in another node's entry, and reports whether it did. Even a dead one ends the entry that
// it replaced.
func (c *cache) adopt(e *entry) bool {
	var dropped []*entry
	c.changing.Lock()
	held, _ := c.exact.Get(e.key)
	adopted := false
	switch {
	case held != nil && held.stamp.ID == e.stamp.ID, c.overtaken(e):
	case c.alive(e):
		dropped, adopted = c.insert(e), true
	case held != nil && c.exact.Delete(e.key, held):
		dropped = c.bury([]*entry{held, e})
	default:
		c.shelf.delete(e)
	}
	c.changing.Unlock()
	c.unindex(dropped...)
	return adopted
}

// restore takes in an entry from disk, unless memory has a newer one.
func (c *cache) restore(e *entry) {
	var dropped []*entry
	c.changing.Lock()
	if _, held := c.exact.Get(e.key); !held && c.alive(e) {
		dropped = c.insert(e)
	} else if !held {
		c.shelf.delete(e)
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

// bury marks the entries that the exact cache has dropped, and deletes them from the shelf.
func (c *cache) bury(dropped []*entry) []*entry {
	for _, d := range dropped {
		d.gone.Store(true)
		c.shelf.delete(d)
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

// indexStored indexes an entry by the vector that came with it, and reports whether it could.
func (c *cache) indexStored(e *entry) bool {
	if c.semantic.Load() == nil {
		return false
	}
	vector := e.vector.Swap(nil)
	return vector != nil && c.index(e, func(sem *semcache.Cache[*entry]) error { return sem.Restore(e.scope, e.question, *vector, e) })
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
	data := c.encode(e, vector)
	c.changing.Lock()
	defer c.changing.Unlock()
	if !e.gone.Load() && data != nil {
		c.shelf.put(e, data)
	}
}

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
			c.shelf.delete(e)
		}
		c.changing.Unlock()
		c.unindex(e)
	}
	c.shelf.swept(began)
}

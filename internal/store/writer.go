package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
)

const (
	// linger lets changes gather, since every batch costs a sync.
	linger = 100 * time.Millisecond
	// recheck is how often an unwell store looks for the cause to be gone.
	recheck = time.Second
	// maxBatch keeps a batch within Badger's limits for a transaction: 15% of a memtable in bytes,
	// and a count that changeOverhead keeps it under.
	maxBatch = 512 << 10
)

// writer is the one goroutine that changes the database.
type writer struct {
	*Store
	// owed are the deletions that the disk could not take, in order. They name only records on
	// disk, once each, so they stay bounded however long that lasts.
	owed   []change
	isOwed map[string]bool

	gauge    gauge
	batches  uint64                 // written since the store was made
	seen     map[string]fs.FileInfo // the tables, as they were when verified
	looked   time.Time              // for changes to them
	verified atomic.Bool            // all of those that Open found
}

// run writes until the store is closed, and returns the error of its last round.
func (w *writer) run() error {
	var retry <-chan time.Time
	wasWell := true
	for {
		select {
		case <-w.queued:
			select {
			case <-time.After(linger):
			case <-w.urgent:
			}
		case <-w.urgent:
		case <-retry:
		}
		w.mu.Lock()
		changes, overflowed, closed := w.queue, w.overflowed, w.closed
		if overflowed && w.health == nil {
			w.health = errBehind
		}
		w.queue, w.queueBytes, w.overflowed = nil, 0, false
		w.mu.Unlock()

		err := w.write(changes)
		health := cmp.Or(err, w.gauge.checkRoom(w.dir, roomToPut))
		if health == nil && overflowed {
			health = errBehind
		}
		if wasWell && health != nil {
			w.log.Warn("the store is dropping writes", "cause", health)
		} else if !wasWell && health == nil {
			w.log.Info("the store is writing again")
		}
		w.mu.Lock()
		w.health = health
		w.mu.Unlock()
		if closed {
			return err
		}
		w.startCompacting()
		if retry, wasWell = nil, health == nil; !wasWell || w.unverified != nil {
			retry = time.After(recheck)
		}
	}
}

// write applies what is owed, then changes, and answers those that wait. After a failure it
// writes nothing more, so the disk never holds a change without the deletions before it.
func (w *writer) write(changes []change) (err error) {
	if err = w.whyHalted(); err == nil && time.Since(w.looked) >= linger && slices.ContainsFunc(changes, change.writes) {
		err, w.looked = w.verifyChanged(), time.Now()
	}
	for len(w.owed) > 0 && err == nil {
		batch := firstBatch(w.owed)
		if err = w.apply(batch); err == nil {
			w.owed = w.owed[len(batch):]
			for _, c := range batch {
				delete(w.isOwed, string(c.key))
			}
		}
	}
	for len(changes) > 0 {
		batch := firstBatch(changes)
		changes = changes[len(batch):]
		if err == nil {
			err = w.apply(batch)
		}
		for _, c := range batch {
			if c.done != nil {
				c.done <- err
			} else if err != nil {
				w.owe(c.key)
			}
		}
	}
	return err
}

func firstBatch(changes []change) []change {
	size := 0
	for i, c := range changes {
		if size += c.size(); size > maxBatch && i > 0 {
			return changes[:i]
		}
	}
	return changes
}

// apply writes one batch, which Badger syncs.
func (w *writer) apply(batch []change) error {
	if !slices.ContainsFunc(batch, change.writes) {
		return nil
	}
	dropPuts := w.gauge.checkRoom(w.dir, roomToPut) != nil
	if dropPuts {
		if err := checkRoom(w.dir, roomToWrite); err != nil {
			return err
		}
	}
	// A disk that has turned read-only refuses this with an error, and Badger's write with a signal.
	if err := writeCount(w.dir, w.batches); err != nil {
		return err
	}
	err := w.use(func() error { return w.commit(batch, dropPuts) })
	if err != nil {
		return fmt.Errorf("write to %s: %w", w.dir, err)
	}
	return writeCount(w.dir, w.batches)
}

func (w *writer) commit(batch []change, dropPuts bool) (err error) {
	txn := w.db.NewTransaction(true)
	defer txn.Discard()
	empty := true
	for _, c := range batch {
		switch {
		case !c.writes():
		case c.sealed != nil && (!dropPuts || c.done != nil):
			err, empty = txn.Set(c.key, c.sealed), false
		case !dropPuts || holds(txn, c.key): // needless tombstones would eat the reserve
			err, empty = txn.Delete(c.key), false
		}
		if err != nil {
			return err
		}
	}
	if empty {
		return nil
	}
	if err := txn.Set(countKey, sealCount(w.batches+1)); err != nil {
		return err
	}
	if err = txn.Commit(); err == nil {
		w.batches++
	}
	return err
}

// owe notes a deletion for later. A halted store has no later, and use passes over it.
func (w *writer) owe(key []byte) {
	_ = w.use(func() error {
		txn := w.db.NewTransaction(false)
		defer txn.Discard()
		if !w.isOwed[string(key)] && holds(txn, key) {
			w.owed, w.isOwed[string(key)] = append(w.owed, change{key: key}), true
		}
		return nil
	})
}

// holds is true when in doubt.
func holds(txn *badger.Txn, key []byte) bool {
	_, err := txn.Get(key)
	return !errors.Is(err, badger.ErrKeyNotFound)
}

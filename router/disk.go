package router

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/sooner-llm/sooner/internal/store"
	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/prefix"
)

// The store's files take up to diskFactor times the live entries' bytes, and diskBase besides.
const (
	diskFactor = 3
	diskBase   = 96 << 20
	leastDisk  = 128 << 20
)

// disk is the copy that outlives the process. Without a store it keeps nothing, and the cache goes
// on in memory.
type disk struct {
	store   *store.Store // nil if there is none, or it failed to open
	ledger  *invalidate.Ledger
	openErr error
	log     *slog.Logger
	loading atomic.Bool
	partial atomic.Bool // some entries could not be read, so invalidations must outlive them
}

// open reads the invalidations and feedback at once, since no entry may be served without them.
func (d *disk) open(dir string, v *verdicts) {
	d.ledger.Record = func(target invalidate.Target, epoch uint64) error {
		return d.commit(store.Invalidations, []byte(target), binary.BigEndian.AppendUint64(nil, epoch))
	}
	s, err := store.Open(filepath.Join(dir, "store"), d.log)
	if err == nil {
		err = s.Scan(store.Invalidations, func(target, epoch []byte) error {
			if len(epoch) != 8 {
				return errors.New("an invalidation's record is damaged")
			}
			d.ledger.Restore(invalidate.Target(target), binary.BigEndian.Uint64(epoch))
			return nil
		})
		if err = cmp.Or(err, v.load(s)); err != nil {
			err = errors.Join(err, s.Close())
		}
	}
	if err != nil {
		d.openErr = err
		d.log.Warn("sooner: caching in memory only", "cause", err)
		return
	}
	d.store = s
	d.loading.Store(true)
}

func (d *disk) load(ctx context.Context, restore func(*entry)) {
	if d.store == nil {
		return
	}
	defer d.loading.Store(false)
	err := d.store.Scan(store.Entries, func(key, data []byte) error {
		if e, err := unmarshalEntry(key, data); err == nil {
			restore(e)
		} else {
			d.log.Warn("sooner: dropping a damaged entry", "cause", err)
			d.store.Delete(store.Entries, key)
		}
		return ctx.Err()
	})
	d.partial.Store(err != nil)
	if err != nil && ctx.Err() == nil {
		d.log.Warn("sooner: some stored entries could not be read", "cause", err)
	}
}

func (d *disk) early(key prefix.Key) *entry {
	if !d.loading.Load() {
		return nil
	}
	data, err := d.store.Get(store.Entries, key[:])
	if err != nil || data == nil {
		return nil
	}
	e, _ := unmarshalEntry(key[:], data) // load reports the damage
	return e
}

func (d *disk) keeps() bool { return d.store != nil }

func (d *disk) put(e *entry, data []byte) { d.write(store.Entries, e.key[:], data) }

func (d *disk) delete(e *entry) { d.erase(store.Entries, e.key[:]) }

func (d *disk) invalidate(target invalidate.Target) error { return d.ledger.Invalidate(target) }

// forgetAfter is how long an invalidation is remembered. It outlasts any call, since an answer
// older than a forgotten invalidation cannot be stored.
const forgetAfter = 2 * time.Hour

func (d *disk) swept(began time.Time) {
	if d.settled() {
		d.ledger.Forget(began.Add(-forgetAfter), func(target invalidate.Target) { d.erase(store.Invalidations, []byte(target)) })
	}
}

// write and erase happen in the background, and may be lost in a crash.
func (d *disk) write(table store.Table, key, value []byte) {
	if d.store != nil {
		d.store.Put(table, key, value)
	}
}

func (d *disk) erase(table store.Table, key []byte) {
	if d.store != nil {
		d.store.Delete(table, key)
	}
}

// commit is synced before it returns. It fails when the store did not open, because that store may
// open later with the entries that this write was meant to stop.
func (d *disk) commit(table store.Table, key, value []byte) error {
	if d.store == nil {
		return d.openErr
	}
	return d.store.Commit(table, key, value)
}

// settled reports whether the disk holds no entry that memory has dropped.
func (d *disk) settled() bool {
	return d.store == nil || !d.loading.Load() && !d.partial.Load() && d.store.Sync() == nil
}

func (d *disk) health() error {
	switch {
	case d.openErr != nil:
		return fmt.Errorf("caching in memory only: %w", d.openErr)
	case d.store == nil:
		return nil
	case d.partial.Load() && d.store.Health() == nil:
		return errors.New("some stored entries could not be read")
	}
	return d.store.Health()
}

func (d *disk) size() int64 {
	if d.store == nil {
		return 0
	}
	return d.store.Size()
}

func (d *disk) close() error {
	if d.store == nil {
		return nil
	}
	return d.store.Close()
}

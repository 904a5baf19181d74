package invalidate

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"
)

// A Target names the entries to drop. Its text is stable, so that a journal can store it.
type Target string

// All is every entry.
const All Target = "all"

// Tag is the entries that carry the tag.
func Tag(tag string) Target { return Target("tag:" + tag) }

// Version is the entries stored under the version.
func Version(version string) Target { return Target("version:" + version) }

// ID is the entry whose stamp has the id.
func ID(id uint64) Target { return Target("id:" + strconv.FormatUint(id, 16)) }

// A Ledger remembers invalidations. The zero value is ready, and keeps them in memory only.
type Ledger struct {
	// Record, when set, makes an invalidation durable before it returns. Hand what it stored to
	// Restore after a restart.
	Record func(target Target, epoch uint64) error

	writing sync.Mutex // orders invalidations without holding up readers during a sync
	mu      sync.RWMutex
	marks   map[Target]uint64
	epoch   uint64
	floor   uint64 // the newest mark that was forgotten
}

// Stamp starts a new entry. Any invalidation that names it from now on voids it.
func (l *Ledger) Stamp(tags, versions []string, ttl time.Duration) Stamp {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return Stamp{ID: rand.Uint64(), Epoch: l.epoch, Tags: tags, Versions: versions, TTL: ttl}
}

// Valid reports whether the stamped entry may serve a request now.
func (l *Ledger) Valid(s *Stamp, need Need, now time.Time) bool {
	return s.Meets(need, now) && !l.Voids(s)
}

// Admits reports whether a finished answer may be stored: nothing voided it on its way, and it is
// not so old that the ledger could have forgotten.
func (l *Ledger) Admits(s *Stamp) bool {
	if l.Voids(s) {
		return false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.floor <= s.Epoch && s.Epoch <= l.epoch
}

// Voids reports whether an invalidation covers the stamped entry.
func (l *Ledger) Voids(s *Stamp) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if s.Epoch >= l.epoch {
		return false
	}
	void := l.marks[All] > s.Epoch || l.marks[ID(s.ID)] > s.Epoch
	for _, tag := range s.Tags {
		void = void || l.marks[Tag(tag)] > s.Epoch
	}
	for _, version := range s.Versions {
		void = void || l.marks[Version(version)] > s.Epoch
	}
	return void
}

// Invalidate voids the target's entries. If Record fails they are still void in this process, but
// could return after a restart, and the error says so.
func (l *Ledger) Invalidate(target Target) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.RLock()
	// Following the clock keeps an epoch that was never recorded from being issued again after a
	// restart, and tells Forget a mark's age.
	epoch := max(l.epoch+1, uint64(time.Now().UnixNano()))
	l.mu.RUnlock()

	var err error
	if l.Record != nil {
		err = l.Record(target, epoch)
	}
	l.Restore(target, epoch)
	if err != nil {
		return fmt.Errorf("the invalidation holds only until a restart, because it could not be recorded: %w", err)
	}
	return nil
}

// Restore applies an invalidation that was recorded earlier.
func (l *Ledger) Restore(target Target, epoch uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.marks == nil {
		l.marks = map[Target]uint64{}
	}
	l.marks[target] = max(l.marks[target], epoch)
	l.epoch = max(l.epoch, epoch)
}

// Forget bounds the ledger by dropping invalidations made before a time, and calls erase for each.
// Call it only when every entry that they void has been deleted for good. The newest always stays,
// since it carries the epoch across restarts.
func (l *Ledger) Forget(before time.Time, erase func(Target)) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	for target, epoch := range l.marks {
		if epoch < uint64(before.UnixNano()) && epoch < l.epoch {
			delete(l.marks, target)
			l.floor = max(l.floor, epoch)
			erase(target)
		}
	}
}

package account

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sooner-llm/sooner/internal/store"
)

// Format is the byte that starts a record, before its JSON. In the table Decisions, a page's key is
// its shelf and its number. In Totals, a point's key is its timeline and its slot.
const Format = 1

var summaryKey = []byte("summary")

type summary struct {
	Totals Totals               `json:"totals"`
	Next   [len(shelfSizes)]int `json:"next"`
}

const (
	// saveEvery is what a crash can lose.
	saveEvery = 2 * time.Second
	// repeatPages is how many pages of exact hits a routine save writes, newest first. Under load the
	// rest are overwritten within the second, so writing them would only tax each hit.
	repeatPages = 4
)

// keepIn loads the books and saves them from then on. The log loads in the background, so that it
// does not delay the first request.
func (b *Books) keepIn(disk *store.Store) (stop func()) {
	b.complain("read", scan(disk, store.Totals, b.loadTotals))
	b.before = b.totals.clone()

	stopping := make(chan struct{})
	var saver sync.WaitGroup
	saver.Go(func() {
		b.complain("read", scan(disk, store.Decisions, b.loadPage))
		close(b.loaded)
		ticks := time.NewTicker(saveEvery)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
				b.save(disk, repeatPages)
			case <-stopping:
				b.save(disk, shelfSizes[repeatShelf]/pageSize)
				return
			}
		}
	})
	return sync.OnceFunc(func() { close(stopping); saver.Wait() })
}

func (b *Books) complain(verb string, err error) {
	if err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.trouble = fmt.Errorf("some totals or logged decisions could not be %s: %w", verb, err)
	}
}

var errRecord = errors.New("a record is damaged, or is from another version of Sooner")

// scan drops the records that it cannot load, since they might hold prompts that are no longer wanted.
func scan(disk *store.Store, table store.Table, load func(key, data []byte) bool) (unread error) {
	err := disk.Scan(table, func(key, value []byte) error {
		if len(value) == 0 || value[0] != Format || !load(key, value[1:]) {
			unread = errRecord
			disk.Delete(table, key)
		}
		return nil
	})
	return cmp.Or(err, unread)
}

func (b *Books) loadTotals(key, data []byte) bool {
	if string(key) != string(summaryKey) {
		return len(key) == 2 && int(key[0]) < len(b.timelines) && int(key[1]) < len(b.timelines[key[0]].points) &&
			json.Unmarshal(data, &b.timelines[key[0]].points[key[1]]) == nil
	}
	var s summary
	if json.Unmarshal(data, &s) != nil {
		return false
	}
	b.totals = s.Totals
	for i, next := range s.Next {
		b.shelves[i].next = max(next, 0) % shelfSizes[i]
	}
	return true
}

func (b *Books) loadPage(key, data []byte) bool {
	var decisions [pageSize]*Decision
	if len(key) != 2 || int(key[0]) >= len(b.shelves) || int(key[1]) >= shelfSizes[key[0]]/pageSize || json.Unmarshal(data, &decisions) != nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &b.shelves[key[0]]
	for i, d := range decisions {
		slot := int(key[1])*pageSize + i
		if d == nil || s.at(slot) != nil { // a new decision got there first
			continue
		}
		if kept := s.put(slot, d); !b.keepPrompts && kept.redact() {
			s.touch(slot)
			b.unsaved = true
		}
	}
	return true
}

// save queues what has changed. It holds the lock to copy a page, and not to encode it.
func (b *Books) save(disk *store.Store, repeatPages int) {
	put := func(table store.Table, key []byte, v any) {
		data, err := json.Marshal(v)
		if b.complain("saved", err); err == nil {
			disk.Put(table, key, append([]byte{Format}, data...))
		}
	}

	b.mu.Lock()
	s, points := summary{Totals: b.totals.clone()}, map[[2]byte]Point{}
	for i := range b.shelves {
		s.Next[i] = b.shelves[i].next
	}
	changed := b.unsaved
	if b.unsaved = false; changed {
		for i := range b.timelines {
			t := &b.timelines[i]
			t.settle()
			for slot := range t.unsaved {
				points[[2]byte{byte(i), byte(slot)}] = t.points[slot]
			}
			clear(t.unsaved)
		}
	}
	b.mu.Unlock()
	if changed {
		put(store.Totals, summaryKey, s)
	}
	for key, point := range points {
		put(store.Totals, key[:], point)
	}

	for i, size := range shelfSizes {
		pages := size / pageSize
		budget := pages
		if i == repeatShelf {
			budget = repeatPages
		}
		for back := 0; back < pages && budget > 0; back++ {
			number := (s.Next[i]/pageSize + pages - back) % pages
			if decisions, ok := b.takeUnsaved(i, number); ok {
				put(store.Decisions, []byte{byte(i), byte(number)}, decisions)
				budget--
			}
		}
	}
}

func (b *Books) takeUnsaved(shelf, number int) (decisions [pageSize]*Decision, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &b.shelves[shelf]
	if s.pages[number] == nil || !s.pages[number].unsaved {
		return decisions, false
	}
	s.pages[number].unsaved = false
	for i := range decisions {
		if d := s.at(number*pageSize + i); d != nil {
			decisions[i] = new(*d)
		}
	}
	return decisions, true
}

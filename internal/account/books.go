package account

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sooner-llm/sooner/internal/store"
)

var (
	// ErrUnknownDecision means that the log does not hold a decision.
	ErrUnknownDecision = errors.New("no such decision in the log, which keeps only the latest; a decision enters it when its answer ends")
	// ErrTooManySteps means that an amendment would take a decision past MaxSteps.
	ErrTooManySteps = fmt.Errorf("a decision holds at most %d steps", MaxSteps)
)

// Books records decisions: as totals, as percentiles, along a timeline and in a log. All but the
// percentiles outlive the process. It is safe for concurrent use.
type Books struct {
	now         func() time.Time
	opened      time.Time
	keepPrompts bool
	before      Totals        // as they were when the books were opened
	loaded      chan struct{} // closed once the log has been read from disk
	close       func()

	mu        sync.Mutex
	totals    Totals
	groups    groups
	timelines [3]timeline
	shelves   [len(shelfSizes)]shelf
	unsaved   bool
	trouble   error
}

// NewBooks opens the books that a store holds, or with a nil store, books in memory. Unless
// keepPrompts is set, decisions are logged [Decision.Redacted], and those already logged become so.
func NewBooks(now func() time.Time, disk *store.Store, keepPrompts bool) *Books {
	b := &Books{
		now: now, opened: now(), keepPrompts: keepPrompts, loaded: make(chan struct{}), close: func() {},
		timelines: newTimelines(), shelves: newShelves(),
	}
	b.totals.Since = b.opened
	if disk == nil {
		close(b.loaded)
	} else {
		b.close = b.keepIn(disk)
	}
	return b
}

// Close hands what is unsaved to the store, which must still be open.
func (b *Books) Close() { b.close() }

// Health says why some of the books could not be read or saved, or is nil.
func (b *Books) Health() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.trouble
}

// KeepsPrompts reports whether the log holds prompt text.
func (b *Books) KeepsPrompts() bool { return b.keepPrompts }

// Record enters a finished decision, and fills in its TokensPerSecond.
func (b *Books) Record(d *Decision) {
	d.TokensPerSecond = d.speed()
	ended := d.Time.UnixNano() + int64(d.Total)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.unsaved = true
	b.totals.Add(d)
	b.groups.add(d)
	for i := range b.timelines {
		b.timelines[i].add(d, ended)
	}
	kept := b.shelves[d.shelf()].add(d)
	if !b.keepPrompts || d.Question == "" { // a question that was withheld must not be quoted either
		kept.redact()
	}
	kept.bound()
}

// Amend adds later steps, or the first-token time that a front end saw, to a logged decision and to
// the percentiles. Of several such times the first stands.
func (b *Books) Amend(id string, steps []Step, userFirstToken time.Duration) error {
	return b.edit(id, func(d *Decision) error {
		if len(d.Steps)+len(steps) > MaxSteps {
			return ErrTooManySteps
		}
		if d.UserFirstToken > 0 || userFirstToken < 0 {
			userFirstToken = 0
		}
		d.Steps, d.UserFirstToken = slices.Concat(d.Steps, steps), d.UserFirstToken+userFirstToken
		d.bound()
		b.groups.amend(d, steps, userFirstToken)
		return nil
	})
}

// Mark notes feedback on a logged decision. Only its latest verdict counts, and once.
func (b *Books) Mark(id string, right bool) {
	_ = b.edit(id, func(d *Decision) error { // of a decision that has left the log, repeats cannot be told
		b.totals.mark(d.Right, -1)
		d.Right = &right
		b.totals.mark(d.Right, 1)
		return nil
	})
}

func (b *Books) edit(id string, change func(*Decision) error) error {
	return b.find(id, func(s *shelf, slot int) error {
		s.touch(slot)
		b.unsaved = true
		return change(s.at(slot))
	})
}

func (b *Books) find(id string, visit func(s *shelf, slot int) error) error {
	id = strings.ToLower(strings.TrimSpace(id))
	<-b.loaded
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.shelves {
		if slot := b.shelves[i].find(id); slot >= 0 {
			return visit(&b.shelves[i], slot)
		}
	}
	return ErrUnknownDecision
}

// Decision returns a logged decision, or ErrUnknownDecision.
func (b *Books) Decision(id string) (d Decision, err error) {
	err = b.find(id, func(s *shelf, slot int) error {
		d = *s.at(slot)
		return nil
	})
	return d, err
}

// Decisions returns up to limit of the latest logged decisions that match, newest first.
func (b *Books) Decisions(limit int, match func(*Decision) bool) []Decision {
	latest := []Decision{}
	for shelf := range b.shelves {
		room := limit
		for d := range b.logged(shelf) {
			if room <= 0 {
				break
			}
			if match == nil || match(d) {
				latest, room = append(latest, *d), room-1
			}
		}
	}
	slices.SortStableFunc(latest, func(a, b Decision) int { return b.Time.Compare(a.Time) })
	return latest[:min(len(latest), max(limit, 0))]
}

// logged yields a shelf's decisions, newest first, each valid until the next. It holds the lock for
// one at a time, so that requests go on.
func (b *Books) logged(shelf int) iter.Seq[*Decision] {
	return func(yield func(*Decision) bool) {
		<-b.loaded
		s, size := &b.shelves[shelf], shelfSizes[shelf]
		b.mu.Lock()
		next := s.next
		b.mu.Unlock()
		var d Decision
		for back := range size {
			b.mu.Lock()
			kept := s.at((next + size - 1 - back) % size)
			if kept != nil {
				d = *kept
			}
			b.mu.Unlock()
			if kept != nil && !yield(&d) {
				return
			}
		}
	}
}

// Totals returns the sums so far.
func (b *Books) Totals() Totals {
	b.mu.Lock()
	t := b.totals.clone()
	b.mu.Unlock()
	// With no price at all, a sum of nothing would read as zero.
	if t.Unpriced > 0 {
		for _, sum := range []*Money{&t.Cost, &t.CostSaved, &t.RoutingSaved, &t.PrefixSaved, &t.ShadowSavings.CostSaved} {
			sum.Unknown = sum.USD == 0
		}
	}
	return t
}

// Latency covers every request since the books were opened.
func (b *Books) Latency() Latency {
	return Latency{Since: b.opened, Groups: b.snapshot().summary(), Tails: b.tails(time.Time{})}
}

func (b *Books) snapshot() *groups {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.groups.clone()
}

// History is a recent period.
type History struct {
	// Latency covers the period's decisions that are still in the log.
	Latency Latency `json:"latency"`
	// Points cover all of its requests, up to a week back, with one for each Step.
	Step   time.Duration `json:"step"`
	Points []Point       `json:"points"`
}

// History returns the period that ends now.
func (b *Books) History(period time.Duration) History {
	now := b.now()
	from, recent := now.Add(-period), new(groups)
	since := from
	for shelf := range b.shelves {
		var oldest time.Time
		n := 0
		for d := range b.logged(shelf) {
			if !d.Time.Before(from) {
				recent.add(d)
				oldest, n = d.Time, n+1
			}
		}
		if shelf == missShelf && n == shelfSizes[shelf] { // the log does not reach back to the start
			since = oldest
		}
	}
	h := History{Latency: Latency{Since: since, Groups: recent.summary(), Tails: b.tails(from)}}

	b.mu.Lock()
	defer b.mu.Unlock()
	i := 0
	for i < len(b.timelines)-1 && b.timelines[i].span() < period {
		i++
	}
	h.Step, h.Points = b.timelines[i].step, b.timelines[i].between(from, now)
	return h
}

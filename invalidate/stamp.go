// Package invalidate answers one question: may this entry still be served?
//
// An entry carries a [Stamp]. Invalidating never visits entries: a [Ledger] notes the moment at
// which a tag, version or id was dropped, and a stamp taken before that moment is void. That takes
// constant time, and also covers answers that were still on their way.
package invalidate

import (
	"slices"
	"time"
)

// A Stamp says under what conditions an answer was made. Get one from [Ledger.Stamp] before the
// work that makes the answer begins.
type Stamp struct {
	ID       uint64
	Epoch    uint64 // the latest invalidation that the answer has taken into account
	Tags     []string
	Versions []string
	Stored   time.Time // zero while the answer is on its way
	TTL      time.Duration
}

// Need is what a request demands of an entry.
type Need struct {
	Tags   []string      // the entry must carry them all, or purging one would miss it
	MaxAge time.Duration // zero leaves it to the entry's own TTL
	Grace  time.Duration // how long past its TTL the entry will still do
}

// clockSlack forgives small steps of the clock. An entry from further in the future has an unknown
// age, since the clock was set back.
const clockSlack = 5 * time.Second

// Meets reports whether the entry is young enough and has the tags. It knows nothing of
// invalidations: see [Ledger.Valid].
func (s *Stamp) Meets(need Need, now time.Time) bool {
	if !s.Stored.IsZero() {
		// The monotonic clock stands still while the machine sleeps, and the wall clock can be set back.
		age := max(now.Sub(s.Stored), time.Duration(now.UnixNano()-s.Stored.UnixNano()))
		if age < -clockSlack || age-need.Grace >= s.TTL || need.MaxAge > 0 && age >= need.MaxAge {
			return false
		}
	}
	for _, tag := range need.Tags {
		if !slices.Contains(s.Tags, tag) {
			return false
		}
	}
	return true
}

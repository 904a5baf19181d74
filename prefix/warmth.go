package prefix

import (
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

// A Trail is the chain of hashes that a provider's prefix cache would see: tools and messages in
// chunks, without parameters. Collisions cost only a poorer choice of replica.
type Trail struct {
	steps []step
	turns []uint64 // the hash at the end of each part
	hash  uint64
	bytes int
	// head and tail hash the two ends of the first long part, each alone.
	head, tail uint64
}

type step struct {
	hash  uint64
	bytes int
}

const (
	chunkBytes = 512
	// cachedFrom is about 1,024 tokens, below which most providers cache nothing.
	cachedFrom = 4096
)

// NewTrail starts a trail for a credential, since providers keep their caches apart by account.
func NewTrail(credential Key) *Trail { return &Trail{hash: xxhash.Sum64(credential[:])} }

// Add appends the tools or one message, given in one or more pieces.
func (t *Trail) Add(pieces ...[]byte) {
	for _, piece := range pieces {
		if t.tail == 0 && len(piece) >= cachedFrom {
			t.head, t.tail = mix(t.hash, xxhash.Sum64(piece[:chunkBytes])), mix(t.hash, xxhash.Sum64(piece[len(piece)-cachedFrom/2:]))
		}
		for len(piece) > 0 {
			// Chunks grow with the prompt, so that a megabyte leaves hundreds of steps.
			n := min(max(chunkBytes, t.bytes/32), len(piece))
			t.hash, t.bytes = mix(t.hash, xxhash.Sum64(piece[:n])), t.bytes+n
			t.steps = append(t.steps, step{t.hash, t.bytes})
			piece = piece[n:]
		}
	}
	t.turns = append(t.turns, t.hash)
}

// After identifies the conversation as it stood after its first n parts.
func (t *Trail) After(n int) uint64 { return t.turns[n-1] }

func mix(a, b uint64) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], a)
	binary.LittleEndian.PutUint64(both[8:], b)
	return xxhash.Sum64(both[:])
}

// Warmth tracks which prefixes are warm at which place, a place being one model at one replica. It
// takes a fixed 4 MB once used. The zero value is ready, and it is safe for concurrent use.
type Warmth struct {
	mu     sync.Mutex
	seen   []sighting // a hash table in which newcomers overwrite
	starts [1024]struct {
		head, tail uint64
		changes    int
	}
	places map[uint64]*habit // by hash of the place
}

type sighting struct {
	hash uint64
	at   int64 // Unix seconds
}

// habit is what a place's cached-token counts have taught.
type habit struct {
	place    uint64
	reports  bool          // it has reported a cached token
	kept     float64       // recent share of the expected tokens that it had kept
	lifetime time.Duration // longest idle time that a prefix has been seen to survive
}

const (
	sightings     = 1 << 18
	leastLifetime = 5 * time.Minute
	mostLifetime  = 24 * time.Hour
)

// Share returns the part of the prompt that was lately sent to the place, and the part that the
// place's own counts suggest it will bill as cached. Many servers report no counts, so the first is
// for choosing a replica and the second for pricing.
func (w *Warmth) Share(t *Trail, place string, now time.Time) (sent, cached float64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	h := w.habit(place)
	sent, _ = w.match(t, h.place, now, h.lifetime)
	if h.reports && t.bytes >= cachedFrom {
		cached = sent * h.kept
	}
	return sent, cached
}

// Repeated returns how many of the trail's parts, from its start, were lately sent to the place whole.
func (w *Warmth) Repeated(t *Trail, place string, now time.Time) (parts int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	h := w.habit(place)
	for parts = len(t.turns); parts > 0; parts-- {
		if idle, seen := w.idle(t.turns[parts-1]^h.place, now); seen && idle <= h.lifetime {
			break
		}
	}
	return parts
}

// Learn notes that the place has read the prompt, and the share of it that it reported as cached.
func (w *Warmth) Learn(t *Trail, place string, cached float64, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen == nil {
		w.seen = make([]sighting, sightings)
	}
	h := w.habit(place)
	if sent, idle := w.match(t, h.place, now, mostLifetime); sent*float64(t.bytes) >= cachedFrom {
		kept := min(cached/sent, 1)
		switch {
		case idle > h.lifetime && kept > 0.5:
			h.lifetime = idle + idle/4
		case idle > leastLifetime && idle <= h.lifetime && kept < 0.5:
			h.lifetime = max(idle*3/4, leastLifetime)
		case idle <= h.lifetime:
			h.kept += (kept - h.kept) / 4
		}
	}
	h.reports = h.reports || cached > 0
	for _, s := range t.steps {
		hash := s.hash ^ h.place
		w.seen[hash%sightings] = sighting{hash, now.Unix()}
	}
}

// match finds the longest prefix seen at a place within a lifetime, and how long it has been idle.
func (w *Warmth) match(t *Trail, place uint64, now time.Time, lifetime time.Duration) (share float64, idle time.Duration) {
	for _, s := range slices.Backward(t.steps) {
		if idle, seen := w.idle(s.hash^place, now); seen && idle <= lifetime {
			return float64(s.bytes) / float64(t.bytes), idle
		}
	}
	return 0, 0
}

func (w *Warmth) idle(hash uint64, now time.Time) (idle time.Duration, seen bool) {
	if w.seen == nil || w.seen[hash%sightings].hash != hash {
		return 0, false
	}
	return now.Sub(time.Unix(w.seen[hash%sightings].at, 0)), true
}

func (w *Warmth) habit(place string) *habit {
	hash := xxhash.Sum64String(place)
	h := w.places[hash]
	if h == nil {
		if w.places == nil || len(w.places) == 1024 { // callers can name any number of models
			w.places = map[uint64]*habit{}
		}
		h = &habit{place: hash, kept: 1, lifetime: leastLifetime}
		w.places[hash] = h
	}
	return h
}

// StartKeepsChanging notes the prompt, and reports whether it is at least the third in a row to have
// this long text behind a different opening, such as a timestamp. A provider can cache none of it.
func (w *Warmth) StartKeepsChanging(t *Trail) bool {
	if t.tail == 0 {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &w.starts[t.tail%uint64(len(w.starts))]
	if s.tail == t.tail && s.head != t.head {
		s.changes++
	} else {
		s.changes = 0
	}
	s.head, s.tail = t.head, t.tail
	return s.changes >= 2
}

package router

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sooner-llm/sooner/internal/fleet"
	"github.com/sooner-llm/sooner/internal/store"
	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/prefix"
)

// Feedback says whether a decision's answer was right. After a wrong semantic hit those two
// questions never share an answer again, in either direction, unless that decision is marked right.
// After any other wrong answer its entry is dropped. It is recorded when it returns, or fails.
func (r *Router) Feedback(decision string, right bool) error {
	id, err := parseDecisionID(decision)
	if err != nil {
		return err
	}
	r.books.Mark(strings.ToLower(strings.TrimSpace(decision)), right)
	switch {
	case id.pairing != pairing{}:
		return r.bar(id.pairing, !right)
	case !right:
		return r.invalidate(invalidate.ID(id.entry))
	}
	return nil
}

// A pairing stands for two questions, whatever their scope, order, letter case or spacing.
type pairing [6]byte

// verdicts is what use has taught: pairings that must not hit, and questions that may.
type verdicts struct {
	// salt keeps a decision's id from confirming a guess at its questions.
	salt atomic.Pointer[string]

	writing sync.Mutex
	mu      sync.RWMutex
	bars    map[pairing]struct{}
	links   *lru.Cache[prefix.Key, link]
}

// A link leads from one request's key to that of a request with the same answer. Unlike a bar it
// holds within one scope and for a time, since two answers can agree today and differ later.
type link struct {
	to   prefix.Key
	made time.Time
}

const (
	saltBytes = 16
	maxLinks  = 100_000
	linkLife  = 7 * 24 * time.Hour

	// The feedback table's keys start with one of these.
	saltRecord, barRecord, linkRecord = 's', 'b', 'l'
)

func (v *verdicts) init(forget func(key []byte)) {
	salt := make([]byte, saltBytes)
	rand.Read(salt)
	v.salt.Store(new(string(salt)))
	v.bars = map[pairing]struct{}{}
	v.links, _ = lru.NewWithEvict(maxLinks, func(from prefix.Key, _ link) { forget(append([]byte{linkRecord}, from[:]...)) })
}

func (v *verdicts) load(s *store.Store) error {
	fresh := v.salt.Load()
	err := s.Scan(store.Feedback, v.apply)
	if err == nil && v.salt.Load() == fresh {
		err = s.Commit(store.Feedback, []byte{saltRecord}, []byte(*fresh))
	}
	return err
}

var errBadFeedback = errors.New("a feedback record is damaged")

// apply takes in a record, of the disk's or the shared store's.
func (v *verdicts) apply(key, value []byte) error {
	if len(key) == 0 {
		return errBadFeedback
	}
	switch kind, name := key[0], key[1:]; {
	case kind == saltRecord && len(value) == saltBytes:
		v.salt.Store(new(string(value)))
	case kind == barRecord && len(name) == len(pairing{}) && len(value) == 1:
		v.mu.Lock()
		defer v.mu.Unlock()
		if delete(v.bars, pairing(name)); value[0] == 1 {
			v.bars[pairing(name)] = struct{}{}
		}
	case kind == linkRecord && len(name) == len(prefix.Key{}) && len(value) == len(name)+8:
		v.links.Add(prefix.Key(name), link{prefix.Key(value), time.Unix(int64(binary.BigEndian.Uint64(value[len(name):])), 0)})
	default:
		return errBadFeedback
	}
	return nil
}

// learnNote applies a record and keeps it on disk, from where it can be given back to a shared store
// that has lost it.
func (r *Router) learnNote(note fleet.Note) {
	if key, value := []byte(note.Key), []byte(note.Value); r.verdicts.apply(key, value) == nil {
		r.cache.disk.write(store.Feedback, key, value)
	}
}

func barNote(p pairing, barred bool) fleet.Note {
	note := fleet.Note{Key: string(barRecord) + string(p[:]), Value: "\x00"}
	if barred {
		note.Value = "\x01"
	}
	return note
}

func (v *verdicts) barNotes() (notes []fleet.Note) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for p := range v.bars {
		notes = append(notes, barNote(p, true))
	}
	return notes
}

func (v *verdicts) pair(a, b string) pairing {
	plain := func(text string) string {
		return strings.ToLower(strings.Join(strings.Fields(strings.TrimRight(text, " \n?.!？。！")), " "))
	}
	a, b = plain(a), plain(b)
	sum := sha256.Sum256([]byte(*v.salt.Load() + min(a, b) + "\n" + max(a, b)))
	sum[0] |= 1 // zero means none
	return pairing(sum[:])
}

func (v *verdicts) barred(a, b string) bool {
	v.mu.RLock()
	none := len(v.bars) == 0
	v.mu.RUnlock()
	return !none && v.forbids(v.pair(a, b))
}

func (v *verdicts) forbids(p pairing) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	_, barred := v.bars[p]
	return barred
}

// bar forbids a pairing, or allows it again.
func (r *Router) bar(p pairing, barred bool) error {
	v := &r.verdicts
	v.writing.Lock()
	defer v.writing.Unlock()
	if !barred && r.fleet != nil { // another node may just have barred it
		if err := r.fleet.note(); err != nil {
			return err
		}
	}
	if !barred && !v.forbids(p) {
		return nil
	}
	note := barNote(p, barred)
	if barred || r.fleet == nil { // were it lifted on this node alone, a second try would seem needless
		r.learnNote(note)
	}
	if r.fleet != nil {
		return r.fleet.note(note)
	}
	return r.cache.disk.commit(store.Feedback, []byte(note.Key), []byte(note.Value))
}

// link lets two requests share an answer from now on.
func (r *Router) link(a, b prefix.Key) {
	now := uint64(r.cache.now().Unix())
	for from, to := range map[prefix.Key]prefix.Key{a: b, b: a} {
		note := fleet.Note{Key: string(linkRecord) + string(from[:]), Value: string(binary.BigEndian.AppendUint64(to[:], now))}
		if r.learnNote(note); r.fleet != nil {
			r.fleet.Share(note)
		}
	}
}

// linked returns the entry of the question that the judge has linked to this one, or nil.
func (r *Router) linked(x *exchange) *entry {
	if l, ok := r.verdicts.links.Get(x.key); ok && x.set.Audit.Link && x.d.Time.Sub(l.made) < linkLife {
		if e := r.cache.get(l.to); e != nil && e.question != "" {
			return e
		}
	}
	return nil
}

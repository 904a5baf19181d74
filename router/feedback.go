package router

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sooner-llm/sooner/internal/store"
	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/prefix"
)

// Feedback says whether a decision's answer was right. After a wrong semantic hit those two
// questions never share an answer again, in either direction, unless that decision is marked right.
// After any other wrong answer its entry is dropped. It is on disk when it returns, or fails.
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
	salt [16]byte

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
	maxLinks = 100_000
	linkLife = 7 * 24 * time.Hour

	// The feedback table's keys start with one of these.
	saltRecord, barRecord, linkRecord = 's', 'b', 'l'
)

func (v *verdicts) init(forget func(key []byte)) {
	rand.Read(v.salt[:])
	v.bars = map[pairing]struct{}{}
	v.links, _ = lru.NewWithEvict(maxLinks, func(from prefix.Key, _ link) { forget(append([]byte{linkRecord}, from[:]...)) })
}

func (v *verdicts) load(s *store.Store) error {
	fresh := v.salt
	err := s.Scan(store.Feedback, func(key, value []byte) error {
		switch kind, name := key[0], key[1:]; {
		case kind == saltRecord && len(value) == len(v.salt):
			v.salt = [16]byte(value)
		case kind == barRecord && len(name) == len(pairing{}) && len(value) == 1:
			if value[0] == 1 {
				v.bars[pairing(name)] = struct{}{}
			}
		case kind == linkRecord && len(name) == len(prefix.Key{}) && len(value) == len(name)+8:
			v.links.Add(prefix.Key(name), link{prefix.Key(value), time.Unix(int64(binary.BigEndian.Uint64(value[len(name):])), 0)})
		default:
			return errors.New("a feedback record is damaged")
		}
		return nil
	})
	if err == nil && v.salt == fresh {
		err = s.Commit(store.Feedback, []byte{saltRecord}, v.salt[:])
	}
	return err
}

func (v *verdicts) pair(a, b string) pairing {
	plain := func(text string) string {
		return strings.ToLower(strings.Join(strings.Fields(strings.TrimRight(text, " \n?.!？。！")), " "))
	}
	a, b = plain(a), plain(b)
	sum := sha256.Sum256([]byte(string(v.salt[:]) + min(a, b) + "\n" + max(a, b)))
	sum[0] |= 1 // zero means none
	return pairing(sum[:])
}

func (v *verdicts) barred(a, b string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if len(v.bars) == 0 {
		return false
	}
	_, barred := v.bars[v.pair(a, b)]
	return barred
}

// bar forbids a pairing, or allows it again.
func (r *Router) bar(p pairing, barred bool) error {
	v := &r.verdicts
	v.writing.Lock()
	defer v.writing.Unlock()
	v.mu.Lock()
	_, was := v.bars[p]
	value := []byte{0}
	if delete(v.bars, p); barred {
		v.bars[p], value[0] = struct{}{}, 1
	}
	v.mu.Unlock()
	if !barred && !was {
		return nil
	}
	return r.cache.disk.commit(store.Feedback, append([]byte{barRecord}, p[:]...), value)
}

// link lets two requests share an answer from now on.
func (r *Router) link(a, b prefix.Key) {
	now := r.cache.now()
	for from, to := range map[prefix.Key]prefix.Key{a: b, b: a} {
		r.verdicts.links.Add(from, link{to, now})
		r.cache.disk.write(store.Feedback, append([]byte{linkRecord}, from[:]...), binary.BigEndian.AppendUint64(to[:], uint64(now.Unix())))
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

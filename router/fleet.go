package router

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/fleet"
	"github.com/sooner-llm/sooner/internal/wait"
	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/prefix"
)

// A SharedStore is where the routers of a fleet keep one cache. The package router/valkey makes one.
type SharedStore = fleet.Store

const (
	defaultMaxLag = time.Second
	leastMaxLag   = 50 * time.Millisecond
)

// member is the shelf of a router in a fleet, and takes in what the other routers do.
type member struct {
	*fleet.Node
	router *Router
	// own is the ledger of the data folder, whose entries the fleet's invalidations do not reach.
	own   invalidate.Ledger
	floor atomic.Uint64
}

func (m *member) start(set *settings) {
	m.Node = fleet.NewNode(set.Store, m, set.MaxLag, *m.router.verdicts.salt.Load(), m.router.log)
	m.Start()
}

func (m *member) load(ctx context.Context, _ func(*entry)) {
	select {
	case <-m.Loaded():
	case <-ctx.Done():
	}
}

// early leaves an entry that is not yet loaded to fleetHit, which has a deadline.
func (m *member) early(prefix.Key) *entry { return nil }

func (m *member) keeps() bool { return true }

func (m *member) put(e *entry, data []byte) {
	if !e.foreign { // nodes with two embedders would rewrite each other's vectors for ever
		left := e.stamp.Stored.Add(e.stamp.TTL).Add(e.grace).Sub(m.router.cache.now())
		m.Put(e.ref(), data, time.Now().Add(left))
	}
}

// delete leaves a sound entry to its author, so that the store holds what the nodes hold between them.
func (m *member) delete(e *entry) {
	if !e.foreign || m.router.cache.ledger.Voids(&e.stamp) {
		m.Delete(e.ref())
	}
}

func (m *member) invalidate(target invalidate.Target) error {
	if err := m.Record(fleet.Additions{Targets: []string{string(target)}}); err != nil {
		return fmt.Errorf("the invalidation could not be recorded in the shared store, so try it again: %w", err)
	}
	return nil
}

// note records feedback, if any, and takes in the other nodes'.
func (m *member) note(notes ...fleet.Note) error {
	if err := m.Record(fleet.Additions{Notes: notes}); err != nil {
		return fmt.Errorf("the feedback could not be recorded in the shared store, so try it again: %w", err)
	}
	return nil
}

// swept forgets the invalidations that the floor stands for.
func (m *member) swept(time.Time) {
	m.router.cache.ledger.Forget(time.Unix(0, int64(m.floor.Load())), func(invalidate.Target) {})
}

func (e *entry) ref() fleet.Ref { return fleet.Ref{Key: e.key, ID: e.stamp.ID} }

func (m *member) Begin() []fleet.Note {
	if m.floor.Load() == 0 {
		m.emptyFolder()
	}
	return m.router.verdicts.barNotes()
}

// emptyFolder keeps the entries of a time without the fleet from coming back in another.
func (m *member) emptyFolder() {
	if err := m.own.Invalidate(invalidate.All); err != nil {
		m.router.log.Warn("sooner: the data folder keeps entries that the fleet's invalidations do not reach", "cause", err)
	}
	disk := m.router.cache.disk
	m.router.background.run(func(ctx context.Context) { disk.load(ctx, disk.delete) })
}

func (m *member) Apply(u fleet.Update) {
	r, ledger := m.router, &m.router.cache.ledger
	for _, mark := range u.NewMarks {
		ledger.Restore(invalidate.Target(mark.Target), mark.Epoch)
	}
	if u.Salt != *r.verdicts.salt.Load() {
		r.learnNote(fleet.Note{Key: string(saltRecord), Value: u.Salt})
	}
	for _, note := range u.NewNotes {
		r.learnNote(note)
	}
	if u.Floor != m.floor.Load() || u.NewMarks != nil {
		ledger.Restore(invalidate.All, u.Floor)
		m.floor.Store(u.Floor)
		wait.Nudge(r.sweepSoon)
	}
}

func (m *member) Holds(ref fleet.Ref) bool {
	e, _ := m.router.cache.exact.Get(ref.Key)
	return e != nil && e.stamp.ID == ref.ID
}

func (m *member) Adopt(shared fleet.Entry) (epoch uint64) {
	r := m.router
	if m.Holds(shared.Ref) {
		return 0
	}
	e, err := unmarshalEntry(shared.Key[:], shared.Data)
	if err != nil {
		r.log.Warn("sooner: passing over an entry of the shared store", "cause", err)
		return 0
	}
	// The store's count of the time left holds even when the author's clock is ahead of this one.
	if stored := r.cache.now().Add(time.Until(shared.Expires)).Add(-e.grace).Add(-e.stamp.TTL); stored.Before(e.stamp.Stored) {
		e.stamp.Stored = stored
	}
	e.foreign = true
	if r.cache.adopt(e) && e.question != "" && !r.cache.indexStored(e) {
		wait.Nudge(r.embedder.backlog)
	}
	return e.stamp.Epoch
}

// fleetHit asks the shared store about a miss. It finds an entry that this node does not hold, or waits
// for an identical call on another node. Failing both, the others wait for this request's flight.
func (r *Router) fleetHit(x *exchange) *hit {
	if r.fleet == nil || !x.mayHit {
		return nil
	}
	known := fleet.Ref{Key: x.key}
	if useless := r.cache.get(x.key); useless != nil && !r.cache.valid(useless, x.need, x.d.Time) {
		known = useless.ref()
	}
	claim := r.fleet.NewClaim(known)
	if x.flight != nil && x.flight.board != nil {
		claim.Contend(x.flight.ctx, x.terms(), x.suits)
	}
	// An answer from another node comes whole, so a stream with a budget must not wait beyond that.
	ctx := x.ctx
	if budget := x.route.budget.FirstToken; budget > 0 && x.streams() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, budget)
		defer cancel()
	}

	var waited bool
	for {
		result := claim.Ask(ctx)
		// An entry may also have come by the announcements meanwhile, and its age counts from now.
		if e := x.stored(); r.cache.valid(e, x.need, r.cache.now()) {
			return x.fromFleet(e, waited)
		}
		if result == fleet.Yours || result == fleet.Elsewhere && !claim.Wait(ctx) {
			break
		}
		waited = waited || result == fleet.Elsewhere
	}
	if own := x.ownKey(); waited && own != x.key { // where a signed answer is kept
		r.fleet.NewClaim(fleet.Ref{Key: own}).Ask(ctx)
		if e := x.stored(); r.cache.valid(e, x.need, r.cache.now()) {
			return x.fromFleet(e, waited)
		}
	}
	if waited {
		x.lap(account.Retry)
		x.note("an identical call on another node left nothing to share in time")
	}
	x.lap(account.ExactLookup)
	return nil
}

// leaseTerms are the part of a call's stamp that decides who can use its answer.
type leaseTerms struct {
	ID       uint64   `json:"id"`
	Epoch    uint64   `json:"epoch"`
	Tags     []string `json:"tags,omitempty"`
	Versions []string `json:"versions,omitempty"`
}

func (x *exchange) terms() string {
	text, _ := json.Marshal(leaseTerms{x.stamp.ID, x.stamp.Epoch, x.stamp.Tags, x.stamp.Versions}) // or else no one waits
	return string(text)
}

// suits holds another node's call to the test for joining a flight on this one.
func (x *exchange) suits(terms string) bool {
	var t leaseTerms
	return json.Unmarshal([]byte(terms), &t) == nil &&
		x.router.cache.ledger.Valid(&invalidate.Stamp{ID: t.ID, Epoch: t.Epoch, Tags: t.Tags, Versions: t.Versions}, x.need, x.d.Time)
}

func (x *exchange) fromFleet(e *entry, waited bool) *hit {
	h, stage := &hit{entry: e, outcome: account.Exact, reason: "identical request, from the shared store"}, account.ExactLookup
	if waited {
		h.outcome, h.reason, stage = account.Joined, "identical request in progress on another node", account.Wait
	}
	x.lap(stage)
	if h = x.take(h); h != nil { // it is priced as its own call was, like any exact hit
		x.places, x.d.Complexity, x.d.Similarity, x.d.Nearest = nil, nil, 0, ""
	}
	return h
}

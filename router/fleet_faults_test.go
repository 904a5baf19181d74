package router_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/valkeytest"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/router/valkey"
)

func TestANodeThatIsCutOffServesNoHitsAndForwards(t *testing.T) {
	f := newFleet(t)
	const bound = 500 * time.Millisecond
	link := valkeytest.NewLink(t, f.store.Addr)
	a, cut := f.join(router.Config{}), f.join(router.Config{MaxLag: bound}, link.URL())
	a.want("direct", chat("Leave?"), handbook)
	a.want("direct", chat("Kept"))
	cut.awaitEntries(2)

	link.Cut(true)
	a.ok(a.InvalidateTag("handbook"))
	time.Sleep(bound)
	wantIn(t, cut.want("direct", chat("Leave?"), handbook).reason, "the shared store is out of reach")
	cut.want("direct", chat("Kept"))
	wantIn(t, fmt.Sprint(cut.Health()), "serving no hits")
	wantIn(t, fmt.Sprint(cut.InvalidateAll()), "could not be recorded")
	a.want("direct", chat("Stored meanwhile"))

	link.Cut(false)
	cut.eventually("hits", func() bool {
		return cut.send(chat("Kept"), header{"Cache-Control": "only-if-cached"}).outcome == "exact"
	})
	cut.want("direct", chat("Leave?"), handbook, header{"Cache-Control": "no-store"})
	cut.awaitEntries(2)
}

func TestARouterStartsWithoutItsStore(t *testing.T) {
	f := newFleet(t)
	f.store.Kill()
	store, _ := valkey.Open(f.store.URL())
	g := newRig(t, router.Config{Store: store})
	g.want("direct", chat("Hello"))
	g.want("direct", chat("Hello"))
	wantIn(t, fmt.Sprint(g.Health()), "refused")
	refusal, err := g.Store(t.Context(), router.Query{Scope: "all", Question: "Why?"}, "Because.", "")
	wantIn(t, fmt.Sprint(refusal, err), "out of reach")
	f.store.Restart()
	g.eventually("a hit", func() bool { return g.send(chat("Hello")).outcome == "exact" })
}

// Each loss takes away the record of an invalidation, and leaves or brings back its entry. No node
// that saw the invalidation is left to tell.
func TestNoLossInTheStoreRevivesAnEntry(t *testing.T) {
	for name, lose := range map[string]func(*valkeytest.Server){
		"an older snapshot": (*valkeytest.Server).Restart,
		"the invalidations": func(s *valkeytest.Server) { s.Do("DEL", "{sooner}:invalidations") },
		"the head":          func(s *valkeytest.Server) { s.Do("DEL", "{sooner}:head") },
		"both":              func(s *valkeytest.Server) { s.Do("DEL", "{sooner}:head", "{sooner}:invalidations") },
		"everything":        func(s *valkeytest.Server) { s.Do("FLUSHALL") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			link := valkeytest.NewLink(t, f.store.Addr)
			a, unaware := f.join(router.Config{}), f.join(router.Config{}, link.URL())
			a.want("direct", chat("Leave?"), handbook)
			unaware.awaitEntries(1)
			f.store.Do("SAVE")
			keys, _ := f.store.Do("KEYS", "*:entry:*").AsStrSlice()
			value, _ := f.store.Do("GET", keys[0]).ToString()

			link.Cut(true)
			a.ok(a.InvalidateTag("handbook"))
			a.ok(a.Close())
			lose(f.store)
			f.store.Do("SET", keys[0], value, "EX", "3000")
			link.Cut(false)

			unstored := header{"Cache-Control": "no-store"}
			f.join(router.Config{}).want("direct", chat("Leave?"), handbook, unstored)
			unaware.catchUp()
			unaware.want("direct", chat("Leave?"), handbook, unstored)
			unaware.want("direct", chat("Leave?"), handbook)
			unaware.want("exact", chat("Leave?"), handbook)
		})
	}
}

func TestADurableStoreKeepsTheCacheAcrossItsRestart(t *testing.T) {
	f := newFleet(t, "--appendonly", "yes", "--appendfsync", "always")
	url := f.store.URL() + "?durable=true"
	a := f.join(router.Config{}, url)
	a.want("direct", chat("Leave?"), handbook)
	a.want("direct", chat("Kept"))
	a.ok(a.InvalidateTag("handbook"))
	a.ok(a.Close())
	f.store.Restart()
	b := f.join(router.Config{}, url)
	b.want("exact", chat("Kept"))
	b.want("direct", chat("Leave?"), handbook)
}

func TestFeedbackIsSharedAndOutlivesTheStore(t *testing.T) {
	f := newFleet(t)
	c, _ := byMeaning()
	a, b := f.join(c), f.join(c)
	reworded := func(g *rig) result { return g.send(chat("where is my parcel"), header{"Cache-Control": "no-store"}) }
	a.want("direct", chat("Where is my parcel?"))
	hit := reworded(a)
	b.ok(b.Feedback(hit.id, false))
	a.catchUp()
	wantIn(t, reworded(a).reason, "reported wrong")

	f.store.Restart()
	a.catchUp()
	b.catchUp()
	late := f.join(c)
	late.want("direct", chat("Where is my parcel?"))
	wantIn(t, reworded(late).reason, "reported wrong")
	a.ok(a.Feedback(hit.id, true))
	late.catchUp()
	if r := reworded(late); r.outcome != "semantic" {
		t.Errorf("%s (%s)", r.outcome, r.reason)
	}
}

func TestFeedbackOutlivesAStoreThatANewcomerReachesFirst(t *testing.T) {
	f := newFleet(t)
	c, _ := byMeaning()
	kept := c
	kept.DataDir = t.TempDir()
	a, unstored := f.join(kept), header{"Cache-Control": "no-store"}
	a.want("direct", chat("Where is my parcel?"))
	hit := a.want("semantic", chat("where is my parcel"))
	a.ok(a.Feedback(hit.id, false))
	a.ok(a.Close())

	f.store.Restart()
	newcomer := f.join(c)
	a.restart()
	a.catchUp()
	newcomer.catchUp()
	newcomer.want("direct", chat("Where is my parcel?"))
	wantIn(t, newcomer.want("direct", chat("where is my parcel"), unstored).reason, "reported wrong")

	// Taking it back fails, and then works when tried again.
	f.store.Do("ACL", "SETUSER", "default", "-zadd")
	wantIn(t, fmt.Sprint(a.Feedback(hit.id, true)), "try it again")
	f.store.Do("ACL", "SETUSER", "default", "+zadd")
	a.catchUp()
	a.ok(a.Feedback(hit.id, true))
	newcomer.catchUp()
	newcomer.want("semantic", chat("where is my parcel"))
}

func TestANodeReadsEverythingAgainAfterAGap(t *testing.T) {
	f := newFleet(t)
	link := valkeytest.NewLink(t, f.store.Addr)
	a, behind := f.join(router.Config{}), f.join(router.Config{}, link.URL())
	link.Cut(true)
	for i := range 300 {
		_, err := a.Store(t.Context(), router.Query{Scope: "all", Question: fmt.Sprint("Question ", i)}, "Yes.", "")
		a.ok(err)
	}
	a.ok(a.Close())
	f.store.Do("XTRIM", "sooner:news", "MAXLEN", "5")
	link.Cut(false)
	behind.awaitEntries(300)
}

func TestAFullStoreStillTakesInvalidations(t *testing.T) {
	f := newFleet(t)
	a, b := f.join(router.Config{}), f.join(router.Config{})
	a.want("direct", chat("Leave?"), handbook)
	b.awaitEntries(1)
	f.store.Do("CONFIG", "SET", "maxmemory", "1")
	a.want("direct", chat("Too much"))
	a.want("exact", chat("Too much"))
	a.eventually("a complaint", func() bool { return strings.Contains(fmt.Sprint(a.Health()), "OOM") })
	a.ok(a.InvalidateTag("handbook"))
	b.awaitEntries(0)
}

func TestAStoreThatKeepsEvictingItsJournalsIsReported(t *testing.T) {
	f := newFleet(t, "--maxmemory-policy", "allkeys-lru")
	g := f.join(router.Config{})
	f.store.Do("CONFIG", "SET", "maxmemory", "1")
	g.eventually("a complaint", func() bool { return strings.Contains(fmt.Sprint(g.Health()), "keeps losing its journals") })
	g.want("direct", chat("Hello"))
}

func TestTheStoreHoldsNoMoreThanTheNodesDo(t *testing.T) {
	f := newFleet(t)
	g := f.join(router.Config{MaxMemory: 20 << 10})
	for i := range 100 {
		g.want("direct", chat(fmt.Sprint("Question ", i)))
	}
	g.ok(g.Close())
	if keys, _ := f.store.Do("KEYS", "*:entry:*").ToArray(); len(keys) == 0 || len(keys) > g.Stats().Entries {
		t.Errorf("the store has %d entries, and the node %d", len(keys), g.Stats().Entries)
	}
}

func TestAClockThatIsAheadLengthensNoLife(t *testing.T) {
	f := newFleet(t)
	ahead, b := f.join(router.Config{}), f.join(router.Config{})
	ahead.advance(30 * time.Minute)
	ahead.want("direct", chat("Hello"))
	b.awaitEntries(1)
	b.want("exact", chat("Hello"))
	b.advance(61 * time.Minute)
	b.awaitEntries(0)
}

func TestEntriesFromBeforeTheFleetDoNotComeBackAfterIt(t *testing.T) {
	f := newFleet(t)
	g := newRig(t, router.Config{DataDir: t.TempDir(), MaxLag: time.Minute})
	g.want("direct", chat("Leave?"), handbook)
	g.config.Store, _ = valkey.Open(f.store.URL())
	g.restart()
	g.awaitHealth()
	g.ok(g.InvalidateTag("handbook"))
	g.config.Store = nil
	g.restart()
	g.want("direct", chat("Leave?"), handbook)
}

package router_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/valkeytest"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/router/valkey"
)

// A testFleet is routers that share a store and an upstream.
type testFleet struct {
	t     *testing.T
	store *valkeytest.Server
	up    *upstream
}

func newFleet(t *testing.T, settings ...string) *testFleet {
	t.Parallel()
	return &testFleet{t, valkeytest.Start(t, settings...), newUpstream(t)}
}

// join adds a node. Unless the config says otherwise, a busy machine cannot make it lag.
func (f *testFleet) join(c router.Config, url ...string) *rig {
	f.t.Helper()
	var err error
	if c.Store, err = valkey.Open(append(url, f.store.URL())[0]); err != nil {
		f.t.Fatal(err)
	}
	if c.Upstream = f.up.url; c.MaxLag == 0 {
		c.MaxLag = time.Minute
	}
	g := newRig(f.t, c)
	g.up = f.up
	g.ok(g.Ready(f.t.Context()))
	g.awaitHealth()
	return g
}

func (g *rig) awaitHealth() {
	g.t.Helper()
	g.eventually("the node to be current", func() bool { return g.Health() == nil })
}

func (g *rig) awaitEntries(n int) {
	g.t.Helper()
	g.eventually(fmt.Sprint(n, " live entries"), func() bool { return g.Sweep() == n })
}

// catchUp returns once the node has read the journals, since recording anything does that.
func (g *rig) catchUp() {
	g.t.Helper()
	g.eventually("the store to answer", func() bool { return g.InvalidateTag("nothing") == nil })
}

func (f *testFleet) awaitKeys(n int) {
	f.t.Helper()
	(&rig{t: f.t}).eventually(fmt.Sprint(n, " entries in the store"), func() bool {
		keys, _ := f.store.Do("KEYS", "*:entry:*").ToArray()
		return len(keys) == n
	})
}

// lookUps counts how often an entry has been asked of the store.
func (f *testFleet) lookUps() (n int) {
	stats, _ := f.store.Do("INFO", "commandstats").ToString()
	_, count, _ := strings.Cut(stats, "cmdstat_pttl:calls=")
	_, _ = fmt.Sscan(strings.Replace(count, ",", " ", 1), &n)
	return n
}

// holdCall starts a request whose call gets the reply only at release. Other calls get it at once.
func (f *testFleet) holdCall(g *rig, reply sim.Reply, body object, headers ...header) (release func()) {
	held, open := gate(f.t)
	var begun atomic.Bool
	f.up.play(func(sim.Call) sim.Reply {
		reply := reply
		if !begun.Swap(true) {
			reply.Gate = held
		}
		return reply
	})
	var caller sync.WaitGroup
	caller.Go(func() { g.send(body, headers...) })
	g.eventually("the call", begun.Load)
	return func() { open(); caller.Wait() }
}

// waitBehind sends a request, and releases a held call once the request is waiting for it.
func (f *testFleet) waitBehind(release func(), g *rig, body object) result {
	done, before := make(chan result, 1), f.lookUps()
	go func() { done <- g.send(body) }()
	g.eventually("a wait", func() bool { return f.lookUps() > before+1 })
	release()
	return <-done
}

func byMeaning() (router.Config, *hashed) {
	embedder := &hashed{name: "a"}
	return router.Config{Semantic: router.Semantic{Embedder: embedder}}, embedder
}

var handbook = header{"Sooner-Tags": "handbook"}

func TestNodesShareEntriesWithoutEmbeddingThemAgain(t *testing.T) {
	f := newFleet(t)
	first, _ := byMeaning()
	a := f.join(first)
	following, followerCalls := byMeaning()
	follower := f.join(following)
	selfCheck := followerCalls.calls.Load()

	answer := a.want("direct", chat("Where is my parcel?")).text()
	follower.awaitEntries(1)
	starting, newcomerCalls := byMeaning()
	newcomer := f.join(starting)
	for g, embedder := range map[*rig]*hashed{follower: followerCalls, newcomer: newcomerCalls} {
		if calls := embedder.calls.Load(); calls != selfCheck {
			t.Errorf("%d embeddings beyond the self-check", calls-selfCheck)
		}
		if got := g.want("exact", chat("Where is my parcel?", streamed)).text(); got != answer {
			t.Errorf("got %q, want %q", got, answer)
		}
		g.eventually("the entry to be indexed", func() bool {
			return g.send(chat("where is my parcel"), header{"Cache-Control": "only-if-cached"}).outcome == "semantic"
		})
	}
	a.wantCalls(1)
	follower.want("direct", chat("Where is my parcel?"), header{"Authorization": "Bearer another"})
}

func TestAnAnswerCanBeHitOnAnyNodeAtOnce(t *testing.T) {
	f := newFleet(t)
	a, b := f.join(router.Config{}), f.join(router.Config{})
	for i := range 30 {
		question := chat(fmt.Sprint("Question ", i))
		if first, second := a.want("direct", question), b.send(question); first.text() != second.text() || second.outcome == "direct" {
			t.Fatalf("%s (%s): %q, then %q", second.outcome, second.reason, first.text(), second.text())
		}
	}
	a.wantCalls(30)
}

func TestANewAnswerReplacesTheOldOnEveryNode(t *testing.T) {
	f := newFleet(t)
	a, b := f.join(router.Config{}), f.join(router.Config{})
	a.want("direct", chat("Name a fruit."))
	b.awaitEntries(1)
	f.up.always(sim.Reply{Text: "A quince."})
	b.want("direct", chat("Name a fruit."), header{"Cache-Control": "no-cache"})
	a.eventually("the new answer", func() bool { return a.want("exact", chat("Name a fruit.")).text() == "A quince." })
}

func TestEveryKindOfInvalidationReachesEveryNode(t *testing.T) {
	f := newFleet(t)
	a, b := f.join(router.Config{}), f.join(router.Config{})
	a.want("direct", chat("Tagged"), handbook)
	a.want("direct", chat("Versioned"), header{"Sooner-Version": "7"})
	named := a.want("direct", chat("Named"))
	wrong := a.want("direct", chat("Wrong"))
	a.want("direct", chat("Plain"))
	a.awaitEntries(5)
	f.awaitKeys(5)
	for i, drop := range []func() error{
		func() error { return b.InvalidateTag("handbook") },
		func() error { return b.InvalidateVersion("7") },
		func() error { return b.InvalidateID(named.id) },
		func() error { return b.Feedback(wrong.id, false) },
		b.InvalidateAll,
	} {
		b.ok(drop())
		a.awaitEntries(4 - i)
		f.awaitKeys(4 - i)
	}
}

func TestAnAnswerOnItsWayIsCoveredByAnotherNodesInvalidation(t *testing.T) {
	f := newFleet(t)
	a, b := f.join(router.Config{}), f.join(router.Config{})
	held, release := gate(t)
	f.up.always(sim.Reply{Text: "Old.", Gate: held})
	done := make(chan result)
	go func() { done <- a.send(chat("Leave?"), handbook) }()
	a.eventually("the call", func() bool { return f.up.Count() == 1 })
	b.ok(b.InvalidateTag("handbook"))
	release()
	<-done
	f.up.always(sim.Reply{Text: "New."})
	if got := b.want("direct", chat("Leave?"), handbook).text(); got != "New." {
		t.Errorf("got %q", got)
	}
}

func TestIdenticalMissesOnThreeNodesMakeOneCall(t *testing.T) {
	f := newFleet(t)
	nodes := []*rig{f.join(router.Config{}), f.join(router.Config{}), f.join(router.Config{})}
	held, release := gate(t)
	f.up.always(sim.Reply{Text: "Once.", Gate: held})
	var callers sync.WaitGroup
	for i := range 30 {
		callers.Go(func() {
			if r := nodes[i%3].send(chat("Slow?", object{"stream": i%2 == 0})); r.err != nil || r.text() != "Once." {
				t.Errorf("%s: %q, %v", r.outcome, r.text(), r.err)
			}
		})
	}
	nodes[0].eventually("the call", func() bool { return f.up.Count() > 0 })
	time.Sleep(4 * time.Second) // past the life of a lease that is not renewed
	release()
	callers.Wait()
	nodes[0].wantCalls(1)
}

func TestANodeWaitsOnceForACallThatLeavesNothingToShare(t *testing.T) {
	f := newFleet(t)
	a, b := f.join(router.Config{}), f.join(router.Config{})
	capped := sim.Reply{Finish: "length"}
	r := f.waitBehind(f.holdCall(a, capped, chat("Hello")), b, chat("Hello"))
	wantIn(t, r.outcome+" "+r.reason, "direct", "left nothing to share")

	a.eventually("the lease to end", func() bool { keys, _ := f.store.Do("KEYS", "*:lease:*").ToArray(); return len(keys) == 0 })
	defer f.holdCall(a, capped, chat("Hello"))()
	b.client.Timeout = 20 * time.Second
	b.want("direct", chat("Hello"))
}

func TestANodeDoesNotWaitForACallThatIsOfNoUseToIt(t *testing.T) {
	f := newFleet(t)
	c := router.Config{Small: "s", Large: "l", Routes: map[string]router.Route{"auto": {FirstTokenBudget: 50 * time.Millisecond}}}
	a, b := f.join(c), f.join(c)
	a.client.Timeout, b.client.Timeout = 20*time.Second, 10*time.Second

	defer f.holdCall(a, sim.Reply{}, chat("Untagged"))()
	b.want("direct", chat("Untagged"), handbook)

	defer f.holdCall(a, sim.Reply{}, chat("Purged"), handbook)()
	b.ok(b.InvalidateTag("handbook"))
	b.want("direct", chat("Purged"), handbook)

	defer f.holdCall(a, sim.Reply{}, chat("Hello", auto))()
	if r := b.send(chat("Hello", auto, streamed)); r.err != nil || r.text() == "" {
		t.Errorf("a stream with a budget: %s (%s), %v", r.outcome, r.reason, r.err)
	}
}

func TestASignedAnswerIsSharedWithItsOwnerOnAnotherNode(t *testing.T) {
	f := newFleet(t)
	a, b := f.join(router.Config{Tenant: "shop"}), f.join(router.Config{Tenant: "shop"})
	a.api, b.api = messagesAPI, messagesAPI
	release := f.holdCall(a, sim.Reply{Reasoning: "They greet me.", Text: "Hi."}, chat("Hello"))
	f.store.Do("SET", "sooner:news", "no stream") // so that no announcement brings it
	if r := f.waitBehind(release, b, chat("Hello")); r.outcome != "joined" {
		t.Errorf("%s (%s)", r.outcome, r.reason)
	}
	b.want("direct", chat("Hello"), anthropicKey("another"))
}

func TestAHitThatANodeHoldsAsksNothingOfTheStore(t *testing.T) {
	f := newFleet(t)
	link := valkeytest.NewLink(t, f.store.Addr)
	c, _ := byMeaning()
	g := f.join(c, link.URL())
	g.want("direct", chat("Where is my parcel?"))
	link.Cut(true)
	for outcome, question := range map[string]string{"exact": "Where is my parcel?", "semantic": "where is my parcel"} {
		g.want(outcome, chat(question))
	}
	link.Cut(false)
	g.catchUp()

	before := f.lookUps()
	for range 50 {
		g.want("exact", chat("Where is my parcel?"))
		g.want("semantic", chat("where is my parcel"))
	}
	afterHits := f.lookUps()
	g.want("direct", chat("Who painted Guernica?"))
	if afterHits != before || f.lookUps() == before {
		t.Errorf("look-ups in the store: %d, %d after hits, %d after a miss", before, afterHits, f.lookUps())
	}
}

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

func TestAQuerysTicketAndComputationWorkAcrossNodes(t *testing.T) {
	f := newFleet(t)
	a, b := f.join(router.Config{}), f.join(router.Config{})
	q := router.Query{Scope: "all", Question: "Leave?", Options: router.Options{Tags: []string{"handbook"}}}
	_, ticket, _, err := a.Lookup(t.Context(), q)
	a.ok(err)
	b.ok(b.InvalidateTag("handbook"))
	if refusal, _ := b.Store(t.Context(), q, "Old.", ticket); refusal == "" {
		t.Error("an answer from before the invalidation was stored")
	}

	// A ticket from a node that is ahead must not be refused by one that has yet to read the journal.
	a.ok(a.InvalidateTag("another"))
	_, ticket, _, _ = a.Lookup(t.Context(), q)
	if refusal, _ := b.Store(t.Context(), q, "New.", ticket); refusal != "" {
		t.Error(refusal)
	}

	var computed atomic.Int32
	var askers sync.WaitGroup
	for _, g := range []*rig{a, b, a, b} {
		askers.Go(func() {
			answer, _, err := g.Answer(t.Context(), router.Query{Scope: "all", Question: "Pay?"}, func(context.Context) (string, error) {
				computed.Add(1)
				time.Sleep(50 * time.Millisecond)
				return "Monthly.", nil
			})
			if answer != "Monthly." {
				t.Errorf("got %q, %v", answer, err)
			}
		})
	}
	if askers.Wait(); computed.Load() != 1 {
		t.Errorf("computed %d times", computed.Load())
	}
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

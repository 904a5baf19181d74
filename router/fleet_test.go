package router_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/valkeytest"
	"github.com/sooner-llm/sooner/router"
)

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

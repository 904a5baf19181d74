package router_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
)

const (
	easy = "What is the capital of Kenya?"
	hard = "Design a sharded job queue that survives the loss of a region, and analyse its failure modes step by step."
)

// withRoute gives a config the route "auto", unless it has its own.
func withRoute(c router.Config) router.Config {
	if c.Small == "" {
		c.Small, c.Large = "s", "l"
	}
	return c
}

func routed(t *testing.T, c router.Config) *rig { return newRig(t, withRoute(c)) }

// sent returns the fields of the request that an upstream last got.
func sent(t testing.TB, u *upstream) (fields object) {
	if err := json.Unmarshal(u.last().Body, &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

func tools(n int) object {
	var list []object
	for i := range n {
		list = append(list, object{"type": "function", "function": object{"name": fmt.Sprint("tool", i), "description": "Analyse, debug and design step by step."}})
	}
	return object{"tools": list}
}

func routesJudgeTheConversation(t trial) {
	const hardChinese, easyChinese = "设计一个能承受整个机房故障的分片任务队列，并逐步分析它的各种故障模式。", "肯尼亚的首都是哪里？"
	model := remembering(t, easy, hard, easyChinese, hardChinese, "Hello!", "Yes, go ahead", "好的，继续")
	for name, s := range map[string]router.Semantic{"with the embedding": model, "without": {}} {
		t.Log(name)
		g := t.routed(router.Config{Semantic: s})
		plan := g.want("large", chat(hard, auto))
		g.want("large", chat(hard, say("assistant", plan.text()), "Yes, go ahead", auto))
		g.want("large", chat(hard+" Be brief.", say("assistant", "Shall I?"), "好的，继续", auto)) // no memory of this one

		hello := g.want("small", chat("Hello!", auto))
		g.want("large", chat("Hello!", say("assistant", hello.text()), hard, auto))
		g.want("small", chat(say("system", strings.Repeat(hard+"\n", 200)), easy, tools(30), auto))
		g.want("large", chat(hardChinese, auto))
		r := g.want("small", chat(easyChinese, auto))
		if r.header.Get("Sooner-Complexity") == "" || sent(t, g.up)["model"] != "s" || g.Complexity(t.Context(), hard).Tier != policy.Large {
			t.Errorf("got %v", r.header)
		}
	}
}

func aNamedModelIsNeverSwapped(t trial) {
	local := newUpstream(t)
	g := t.routed(router.Config{SmallUpstream: local.url})
	local.always(sim.Reply{Status: 503})
	if r := g.send(chat(hard, object{"model": "s"})); r.status != 503 || local.Count() != 1 {
		t.Errorf("got %d after %d calls to its upstream", r.status, local.Count())
	}
	g.wantCalls(0)
}

func aToolLoopStaysWithItsModel(t trial) {
	const contracted = "What's the capital of Kenya?"
	g := t.routed(router.Config{Semantic: remembering(t, easy, contracted, "Hello!")})
	calling := sim.Reply{ToolCalls: []sim.ToolCall{{ID: "call_1", Name: "tool0", Arguments: "{}"}}}
	result := toolResult(calling.ToolCalls[0], hard)

	g.up.always(calling)
	call := g.want("small", chat(easy, tools(1), auto)).heard.turn
	g.want("small", chat(contracted, tools(1), auto)) // tool calls are never served to a rewording
	g.want("small", chat(easy, call, result, tools(1), auto))

	// Here the large model made the call, though the question is easy.
	g.up.play(func(c sim.Call) sim.Reply { return map[string]sim.Reply{"s": {Status: 503}, "l": calling}[c.Model] })
	call = g.want("large", chat("Hello!", tools(1), auto)).heard.turn
	g.up.play(nil)
	g.want("large", chat("Hello!", call, result, tools(1), auto))
}

func whatTheSmallModelCannotTakeGoesLarge(t trial) {
	g := t.routed(router.Config{Models: policy.Models{"s": {Context: 1000, Tools: new(false)}}})
	wantIn(t, g.want("large", chat(say("system", strings.Repeat("word ", 2000)), easy, auto)).reason, "too long")
	wantIn(t, g.want("large", chat(image("AAAA"), auto)).reason, "cannot read")
	wantIn(t, g.want("large", chat(easy, tools(1), auto)).reason, "tools")
}

func aFallbackIsMarkedAndNotStored(t trial) {
	g := t.routed(router.Config{})
	g.up.play(func(c sim.Call) sim.Reply { return map[string]sim.Reply{"l": {Status: 503}}[c.Model] })
	r := g.want("small", chat(hard, auto, streamed))
	if wantIn(t, r.reason, "fallback"); !g.decision(r).Fallback || g.decision(r).Stored {
		t.Errorf("got %+v", g.decision(r))
	}
	g.up.play(nil)
	g.want("large", chat(hard, auto))
}

func aSmallAnswerNeverServesALargeQuestion(t trial) {
	rules := policy.Routing{Rules: []policy.Rule{{Match: "^How can", Tier: policy.Large}, {Match: "^How do", Tier: policy.Small}}}
	g := t.routed(router.Config{Small: "gpt-6-luna", Large: "gpt-6.2-sol", Semantic: remembering(t), Routes: map[string]router.Route{"auto": {Routing: rules}}})
	if d := g.decision(g.want("small", chat(question, auto))); d.RoutingSaved.USD <= 0 || d.CostSaved.USD != 0 {
		t.Errorf("got %+v", d)
	}
	g.want("large", chat(reworded, auto))

	// The other way round is a hit, priced at the small model.
	other := header{"Sooner-Tenant": "other"}
	miss, hit := g.decision(g.want("large", chat(reworded, auto), other)), g.decision(g.want("semantic", chat(question, auto), other))
	if ratio := miss.Cost.USD / hit.CostSaved.USD; hit.Model != "gpt-6-luna" || ratio < 19.9 || ratio > 20.1 {
		t.Errorf("the miss cost %v and the hit saved %v at %s", miss.Cost, hit.CostSaved, hit.Model)
	}
}

func aWarmPrefixKeepsTheLargeModel(t trial) {
	g := t.routed(router.Config{Models: policy.Models{
		"s": {Price: &policy.Price{Input: 1, Output: 1}}, "l": {Price: &policy.Price{Input: 4, CachedInput: 0.2, Output: 4}},
	}})
	manual := say("system", strings.Repeat("Follow the manual. ", 4000))
	g.want("large", chat(manual, hard, auto))
	g.want("small", chat(manual, "Hello!", auto)) // the provider has shown no cache yet
	g.advance(10 * time.Minute)
	g.want("large", chat(manual, hard+" Again.", auto))
	g.up.always(sim.Reply{CachedTokens: 18_500})
	g.want("large", chat(manual, hard+" Once more.", auto))
	r := g.want("large", chat(manual, easy, auto))
	if wantIn(t, r.reason, "warm prefix"); g.decision(r).PrefixSaved.USD <= 0 || g.Stats().CostSaved.USD != 0 {
		t.Errorf("got %+v", g.decision(r))
	}
	g.want("small", chat(easy, auto))
}

func aChangingStartIsPointedOut(t trial) {
	g := t.rig(router.Config{})
	for i := range 3 {
		g.want("direct", chat(say("system", fmt.Sprint("It is 09:0", i, strings.Repeat(" Follow the manual.", 400))), easy))
	}
	stats := g.Stats()
	wantIn(t, fmt.Sprint(stats.Advice()), "timestamp")
}

func TestConversationsStayWithTheirReplica(t *testing.T) {
	replicas := []*upstream{newUpstream(t), newUpstream(t), newUpstream(t)}
	g := newRig(t, router.Config{Upstream: replicas[0].url, Upstreams: map[string]router.Upstream{"default": {Replicas: []string{replicas[1].url, replicas[2].url}}}})
	used := map[string]bool{}
	for user := range 30 {
		turns := []any{fmt.Sprint(user, strings.Repeat(" A long opening.", 200))}
		first := g.decision(g.want("direct", chat(turns...))).Upstream
		used[first] = true
		for range 3 {
			turns = append(turns, say("assistant", "Go on."), "More.")
			if next := g.decision(g.want("direct", chat(turns...))).Upstream; next != first {
				t.Fatalf("moved from %s to %s", first, next)
			}
		}
	}
	if len(used) < 2 {
		t.Errorf("all went to %v", used)
	}
}

func TestTheBudgetSteersAndNeverCutsOff(t *testing.T) {
	quick := newUpstream(t)
	g := newRig(t, router.Config{Routes: map[string]router.Route{"chat": {
		Large: []router.Target{{Model: "l"}, {Model: "l", Upstream: quick.url}}, FirstTokenBudget: 150 * time.Millisecond,
	}}})
	g.up.always(sim.Reply{FirstToken: 300 * time.Millisecond})
	if d := g.decision(g.want("large", chat("0", object{"model": "chat"}, streamed))); !d.OverBudget {
		t.Errorf("got %+v", d)
	}
	for i := range 5 {
		g.want("large", chat(fmt.Sprint(i+1), object{"model": "chat"}, streamed))
	}
	if quick.Count() == 0 {
		t.Error("the slow upstream kept all the traffic")
	}
}

func retriesAndHedgesCountAgainstTheSavings(t trial) {
	g := t.routed(router.Config{Small: "gpt-6-luna", Large: "gpt-6.2-sol", Retries: new(1), Routes: map[string]router.Route{"auto": {HedgeAfter: 100 * time.Millisecond}}})
	g.up.play(func(c sim.Call) sim.Reply {
		return map[int]sim.Reply{1: {FirstToken: time.Minute}, 3: {Status: 429, Header: http.Header{"Retry-After-Ms": {"1"}}}}[c.N]
	})
	if d := g.decision(g.want("large", chat(hard, auto, streamed))); d.Calls != 2 || d.CostSaved.USD >= 0 || !d.Estimated {
		t.Errorf("hedged: %+v", d)
	}
	if d := g.decision(g.want("direct", chat(easy, object{"model": "gpt-6-luna"}))); d.Calls != 2 || d.CostSaved.USD != 0 || d.Estimated {
		t.Errorf("retried: %+v", d)
	}
}

func staleIfErrorServesOnlyTheExpired(t trial) {
	g := t.routed(router.Config{Routes: map[string]router.Route{"auto": {TTL: time.Minute, StaleIfError: time.Hour}}})
	first := g.want("small", chat(easy, auto))
	g.advance(2 * time.Minute)
	g.up.always(sim.Reply{Status: 503})
	if r := g.want("exact", chat(easy, auto, streamed)); r.text() != first.text() || !g.decision(r).Stale || g.decision(r).LatencySaved > 0 {
		t.Errorf("got %+v", g.decision(r))
	}
	g.ok(g.InvalidateID(first.id))
	if r := g.send(chat(easy, auto)); r.status != 503 {
		t.Errorf("got %d %s", r.status, r.outcome)
	}
}

func TestAFullQueueRefusesAndHitsNeverWait(t *testing.T) {
	g := newRig(t, router.Config{Upstreams: map[string]router.Upstream{"default": {Concurrency: 1, Queue: 1}}})
	g.want("direct", chat("stored"))
	held, release := gate(t)
	g.up.always(sim.Reply{Gate: held})
	results := make(chan result, 3)
	var callers sync.WaitGroup
	for i := range 3 {
		callers.Go(func() { results <- g.send(chat(fmt.Sprint(i))) })
	}
	if r := <-results; r.status != http.StatusTooManyRequests || r.header.Get("Retry-After") == "" {
		t.Errorf("got %d %v", r.status, r.header)
	}
	g.want("exact", chat("stored"))
	release()
	callers.Wait()
	wantIn(t, (<-results).header.Get("Server-Timing")+(<-results).header.Get("Server-Timing"), "queue;dur=")
}

func explainCallsNothingAndChangesNothing(t trial) {
	g := t.routed(router.Config{Semantic: remembering(t, easy, hard)})
	g.want("small", chat(question, auto))
	for q, want := range map[string]account.Outcome{question: "exact", reworded: "semantic", hard: "large", easy: "small"} {
		req, _ := http.NewRequest(http.MethodPost, strings.TrimSuffix(g.up.url, "/v1")+t.api.path, strings.NewReader(t.api.encode(chat(q, auto))))
		setHeaders(req, t.api.keyed("caller-key"))
		if d, err := g.Explain(req); err != nil || d.Outcome != want || d.Reason == "" {
			t.Errorf("%s: %+v, %v", q, d, err)
		}
	}
	if g.wantCalls(1); g.Stats().Requests != 1 {
		t.Error("a rehearsal was counted")
	}
}

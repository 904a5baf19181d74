package router_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

func rewordingsHit(t trial) {
	pairs := []string{question, reworded, "怎么导出我的笔记？", "如何导出我的笔记", "怎麼匯出我的筆記？", "請問如何匯出我的筆記？"}
	g := t.rig(router.Config{Semantic: remembering(t, pairs...)})
	for pair := range slices.Chunk(pairs, 2) {
		miss := g.want("direct", chat(pair[0]))
		if hit := g.want("semantic", chat(pair[1], streamed)); hit.text() != miss.text() || g.decision(hit).Nearest != pair[0] {
			t.Errorf("%s got %q", pair[1], hit.text())
		}
	}
}

func nearMissesMiss(t trial) {
	contract := strings.Repeat("The tenant shall pay the rent monthly and keep the flat in good repair. ", 220)
	const passages, shorter = "Context: The kettle costs 30 dollars. The kettle has a two-year warranty.\nQuestion: ", "Make it shorter"
	texts := []string{"Lock my card", "Unlock my card", "What is 15% of 80?", "What is 15% of 90?", passages + "What is the price?", passages + "What is the warranty?", shorter}
	g := t.rig(router.Config{Semantic: remembering(t, texts...)})
	for i, c := range []struct {
		first, second object
		reason        string
	}{
		{chat(texts[0]), chat(texts[1]), ""},
		{chat(texts[2]), chat(texts[3]), "numbers differ"},
		{chat(texts[4]), chat(texts[5]), ""},
		{chat(contract + "Who pays for repairs?"), chat(contract + "When is the rent due?"), "/sooner/lookup"},
		{chat("Write a poem.", say("assistant", "Roses..."), shorter), chat("Write an e-mail.", say("assistant", "Dear..."), shorter), ""},
	} {
		tenant := header{"Sooner-Tenant": fmt.Sprint(i)}
		g.want("direct", c.first, tenant)
		miss := g.want("direct", c.second, tenant)
		if wantIn(t, miss.reason, c.reason); miss.reason == "" {
			t.Errorf("miss %d has no reason", i)
		}
		g.want("exact", c.second, tenant)
	}
}

func aToolResultGoesUpstream(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.up.always(sim.Reply{Text: "Checking.", ToolCalls: []sim.ToolCall{{ID: "call_1", Name: "tool0", Arguments: "{}"}}})
	first := g.want("direct", chat(question, tools(1))).heard
	g.up.play(nil)
	g.want("direct", chat(reworded, tools(1))) // tool calls are never served to a rewording
	done, failed := toolResult(first.calls[0], "done"), toolResult(first.calls[0], "failed")
	g.wantApart(
		chat(question, first.turn, done, tools(1)), chat(question, first.turn, failed, tools(1)),
		chat(question, first.turn, done, question, tools(1)), chat(question, first.turn, done, reworded, tools(1)),
	)
}

func signedReasoningStaysWithItsQuestion(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t, easy)})
	g.up.always(sim.Reply{Reasoning: "They want a file.", Text: "Under Settings."})
	for i, form := range []object{{}, streamed} {
		tenant := header{"Sooner-Tenant": fmt.Sprint(i)}
		g.want("direct", chat(question, form), tenant)
		g.want("direct", chat(reworded, form), tenant)
		hit := g.want("exact", chat(question, form), tenant)
		g.want("direct", chat(question, hit.heard.turn, easy), tenant) // the provider takes it back
	}
}

func TestTheDial(t *testing.T) {
	g := routed(t, router.Config{Semantic: semantic(t), Routes: map[string]router.Route{"careful": {Strictness: "off"}}})
	noStore := header{"Cache-Control": "no-store"}
	g.want("direct", chat(question))
	g.want("direct", chat(reworded), noStore, header{"Sooner-Strictness": "off"})
	g.want("semantic", chat(reworded), header{"Sooner-Strictness": "Loose"})
	g.want("small", chat(easy, object{"model": "careful"}))
	g.want("small", chat(strings.ToLower(easy), object{"model": "careful"}))

	g.config.Semantic.Threshold = 0.9999
	g.restart()
	g.want("direct", chat(question))
	g.want("direct", chat(reworded))
}

func aWrongHitNeverRecurs(between func(*rig)) func(trial) {
	return func(t trial) {
		g := t.rig(router.Config{Semantic: remembering(t, strings.ToLower(reworded))})
		noStore := header{"Cache-Control": "no-store"}
		g.want("direct", chat(question))
		hit := g.want("semantic", chat(reworded))
		g.ok(g.Feedback(hit.id, false))
		wantIn(t, g.want("direct", chat(reworded), noStore).reason, "reported wrong")
		exact := g.want("exact", chat(question))

		between(g)
		g.want("direct", chat(strings.ToLower(reworded)), noStore)
		g.ok(g.Feedback(exact.id, false))
		g.want("direct", chat(reworded))
		g.want("direct", chat(question), noStore) // nor the other way round

		g.ok(g.Feedback(hit.id, true))
		g.want("semantic", chat(question))
	}
}

func shadowModeServesNothing(t trial) {
	g := t.rig(router.Config{Shadow: true, Semantic: remembering(t)})
	texts := map[string]bool{}
	for _, q := range []string{question, question, reworded, reworded} {
		texts[g.want("direct", chat(q, object{"model": "gpt-6-luna"})).text()] = true
	}
	if s := g.Stats(); len(texts) != 4 || s.Hits != 0 || s.CostSaved.USD != 0 || s.ShadowHits["exact"] != 1 || s.ShadowHits["semantic"] != 2 || s.ShadowSavings.CostSaved.USD <= 0 {
		t.Errorf("%d answers, %+v", len(texts), s)
	}
}

func judgeSays(verdict string) func(sim.Call) sim.Reply {
	return func(c sim.Call) sim.Reply { return map[string]sim.Reply{"gpt-6-luna": {Text: verdict}}[c.Model] }
}

func auditsMeasureAndTighten(t trial) {
	var texts []string
	for _, thing := range []string{"notes", "photos", "contacts", "bookmarks"} {
		texts = append(texts, "How do I export my "+thing+"?", "How can I export my "+thing+"?")
	}
	g := t.rig(router.Config{Semantic: remembering(t, texts...), Audit: router.Audit{Share: 1, MaxWrong: 0.02, Model: "gpt-6-luna"}})
	for i, verdict := range []string{"Same.", "DIFFERENT", "<think>same?</think> different", "DIFFERENT"} {
		g.up.play(judgeSays(verdict))
		tenant, large := header{"Sooner-Tenant": fmt.Sprint(i)}, object{"model": "gpt-6.2-sol"}
		g.want("direct", chat(texts[2*i], large), tenant)
		g.want("semantic", chat(texts[2*i+1], large), tenant)
		g.eventually("the audit", func() bool { return g.Stats().Audits[0].Judged == i+1 })
		g.want("exact", chat(texts[2*i+1], large), tenant) // the audit's own answer
	}
	s := g.Stats()
	input, _ := g.up.Billed()
	if a := s.Audits[0]; a.Wrong != 3 || a.Low < 0.25 || a.High > 0.96 || a.Strictness != "strict" || s.Requests != 12 || s.Tokens.Input != input {
		t.Errorf("got %+v", s)
	}
}

func theJudgeLinksQuestionsWithOneAnswer(between func(*rig)) func(trial) {
	return func(t trial) {
		const a, b = "What's your return window?", "How long do I have to send something back?"
		for verdict, outcome := range map[string]string{"SAME": "semantic", "DIFFERENT": "direct"} {
			g := t.rig(router.Config{Semantic: remembering(t, a, b), Audit: router.Audit{Link: true, Model: "gpt-6-luna"}})
			g.up.play(judgeSays(verdict))
			g.want("direct", chat(a))
			g.want("direct", chat(b))
			g.eventually("the judge", func() bool { return g.Stats().Outcomes["audit"] > 0 })
			if g.Stats().CostSaved.USD >= 0 {
				t.Error("the judge's cost does not count against the savings")
			}
			between(g)
			g.advance(2 * time.Hour)
			g.want("direct", chat(a))
			g.eventually("the link, which follows the verdict", func() bool {
				return verdict != "SAME" || g.send(chat(b), header{"Cache-Control": "only-if-cached"}).outcome == outcome
			})
			g.want(outcome, chat(b))
		}
	}
}

func TestNoJudgeLinksQuestionsThatContradictEachOther(t *testing.T) {
	g := newRig(t, router.Config{Semantic: semantic(t), Audit: router.Audit{Link: true, Model: "gpt-6-luna"}})
	g.up.play(judgeSays("SAME"))
	g.want("direct", chat("Are you open on Saturday?"))
	g.want("direct", chat("Are you open on Sunday?"))
	time.Sleep(100 * time.Millisecond) // for a call that must not come
	g.wantCalls(2)
}

func TestAnswerCachesAheadOfRetrieval(t *testing.T) {
	g := newRig(t, router.Config{Semantic: semantic(t)})
	var computed atomic.Int64
	answer := func(q router.Query) (string, router.Decision) {
		text, d, err := g.Answer(t.Context(), q, func(ctx context.Context) (string, error) {
			computed.Add(1)
			time.Sleep(20 * time.Millisecond) // retrieval
			res, err := g.Client().CreateChatCompletion(ctx, openai.ChatCompletionRequest{
				Model: "gpt-6.2-sol", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "Passages. " + q.Question}},
			})
			if err != nil {
				return "", err
			}
			return res.Choices[0].Message.Content, nil
		})
		if err != nil {
			t.Error(err)
		}
		return text, d
	}
	v1 := router.Options{Version: "v1", Tags: []string{"docs"}}
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() { answer(router.Query{Scope: "acme", Question: question, Options: v1}) })
	}
	callers.Wait()
	text, d := answer(router.Query{Scope: "acme", Question: reworded, Options: v1})
	if wantIn(t, text, question); computed.Load() != 1 || d.Outcome != router.OutcomeSemantic || d.CostSaved != g.Stats().Cost {
		t.Errorf("%d computations, then %+v", computed.Load(), d)
	}
	answer(router.Query{Scope: "other", Question: question, Options: v1})
	answer(router.Query{Scope: "acme", Question: question, Options: router.Options{Version: "v2"}})
	g.ok(g.InvalidateTag("docs"))
	if answer(router.Query{Scope: "acme", Question: question, Options: v1}); computed.Load() != 4 {
		t.Errorf("%d computations, want 4", computed.Load())
	}

	down := errors.New("the index is down")
	fail := func(context.Context) (string, error) { return "partial", down }
	for range 2 {
		if _, _, err := g.Answer(t.Context(), router.Query{Scope: "new", Question: question}, fail); !errors.Is(err, down) {
			t.Errorf("got %v", err)
		}
	}
	if _, _, err := g.Answer(t.Context(), router.Query{Question: question}, fail); !errors.Is(err, router.ErrInvalid) {
		t.Errorf("without a scope: %v", err)
	}
}

func TestATicketDatesAnAnswerFromItsLookup(t *testing.T) {
	g := newRig(t, router.Config{})
	q := router.Query{Scope: "acme", Question: question, Options: router.Options{Tags: []string{"docs"}}}
	for _, purged := range []bool{true, false} {
		_, ticket, _, err := g.Lookup(t.Context(), q)
		g.ok(err)
		if purged {
			g.ok(g.InvalidateTag("docs"))
		}
		if _, err := g.Store(t.Context(), router.Query{Scope: "other", Question: question}, "A", ticket); !errors.Is(err, router.ErrInvalid) {
			t.Errorf("another scope's ticket: %v", err)
		}
		refusal, err := g.Store(t.Context(), q, "A", ticket)
		g.ok(err)
		if answer, _, _, _ := g.Lookup(t.Context(), q); (answer == "") != purged || (refusal != "") != purged {
			t.Errorf("purged %v: got %q after %q", purged, answer, refusal)
		}
	}
}

func TestAnswerDoesNotBuildOnOldOrPartialCalls(t *testing.T) {
	g := newRig(t, router.Config{})
	answer := func() (string, router.Decision) {
		text, d, err := g.Answer(t.Context(), router.Query{Scope: "s", Question: question}, func(ctx context.Context) (string, error) {
			res, err := g.Client().CreateChatCompletion(ctx, openai.ChatCompletionRequest{Model: "m", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: question}}})
			g.ok(err)
			return res.Choices[0].Message.Content, nil
		})
		g.ok(err)
		return text, d
	}
	g.up.always(sim.Reply{Text: "Half", Finish: "length"})
	answer()
	g.up.play(nil)
	wrong, d := answer()
	g.ok(g.Feedback(d.ID, false))
	if again, _ := answer(); wrong == "Half" || again == wrong {
		t.Errorf("got %q, then %q", wrong, again)
	}
}

func TestAPreloadedAnswerKeepsItsOwnLife(t *testing.T) {
	g := newRig(t, router.Config{})
	q := router.Query{Scope: "s", Question: "What is my current limit?"}
	_, err := g.Preload(t.Context(), q, strings.NewReader("question,answer\n"+q.Question+",Ten\n"))
	g.ok(err)
	g.advance(48 * time.Hour)
	if answer, _, _, _ := g.Lookup(t.Context(), q); answer != "Ten" {
		t.Errorf("got %q", answer)
	}
}

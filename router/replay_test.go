package router_test

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
)

// bothWays is that of a trial, for a test outside the suite.
func bothWays(t *testing.T, c router.Config, test func(*testing.T, *rig)) {
	chatInMemory(t).bothWays(c, func(g *rig) { test(t, g) })
}

// simulated returns what the provider sends for a reply, for a test to tamper with.
func (t trial) simulated(reply sim.Reply, form object) string {
	reply.Status = http.StatusOK
	w, provider := httptest.NewRecorder(), sim.Provider{Reply: func(sim.Call) sim.Reply { return reply }}
	provider.ServeHTTP(w, httptest.NewRequest(http.MethodPost, t.api.path, strings.NewReader(t.api.encode(chat("hi", form)))))
	return w.Body.String()
}

func errorsAreNotStored(t trial) {
	t.bothWays(router.Config{}, func(g *rig) {
		for name, reply := range map[string]sim.Reply{"503": {Status: 503}, "401": {Status: 401}, "200": {Raw: `{"type":"error","error":{"message":"overloaded"}}`}} {
			for _, form := range []object{{}, streamed} {
				body := chat(fmt.Sprint(name, form), form)
				g.up.always(reply)
				r := g.send(body)
				if wantIn(t, r.raw, "error"); r.status != max(reply.Status, 200) || g.decision(r).Error == "" {
					t.Errorf("%s: status %d, decision %+v", name, r.status, g.decision(r))
				}
				g.up.play(nil)
				wantIn(t, g.want("direct", body).text(), name)
			}
		}
	})
}

func aCutStreamIsAnError(t trial) {
	half := t.simulated(sim.Reply{Text: "Half of it", Unfinished: true}, streamed)
	ends := map[*api]struct{ bare, failed string }{
		chatAPI:      {"data: [DONE]", `data: {"error":{"message":"boom"}}`},
		responsesAPI: {"data: [DONE]", "event: error\n" + `data: {"type":"error","code":"server_error","message":"boom","param":null,"sequence_number":6}`},
		messagesAPI:  {"event: message_stop\n" + `data: {"type":"message_stop"}`, "event: error\n" + `data: {"type":"error","error":{"type":"overloaded_error","message":"boom"}}`},
	}[t.api]
	t.bothWays(router.Config{}, func(g *rig) {
		for name, reply := range map[string]sim.Reply{
			"dropped":          {Text: strings.Repeat("word ", 20), Cut: true},
			"closed":           {Raw: half},
			"no finish reason": {Raw: half + ends.bare + "\n\n"},
			"late error":       {Raw: half + ends.failed + "\n\n"},
		} {
			g.up.always(reply)
			res, err := g.post(t.Context(), chat(name, streamed))
			g.ok(err)
			// Some SDKs notice only a broken connection, and others only an error event.
			if data, err := io.ReadAll(res.Body); err == nil || !strings.Contains(string(data), `"error"`) || strings.Contains(string(data), "[DONE]") || strings.Contains(string(data), t.api.terminator) {
				t.Errorf("%s: %v after %q", name, err, data[max(0, len(data)-400):])
			}
			res.Body.Close()
			g.up.play(nil)
			g.want("direct", chat(name))
		}
	})
}

func flawedAnswersAreNotStored(t trial) {
	g := t.rig(router.Config{})
	for name, reply := range map[string]sim.Reply{
		"length": {Text: `{}`, Finish: "length"}, "filter": {Text: `{}`, Finish: "content_filter"}, "empty": {Finish: "stop"}, "not JSON": {Text: `{"a":`},
	} {
		g.up.always(reply)
		for _, form := range []object{{}, streamed, {}} {
			if r := g.want("direct", chat(name, form, object{"response_format": object{"type": "json_object"}})); r.text() != reply.Text || r.heard.finish != cmp.Or(reply.Finish, "stop") {
				t.Errorf("%s: got %+v", name, r.heard)
			}
		}
	}
	g.up.always(sim.Reply{Finish: "stop"}) // and not only because it is no JSON
	g.want("direct", chat("empty"))
	g.want("direct", chat("empty"))
}

var thinksAndCalls = sim.Reply{Reasoning: "Hmm, two things.", Text: "Let me look 一下.", ToolCalls: []sim.ToolCall{
	{ID: "call_a", Name: "weather", Arguments: `{"city":"北京 Beijing"}`}, {ID: "call_b", Name: "time", Arguments: `{"zone":"UTC plus 8 hours"}`},
}}

// wantReplay asks in both forms for a stored thinksAndCalls.
func (g *rig) wantReplay(q string) (hits []result) {
	g.t.Helper()
	for _, form := range []object{{}, streamed} {
		r, want := g.want("exact", chat(q, form)), thinksAndCalls
		if h := r.heard; h.content != want.Text || h.reasoning != want.Reasoning || !slices.Equal(h.calls, want.ToolCalls) || h.finish != "tool_calls" ||
			strings.HasPrefix(r.raw, "{") == (len(form) > 0) {
			g.t.Fatalf("stored %s, asked %v: %+v\n%s", q, form, h, r.raw)
		}
		hits = append(hits, r)
	}
	return hits
}

func toolResult(call sim.ToolCall, content string) object {
	return object{"role": "tool", "tool_call_id": call.ID, "content": content}
}

func oneEntryServesBothForms(t trial) {
	t.bothWays(router.Config{}, func(g *rig) {
		g.up.always(thinksAndCalls)
		for name, first := range map[string]object{"plain": {}, "streamed": streamed} {
			g.want("direct", chat(name, first))
			for _, hit := range g.wantReplay(name) { // the provider checks the reasoning and the calls that come back
				g.want("direct", chat(name, hit.heard.turn, toolResult(hit.heard.calls[0], hit.id), toolResult(hit.heard.calls[1], "noon")))
			}
		}
	})
}

// interleaved has the events of thinksAndCalls' two calls take turns.
func interleaved(stream string) string {
	events := strings.SplitAfter(stream, "\n\n")
	start := func(id string) int {
		return slices.IndexFunc(events, func(e string) bool { return strings.Contains(e, id) })
	}
	a, b := start("call_a"), start("call_b")
	mixed := slices.Clone(events[:a])
	for i := range b - a {
		mixed = append(mixed, events[a+i], events[b+i])
	}
	n := -1
	return regexp.MustCompile(`"sequence_number":\d+`).ReplaceAllStringFunc(strings.Join(append(mixed, events[2*b-a:]...), ""), func(string) string {
		n++
		return fmt.Sprint(`"sequence_number":`, n)
	})
}

func answersStayIntact(between func(*rig)) func(trial) {
	return func(t trial) {
		g := t.rig(router.Config{})
		novel := strings.NewReplacer(`"model":"m"`, `"novel_on_top":[true],"model":"m"`, `"call_a"`, `"call_a","novel_in_call":{"n":7}`)
		g.up.always(sim.Reply{Raw: novel.Replace(t.simulated(thinksAndCalls, object{}))})
		g.want("direct", chat("plain"))
		g.up.always(sim.Reply{Raw: novel.Replace(interleaved(t.simulated(thinksAndCalls, streamed)))})
		g.want("direct", chat("streamed", streamed))
		between(g)
		for _, hit := range append(g.wantReplay("plain"), g.wantReplay("streamed")...) {
			wantIn(t, hit.raw, `"novel_on_top":[true]`, `"novel_in_call":{"n":7}`)
		}
	}
}

func oneMissAndFourHits(t trial) {
	g := t.rig(router.Config{})
	g.up.always(sim.Reply{FirstToken: 200 * time.Millisecond})
	body := chat("hi", object{"model": "gpt-6.2-sol"})
	miss := g.want("direct", body)
	ids := map[string]bool{miss.heard.responseID: true}
	for range 4 {
		hit := g.want("exact", body)
		ids[hit.heard.responseID] = true
		if d, called := g.decision(hit), g.decision(miss); d.LatencySaved+d.Total < 200*time.Millisecond || d.LatencySaved+d.Total > called.Total {
			t.Errorf("saved %v in %v against a call of %v", d.LatencySaved, d.Total, called.Total)
		}
	}
	s := g.Stats()
	input, output := g.up.Billed()
	cost := (2*float64(input) + 10*float64(output)) / 1e6
	if len(ids) != 5 || s.HitRate != 0.8 || s.Tokens.Input != input || s.Tokens.Output != output || s.TokensSaved.Output != 4*output ||
		math.Abs(s.Cost.USD-cost) > 1e-12 || math.Abs(s.CostSaved.USD-4*cost) > 1e-12 {
		t.Errorf("%d ids, %+v", len(ids), s)
	}
	if d := g.decision(miss); d.LatencySaved >= 0 {
		t.Errorf("the miss's look-up saved %v", d.LatencySaved)
	}
}

func cacheReadsAndWritesHaveTheirOwnPrices(t trial) {
	g := t.rig(router.Config{Models: policy.Models{"m": {Price: &policy.Price{Input: 10, CachedInput: 1, CacheWrite: 12.5, Output: 50}}}})
	g.up.always(sim.Reply{Text: "Done", CachedTokens: 60, CacheWriteTokens: 30})
	for i, form := range []object{{}, {"stream": true, "stream_options": object{"include_usage": true}}} {
		request := chat(strings.Repeat(fmt.Sprint(i), 384), form) // 100 tokens
		miss, hit := g.want("direct", request), g.want("exact", request)
		d := g.decision(miss)
		if want := (account.Tokens{Input: 100, CachedInput: 60, CacheWrite: 30, Output: 1}); d.Tokens != want || d.Estimated ||
			math.Abs(d.Cost.USD*1e6-(10*10+60*1+30*12.5+50)) > 1e-6 || miss.heard.input != 100 || miss.heard.output != 1 {
			t.Errorf("%v: the miss reported %+v, and cost %v for %+v", form, miss.heard, d.Cost, d.Tokens)
		}
		// A second call would have read what the first one wrote.
		if saved := g.decision(hit).CostSaved; math.Abs(saved.USD*1e6-(10*10+90*1+50)) > 1e-6 {
			t.Errorf("%v: the hit saved %v", form, saved)
		}
	}
}

func anUnknownPriceIsNotZero(t trial) {
	g := t.rig(router.Config{})
	g.want("direct", chat("hi"))
	if d := g.decision(g.want("exact", chat("hi"))); !d.CostSaved.Unknown || d.TokensSaved.Output == 0 || !g.Stats().CostSaved.Unknown {
		t.Errorf("got %+v", d)
	}
}

func statusLinesLeaveAStreamReadable(t trial) {
	t.bothWays(router.Config{Upstreams: map[string]router.Upstream{"default": {Concurrency: 1}}}, func(g *rig) {
		on, long := header{"Sooner-Status-Lines": "on"}, say("system", strings.Repeat("A long manual. ", 4000))
		held, release := gate(t)
		g.up.always(sim.Reply{Text: "The whole answer.", Gate: held})
		first, err := g.post(t.Context(), chat("first", streamed))
		g.ok(err)
		queued, err := g.post(t.Context(), chat("second", streamed), on)
		g.ok(err)
		body := bufio.NewReader(queued.Body)
		line, _ := body.Peek(len(": sooner: queued"))
		wantIn(t, string(line), ": sooner: queued")
		release()
		defer queued.Body.Close()
		rest := *queued
		rest.Body = io.NopCloser(body)
		for _, r := range []result{g.read(first, nil), g.read(&rest, nil), g.want("direct", chat(long, "third", streamed), on)} {
			if r.err != nil || r.text() != "The whole answer." {
				t.Errorf("the SDK read %q, %v", r.text(), r.err)
			}
		}

		g.up.always(sim.Reply{Status: 400})
		if r := g.send(chat(long, "fourth", streamed)); r.status != 400 {
			t.Errorf("by default an error got status %d", r.status)
		}
		if r := g.send(chat(long, "fourth", streamed), on); r.status != 200 || r.err == nil || !strings.Contains(r.raw, "reading a prompt") {
			t.Errorf("got %d, %v: %s", r.status, r.err, r.raw)
		}
	})
}

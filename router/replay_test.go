package router_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	openai "github.com/sashabaranov/go-openai"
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
				t.Errorf("%s: read %s, %v", name, data, err)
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

func TestUnknownFieldsAtEveryLevelOfAChunkSurviveARestart(t *testing.T) {
	g := newRig(t, router.Config{DataDir: t.TempDir()})
	var raw string
	for _, choice := range []string{
		`"delta":{"role":"assistant","reasoning_content":"Think.","novel_in_message":"m"}`,
		`"delta":{"tool_calls":[{"index":0,"id":"a","type":"function","function":{"name":"f","arguments":"{\"x\""},"extra_content":{"sig":"s"}}]}`,
		`"delta":{"tool_calls":[{"index":1,"id":"b","type":"function","function":{"name":"g","arguments":"{\"y\""}}]}`,
		`"delta":{"tool_calls":[{"index":0,"function":{"arguments":":1}"}}]}`,
		`"delta":{"tool_calls":[{"index":1,"function":{"arguments":":2}"}}]}`,
		`"delta":{},"finish_reason":"tool_calls","novel_in_choice":7`,
	} {
		raw += `data: {"id":"x","object":"chat.completion.chunk","model":"m","novel_on_top":true,"choices":[{"index":0,` + choice + "}]}\n\n"
	}
	g.up.always(sim.Reply{Raw: raw + "data: [DONE]\n\n", Header: http.Header{"Content-Type": {"text/event-stream"}}})
	g.want("direct", chat("go", streamed))
	g.restart()
	for _, form := range []object{{}, streamed} {
		r := g.want("exact", chat("go", form))
		wantIn(t, r.raw, `"Think."`, `"novel_in_message":"m"`, `"novel_in_choice":7`, `"novel_on_top":true`, `"sig":"s"`)
		if calls := r.Choices[0].Message.ToolCalls; calls[0].Function.Arguments+calls[1].Function.Arguments != `{"x":1}{"y":2}` {
			t.Errorf("got %s", r.raw)
		}
	}
}

func TestUsageIsShownOnlyToThoseWhoAsk(t *testing.T) {
	g := newRig(t, router.Config{})
	if r := g.want("direct", chat("hi", streamed)); r.Usage.TotalTokens != 0 || g.decision(r).Tokens.Output == 0 || g.decision(r).Estimated {
		t.Errorf("got %s and %+v", r.raw, g.decision(r))
	}
	if r := g.want("exact", chat("hi", streamed, object{"stream_options": object{"include_usage": true}})); r.Usage.TotalTokens == 0 {
		t.Errorf("got %s", r.raw)
	}

	g.up.always(sim.Reply{Status: 400, Raw: `{"error":{"message":"bad request, of which stream_options is an echo"}}`})
	g.send(chat("invalid", streamed))
	g.up.play(nil)
	if g.decision(g.want("direct", chat("valid", streamed))).Estimated {
		t.Error("one bad request stopped the asking")
	}

	g.up.play(func(c sim.Call) sim.Reply {
		if strings.Contains(string(c.Body), "stream_options") {
			return sim.Reply{Status: 400, Raw: `{"error":{"message":"unknown field stream_options"}}`}
		}
		return sim.Reply{}
	})
	if r := g.want("direct", chat("an older server", streamed)); !g.decision(r).Estimated {
		t.Error("a count that no one gave is not marked as an estimate")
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

func TestAnUnknownPriceIsNotZero(t *testing.T) {
	g := newRig(t, router.Config{})
	g.want("direct", chat("hi"))
	if d := g.decision(g.want("exact", chat("hi"))); !d.CostSaved.Unknown || d.TokensSaved.Output == 0 || !g.Stats().CostSaved.Unknown {
		t.Errorf("got %+v", d)
	}
}

func fiftyStreamsShareOneCall(t trial) {
	t.bothWays(router.Config{}, func(g *rig) {
		held, release := gate(t)
		const text = "First and then the rest."
		g.up.always(sim.Reply{Text: text, Gate: held})
		// begin returns once the first word has come, while the upstream holds back the rest.
		begin := func(ctx context.Context) *http.Response {
			res, err := g.post(ctx, chat("hi", streamed))
			g.ok(err)
			body, seen := bufio.NewReader(res.Body), ""
			for !strings.Contains(seen, "First") {
				line, err := body.ReadString('\n')
				g.ok(err)
				seen += line
			}
			res.Body = struct {
				io.Reader
				io.Closer
			}{io.MultiReader(strings.NewReader(seen), body), res.Body}
			return res
		}
		ctx, hangUp := context.WithCancel(t.Context())
		first := begin(ctx)
		defer first.Body.Close()
		var others []*http.Response
		for range 49 {
			others = append(others, begin(t.Context()))
		}
		hangUp()
		time.Sleep(20 * time.Millisecond) // for the hang-up to arrive
		release()
		ids := map[string]bool{}
		for _, res := range others {
			r := g.read(res, nil)
			if ids[r.heard.responseID] = true; r.err != nil || r.text() != text || r.outcome != "joined" {
				t.Fatalf("%s: %q, %v", r.outcome, r.text(), r.err)
			}
		}
		g.want("exact", chat("hi"))
		g.wantCalls(1)
		if _, output := g.up.Billed(); len(ids) != 49 || g.Stats().Tokens.Output != output || g.Stats().TokensSaved.Output != 50*output {
			t.Errorf("%d ids, %+v", len(ids), g.Stats())
		}
	})
}

func aBurstOfMixedFormsMakesOneCall(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.up.always(sim.Reply{Text: "The one answer.", FirstToken: 20 * time.Millisecond})
	for round, q := range []string{question, reworded} {
		var callers sync.WaitGroup
		for i := range 40 {
			callers.Go(func() {
				if r := g.send(chat(q, object{"stream": i%2 == 0})); r.err != nil || r.text() != "The one answer." {
					t.Errorf("round %d: %s, %v", round, r.raw, r.err)
				}
			})
		}
		callers.Wait()
		g.wantCalls(1)
	}
}

func theCallEndsWhenItsLastCallerLeaves(t trial) {
	t.bothWays(router.Config{}, func(g *rig) {
		held, _ := gate(t)
		g.up.always(sim.Reply{Gate: held})
		res, err := g.post(t.Context(), chat("hi", streamed))
		g.ok(err)
		res.Body.Close()
		r := result{id: res.Header.Get("Sooner-Id")}
		g.eventually("the decision", func() bool { return g.decision(r).ID != "" })
		if d := g.decision(r); !d.Abandoned || !d.Estimated || d.Stored || g.Stats().Failures != 0 {
			t.Errorf("got %+v", d)
		}
	})
}

func TestOtherEndpointsPassThrough(t *testing.T) {
	bothWays(t, router.Config{Small: "s", Large: "l"}, func(t *testing.T, g *rig) {
		g.up.always(sim.Reply{Raw: `{"flagged":false}`, Header: http.Header{"X-Request-Id": {"theirs"}}})
		r := read(g.open(t.Context(), "/v1/moderations", `{"input": "hi"}`))
		if call := g.up.last(); r.raw != `{"flagged":false}` || r.header.Get("X-Request-Id") != "theirs" || call.Path != "/v1/moderations" || string(call.Body) != `{"input": "hi"}` {
			t.Errorf("got %s for %+v", r.raw, call)
		}
		wantIn(t, read(g.client.Get(g.url+"/v1/models")).raw, `"auto"`)
		if s := g.Stats(); s.Requests != 0 || s.Passed != 2 {
			t.Errorf("they count as %+v", s.Totals)
		}
	})
}

func TestTheTransportGoesWhereRequestsAreAddressed(t *testing.T) {
	g := newRig(t, router.Config{})
	g.config.Upstream = ""
	g.restart()
	g.client = &http.Client{Transport: g.Router}
	for _, u := range []*upstream{g.up, newUpstream(t)} {
		g.url = strings.TrimSuffix(u.url, "/v1")
		g.want("direct", chat("hi"))
		g.want("exact", chat("hi"))
		if u.Count() != 1 || u.last().Path != "/v1/chat/completions" {
			t.Errorf("%d calls", u.Count())
		}
	}
}

func TestGoOpenAIStreamsHitThoughTheySayNoCache(t *testing.T) {
	bothWays(t, router.Config{}, func(t *testing.T, g *rig) {
		config := openai.DefaultConfig("caller-key")
		config.BaseURL, config.HTTPClient = g.url+"/v1", g.client
		g.want("direct", chat("hi"))
		stream, err := openai.NewClientWithConfig(config).CreateChatCompletionStream(t.Context(), openai.ChatCompletionRequest{
			Model: "m", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "hi"}},
		})
		g.ok(err)
		stream.Close()
		g.wantCalls(1)
		g.want("direct", chat("hi", streamed), header{"Accept": "text/event-stream", "Cache-Control": "no-cache"})
	})
}

func TestAPanicInAHookFailsOnlyItsRequest(t *testing.T) {
	g := newRig(t, router.Config{})
	g.client = &http.Client{Transport: g.Router}
	ctx := router.With(t.Context(), router.Options{OnDecision: func(router.Decision) { panic("the app's own") }})
	if r := read(g.open(ctx, "/v1/chat/completions", chat("hi"))); r.status != http.StatusInternalServerError {
		t.Errorf("got %d", r.status)
	}
}

func TestAHitDoesNotClaimTheFirstCallsCacheWrite(t *testing.T) {
	g := newRig(t, router.Config{})
	g.up.always(sim.Reply{Raw: `{"id":"x","choices":[{"index":0,"message":{"role":"assistant","content":"A"},"finish_reason":"stop"}],
		"usage":{"prompt_tokens":20000,"completion_tokens":0,"prompt_tokens_details":{"cache_write_tokens":20000}}}`})
	body := chat("hi", object{"model": "gpt-6.2-sol"})
	if miss, hit := g.decision(g.want("direct", body)), g.decision(g.want("exact", body)); math.Abs(miss.Cost.USD-0.05)+math.Abs(hit.CostSaved.USD-0.002) > 1e-9 {
		t.Errorf("the miss cost %v and the hit saved %v", miss.Cost, hit.CostSaved)
	}
}

func TestProvidersOwnWaysAreKeptAndStored(t *testing.T) {
	g := newRig(t, router.Config{Retries: new(2)})
	var raw string
	for _, chunk := range []string{
		`"p":"abc","choices":[{"index":0,"delta":{"role":"assistant","reasoning":"a","channel":"analysis"}}]`,
		`"p":"abcdef","choices":[{"index":0,"delta":{"reasoning":"b","channel":"analysis"}}]`,
		`"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"a","type":"function","function":{"name":"f","arguments":""}}]}}]`,
		`"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"b","type":"function","function":{"name":"g","arguments":"{}"}}]}}]`,
		`"choices":[{"index":0,"delta":{},"finish_reason":"tool_calls"}],"usage":{"prompt_tokens":77,"completion_tokens":5}`,
	} {
		raw += `data: {"id":"x","object":"chat.completion.chunk",` + chunk + "}\n\n"
	}
	g.up.always(sim.Reply{Raw: raw + "data: [DONE]\n\n", Header: http.Header{"Content-Type": {"text/event-stream"}}})
	wantIn(t, g.want("direct", chat("go", streamed)).raw, `"prompt_tokens":77`)
	if r := g.want("exact", chat("go")); len(r.Choices[0].Message.ToolCalls) != 2 {
		t.Errorf("got %s", r.raw)
	}

	for _, choices := range []string{`[]`, `[{"index":0,"finish_reason":"content_filter"}]`} {
		g.up.always(sim.Reply{Raw: `{"id":"x","choices":` + choices + `,"usage":{"prompt_tokens":9}}`})
		if d := g.decision(g.want("direct", chat("blocked"))); d.Calls != 1 || d.Stored || d.Tokens.Input != 9 {
			t.Errorf("%s: %+v", choices, d)
		}
	}
}

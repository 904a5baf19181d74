package router_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

const (
	easyTurn = "Hi there!"
	hardTurn = "Prove that there are infinitely many primes of the form 4k+3, step by step, and analyse why the argument fails for 4k+1."
)

func rigIn(t *testing.T, a *api, c router.Config) *rig {
	g := newRig(t, c)
	g.api = a
	return g
}

func TestEachProvidersClientsKeepToTheirOwnUpstream(t *testing.T) {
	openAI, anthropic := newUpstream(t), newUpstream(t)
	t.Setenv("OPENAI_BASE_URL", openAI.url)
	t.Setenv("ANTHROPIC_BASE_URL", strings.TrimSuffix(anthropic.url, "/v1"))
	g := prepareRig(t, router.Config{APIKey: "openai-key"})
	g.config.Upstream = ""
	g.restart()

	g.want("direct", chat("one"))
	g.api = messagesAPI
	g.want("direct", chat("one"))
	// A base URL with the /v1 that OpenAI's SDKs want, and the beta client's query.
	if r := g.read(g.open(t.Context(), "/v1/v1/messages?beta=true", g.api.encode(chat("two")), anthropicKey("caller-key"))); r.status != http.StatusOK {
		t.Errorf("got %d %s", r.status, r.raw)
	}
	g.read(g.open(t.Context(), "/v1/files", "{}", anthropicKey("caller-key")))
	g.read(g.open(t.Context(), "/v1/oauth/token", `{"refresh_token":"r"}`, anthropicKey("caller-key"), header{"Anthropic-Version": "", "Anthropic-Beta": "oauth"}))
	if openAI.Count() != 1 || anthropic.Count() != 4 || !messagesAPI.carries(anthropic.last().Header, "caller-key") {
		t.Errorf("%d calls to OpenAI and %d to Anthropic, the last with %v", openAI.Count(), anthropic.Count(), anthropic.last().Header)
	}

	// As a transport it goes where it is addressed, without the key that is OpenAI's.
	g.asTransport().want("direct", chat("three"))
	if !messagesAPI.carries(g.up.last().Header, "caller-key") {
		t.Errorf("got %v", g.up.last().Header)
	}

	g.config.Upstreams = map[string]router.Upstream{"anthropic": {URL: anthropic.url, APIKey: "anthropic-key"}}
	g.reload()
	g.want("direct", chat("four"))
	if call := anthropic.last(); call.Question != "four" || call.Path != "/v1/messages" || !messagesAPI.carries(call.Header, "anthropic-key") {
		t.Errorf("got %+v", call)
	}
}

func TestAModelAtTheDefaultUpstreamIsThereForAnthropicsClients(t *testing.T) {
	anthropic := newUpstream(t)
	g := prepareRig(t, router.Config{APIKey: "local-key", Small: "little", Large: "big", Upstreams: map[string]router.Upstream{"anthropic": {URL: anthropic.url}}})
	g.api, g.config.SmallUpstream = messagesAPI, g.up.url
	g.restart()
	g.want("small", chat(easyTurn, auto))
	g.want("large", chat(hardTurn, auto))
	if g.up.Count() != 1 || anthropic.Count() != 1 || !g.api.carries(anthropic.last().Header, "caller-key") {
		t.Fatalf("%d calls to the default upstream and %d to Anthropic", g.up.Count(), anthropic.Count())
	}
	if h := g.up.last().Header; h.Get("Authorization") != "Bearer local-key" || h.Get("X-Api-Key") != "local-key" {
		t.Errorf("the default upstream got %v", h)
	}

	// Another server's answers are its own, and it gets no key that was meant for Anthropic.
	other := newUpstream(t)
	g.config.Upstream, g.config.SmallUpstream, g.config.APIKey = other.url, other.url, ""
	g.reload()
	if g.send(chat(easyTurn, auto)); other.Count() != 1 || !g.api.carries(other.last().Header, "") {
		t.Errorf("%d calls to the new upstream, or the caller's key", other.Count())
	}
}

func TestAnthropicsUpstreamNeedsNoURLOrV1(t *testing.T) {
	anthropic := newUpstream(t)
	t.Setenv("ANTHROPIC_BASE_URL", strings.TrimSuffix(anthropic.url, "/v1"))
	g := newRig(t, router.Config{Small: "little", Large: "big", LargeUpstream: "anthropic", Upstreams: map[string]router.Upstream{"anthropic": {APIKey: "k"}}})
	if g.want("large", chat(hardTurn, auto)); anthropic.last().Path != "/v1/chat/completions" {
		t.Errorf("got %s", anthropic.last().Path)
	}
}

func TestAnthropicsClientsKeepAwayFromOpenAIsRegions(t *testing.T) {
	anthropic := newUpstream(t)
	t.Setenv("ANTHROPIC_BASE_URL", anthropic.url)
	var dialer net.Dialer
	onlyAnthropic := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if !strings.Contains(anthropic.url, address) {
			return nil, fmt.Errorf("a call to %s", address)
		}
		return dialer.DialContext(ctx, network, address)
	}}
	defer onlyAnthropic.CloseIdleConnections()
	rigIn(t, messagesAPI, router.Config{Upstream: "https://eu.api.openai.com/v1", Transport: onlyAnthropic}).want("direct", chat("hello"))
}

func TestAJudgeIsAskedInAnAPIThatItSpeaks(t *testing.T) {
	const a, b = "How do I turn on dark mode?", "How can I turn on dark mode, please?"
	for model, path := range map[string]string{"auto": "/v1/messages", "m": "/v1/chat/completions"} {
		judge := newUpstream(t)
		g := rigIn(t, messagesAPI, router.Config{
			Small: "little", Large: "big", SmallUpstream: judge.url, SmallAPIKey: "judge-key", Semantic: remembering(t, a, b), Audit: router.Audit{Share: 1},
		})
		g.ok(g.send(chat(a, object{"model": model})).err)
		g.want("semantic", chat(b, object{"model": model}))
		g.eventually("the judge's call", func() bool { return judge.Count() > 0 && strings.Contains(judge.last().Question, "cached_answer") })
		if call := judge.last(); call.Path != path || strings.Contains(fmt.Sprint(call.Header), "caller-key") {
			t.Errorf("%s: asked at %s with %v", model, call.Path, call.Header)
		}
	}
}

func TestAnthropicsClientsGetAnthropicsErrors(t *testing.T) {
	g := rigIn(t, messagesAPI, router.Config{Retries: new(1)})
	wantIn(t, g.send(chat("hello"), header{"Sooner-Tag": "a"}).raw, `{"type":"error","error":{"type":"invalid_request_error"`)

	for i, failure := range []sim.Reply{
		{Status: 529, Header: http.Header{"Retry-After-Ms": {"0"}}},
		{Raw: "event: error\ndata: " + `{"type":"error","error":{"type":"overloaded_error"}}` + "\n\n", Header: http.Header{"Content-Type": {"text/event-stream"}}},
	} {
		g.up.play(func(c sim.Call) sim.Reply { return map[int]sim.Reply{1: failure}[c.N%2] })
		g.want("direct", chat(fmt.Sprint("question ", i), streamed))
		g.wantCalls(2 * (i + 1))
	}
}

// splitRoute has each tier at an upstream of its own.
func splitRoute(t *testing.T, a *api) (g *rig, small *upstream) {
	small = newUpstream(t)
	return rigIn(t, a, router.Config{Small: "little", Large: "big", SmallUpstream: small.url, SmallAPIKey: "small-key"}), small
}

func TestAChainStaysWhereItIsKept(t *testing.T) {
	g, small := splitRoute(t, responsesAPI)
	kept := object{"model": "auto", "store": true}
	first := g.want("small", chat(easyTurn, kept, streamed))
	next := chat(hardTurn, kept, object{"previous_response_id": first.heard.responseID})
	second := g.want("small", next)
	wantIn(t, second.reason, "continues a kept answer", "store to false")

	fetch := func(key string) (int, string) {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, g.url+"/v1/responses/"+second.heard.responseID, nil)
		req.Header.Set("Authorization", "Bearer "+key)
		res, err := g.client.Do(req)
		g.ok(err)
		defer res.Body.Close()
		body, _ := io.ReadAll(res.Body)
		return res.StatusCode, string(body)
	}
	if status, body := fetch("caller-key"); status != http.StatusOK || !strings.Contains(body, second.heard.responseID) || g.up.Count() != 0 {
		t.Errorf("fetching it gave %d %s", status, body)
	}
	if status, _ := fetch("another-key"); status != http.StatusNotFound {
		t.Errorf("another tenant got %d", status)
	}

	// A restart forgets who keeps it, so the upstreams are asked in turn.
	g.restart()
	before := small.Count()
	if g.want("small", next); small.Count() != before+1 {
		t.Error("the chain did not reach its upstream")
	}
}

func TestCountingGoesToTheRoutesModel(t *testing.T) {
	large := newUpstream(t)
	large.always(sim.Reply{Raw: `{"input_tokens":3}`})
	g := rigIn(t, messagesAPI, router.Config{Small: "little", Large: "big", LargeUpstream: large.url, LargeAPIKey: "large-key"})
	g.read(g.open(t.Context(), "/v1/messages/count_tokens?beta=true", g.api.encode(chat(easyTurn, auto)), anthropicKey("caller-key")))
	if call := large.last(); call.Path != "/v1/messages/count_tokens" || !strings.Contains(string(call.Body), `"big"`) || !messagesAPI.carries(call.Header, "large-key") {
		t.Errorf("got %s at %s with %v", call.Body, call.Path, call.Header)
	}
}

func TestSignedReasoningGoesOnlyWhereItIsTaken(t *testing.T) {
	for _, a := range []*api{responsesAPI, messagesAPI} {
		converse := func(g *rig, small *upstream, outcome string) {
			t.Helper()
			small.always(sim.Reply{Reasoning: "a greeting", Text: "Hello."})
			first := g.want("small", chat(easyTurn, auto, object{"include": []string{"reasoning.encrypted_content"}}))
			g.want(outcome, chat(easyTurn, first.heard.turn, hardTurn, auto))
		}
		g, small := splitRoute(t, a)
		converse(g, small, "small")
		// These two leave out each other's reasoning, so the hard question can move up.
		g = rigIn(t, a, router.Config{Small: "claude-haiku-5-5", Large: "claude-opus-5-5"})
		converse(g, g.up, "large")
	}
}

func TestABackgroundResponseIsNoError(t *testing.T) {
	g := rigIn(t, responsesAPI, router.Config{})
	g.up.always(sim.Reply{Raw: `{"id":"resp_1","object":"response","status":"queued","background":true,"error":null,"output":[],"usage":null}`})
	for range 2 {
		if d := g.decision(g.want("direct", chat("think", object{"background": true, "store": true}))); d.Error != "" || d.Stored {
			t.Errorf("got %+v", d)
		}
	}
}

func TestAHitRepeatsItsOwnCallersBookkeeping(t *testing.T) {
	g := rigIn(t, responsesAPI, router.Config{ShareAcrossUsers: true})
	answer := `{"id":"resp_1","status":"completed","user":"first","metadata":{"trace":"first"},"output":[{"type":"message","id":"msg_1","content":[{"type":"output_text","text":"Hi"}]}]}`
	g.up.always(sim.Reply{Raw: answer})
	g.want("direct", chat("hello", object{"user": "first", "metadata": object{"trace": "first"}}))
	for _, stream := range []bool{false, true} {
		if r := g.want("exact", chat("hello", object{"user": "second", "stream": stream})); strings.Contains(r.raw, "first") || !strings.Contains(r.raw, "second") {
			t.Errorf("got %s", r.raw)
		}
	}
}

func TestLongWritesAndTiersHaveTheirOwnPrices(t *testing.T) {
	for _, c := range []struct {
		api           *api
		model, answer string
		perMillion    float64
	}{
		{messagesAPI, "claude-opus-5-5", `{"content":[],"usage":{"input_tokens":1,"cache_read_input_tokens":10,"cache_creation_input_tokens":1100,
			"cache_creation":{"ephemeral_1h_input_tokens":1000},"output_tokens":3,"speed":"fast"}}`, 2 * (4 + 10*0.2 + 100*5 + 1000*8 + 3*20)},
		{responsesAPI, "gpt-6-sol", `{"output":[],"service_tier":"flex","usage":{"input_tokens":1111,"output_tokens":3,"input_tokens_details":{"cached_tokens":10,
			"cache_write_tokens":1100,"cache_write_tokens_details":{"ttl_12h_tokens":1000}}}}`, (2 + 10*0.2 + 100*2.5 + 1000*5 + 3*10) / 2},
	} {
		g := rigIn(t, c.api, router.Config{})
		g.up.always(sim.Reply{Raw: c.answer})
		if d := g.decision(g.send(chat("hello", object{"model": c.model}))); math.Abs(d.Cost.USD*1e6-c.perMillion) > 1e-6 || d.Tokens.Input != 1111 {
			t.Errorf("%s: %+v cost %v", c.model, d.Tokens, d.Cost.USD)
		}
	}
}

func TestAnotherModelsPartMakesTheCostAnEstimate(t *testing.T) {
	g := rigIn(t, messagesAPI, router.Config{})
	g.up.always(sim.Reply{Raw: `{"content":[{"type":"text","text":"Hi"}],"stop_reason":"end_turn","usage":{"input_tokens":9,"iterations":[{"type":"fallback_message"}]}}`})
	if d := g.decision(g.send(chat("hello"))); !d.Estimated || d.Stored || d.Tokens.Input != 9 {
		t.Errorf("got %+v", d)
	}
}

// A write costs more than a plain read, so a marker must not follow what is new.
func TestMarkersTellDocumentsApart(t *testing.T) {
	g := rigIn(t, messagesAPI, router.Config{MarkPrefixes: true})
	manual := strings.Repeat("Follow the manual. ", 300)
	for i, c := range []struct {
		kind, data string
		markers    int
	}{{"base64", "b25l", 0}, {"base64", "dHdv", 0}, {"base64", "dHdv", 1}, {"text", manual, 0}, {"text", manual, 1}} {
		blocks := []object{{"type": "document", "source": object{"type": c.kind, "data": c.data}}}
		if c.kind != "text" {
			blocks = append(blocks, object{"type": "text", "text": manual})
		}
		body, err := json.Marshal(object{"model": c.kind, "max_tokens": 9, "messages": []object{say("user", blocks), say("user", fmt.Sprint("question ", i))}})
		g.ok(err)
		if g.want("direct", string(body)); strings.Count(string(g.up.last().Body), "cache_control") != c.markers {
			t.Errorf("request %d has not %d markers", i, c.markers)
		}
	}
}

func TestMarkersFollowWhatHasRepeated(t *testing.T) {
	manual := strings.Repeat("Follow the manual. ", 300)
	for _, c := range []struct {
		api                 *api
		model, role, marker string
	}{
		{messagesAPI, "m", "system", "cache_control"},
		{responsesAPI, "gpt-6-sol", "developer", "prompt_cache_breakpoint"},
		{chatAPI, "gpt-6-sol", "system", "prompt_cache_breakpoint"},
	} {
		g := rigIn(t, c.api, router.Config{MarkPrefixes: true})
		wantMarkers := func(n int, model string, parts ...any) result {
			t.Helper()
			r := g.want("direct", chat(append(parts, object{"model": model})...))
			if got := strings.Count(string(g.up.last().Body), c.marker); got != n {
				t.Errorf("%s: %d markers, want %d", c.api.name, got, n)
			}
			return r
		}
		opening := say(c.role, manual)
		wantMarkers(0, c.model, opening, "one")
		second := wantMarkers(1, c.model, opening, "two")
		wantMarkers(2, c.model, opening, "two", second.heard.turn, "three")
		g.want("exact", chat(opening, "two", object{"model": c.model}))

		wantMarkers(0, c.model, say(c.role, "Be brief."), "one")
		wantMarkers(0, c.model, say(c.role, "Be brief."), "two")
		wantMarkers(0, "gpt-4o", opening, "one")
		if c.api != messagesAPI {
			wantMarkers(0, "gpt-4o", opening, "two")
		}
	}
}

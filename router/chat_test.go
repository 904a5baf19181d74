package router_test

import (
	"math"
	"net/http"
	"strings"
	"testing"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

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

func TestParametersAreTranslatedForTheChosenModel(t *testing.T) {
	g := routed(t, router.Config{Small: "gpt-6-luna", Large: "gpt-6.2-sol", Routes: map[string]router.Route{"capped": {MaxTokens: 50}}})
	params := object{"temperature": 0, "max_tokens": 100}
	g.want("large", chat(hard, params, auto))
	if got := sent(t, g.up); got["max_completion_tokens"] != 100.0 || got["max_tokens"] != nil || got["temperature"] != nil {
		t.Errorf("sent %v", got)
	}
	g.want("small", chat(easy, params, tools(1), object{"model": "capped"}))
	if got := sent(t, g.up); got["max_completion_tokens"] != 50.0 || got["reasoning_effort"] != "none" || got["temperature"] != 0.0 {
		t.Errorf("sent %v", got)
	}
	g.want("direct", chat(hard, params, object{"model": "gpt-6.2-sol"}))
	if got := sent(t, g.up); got["max_tokens"] != 100.0 {
		t.Errorf("a named model's request was changed: %v", got)
	}
}

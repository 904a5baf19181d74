//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	official "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/sooner-llm/sooner/internal/sim"
)

// An errand has an SDK embed some inputs, or ask a question and answer tool calls until they end.
type errand struct {
	API       string   `json:"api"`
	LangChain bool     `json:"langchain"`
	URL       string   `json:"url"` // without /v1
	Key       string   `json:"key"`
	TTL       string   `json:"ttl"`
	Model     string   `json:"model"`
	Question  string   `json:"question"`
	Weather   string   `json:"weather"` // the tool's result
	Stream    bool     `json:"stream"`
	Store     bool     `json:"store"` // leave Responses its default, and continue by id
	Inputs    []string `json:"inputs"`
}

// A traveller runs errands with one SDK.
type traveller struct {
	t        *testing.T
	run      func(context.Context, errand) result
	provider *provider
}

func tourAPIs(t *testing.T, run func(context.Context, errand) result, p *provider, e errand, apis ...string) {
	for _, api := range apis {
		for form, stream := range forms {
			if api == "embeddings" && stream {
				continue
			}
			t.Run(api+"/"+form, func(t *testing.T) {
				v, e := traveller{t, run, p}, e
				e.API, e.Stream, e.Key, e.TTL, e.Model = api, stream, t.Name(), "1h", "any-model"
				e.Question, e.Inputs = question, []string{"a"}
				v.isRefused(e)
				if api == "embeddings" {
					v.embeds(e)
				} else {
					v.asks(e)
					v.loops(e)
				}
			})
		}
	}
}

func (v traveller) expect(what string, upstreamCalls int, e errand) result {
	v.t.Helper()
	before, got := v.provider.count(), v.run(v.t.Context(), e)
	if calls := v.provider.count() - before; got.Error != "" || calls != upstreamCalls {
		v.t.Fatalf("%s: %+v after %d upstream calls, want %d; the last was %s", what, got, calls, upstreamCalls, v.provider.last(v.t).Body)
	}
	return got
}

func (v traveller) isRefused(e errand) {
	e.TTL = "soon"
	mentions(v.t, v.run(v.t.Context(), e).Refusal, "400 invalid_request_error sooner: ", e.TTL)
}

func (v traveller) asks(e errand) {
	t, other := v.t, e
	other.Stream = !e.Stream
	first := v.expect("the miss", 1, e)
	equal(t, "the miss", first.Text, fmt.Sprintf("Simulated answer %d from %s to: %s", v.provider.count(), e.Model, question))
	equal(t, "the key upstream", v.provider.lastKey(t), e.Key)
	equal(t, "the hit", v.expect("the hit", 0, e).Text, first.Text)
	equal(t, "the hit in the other form", v.expect("the hit in the other form", 0, other).Text, first.Text)

	e.Question = getsCut
	for i := 0; i < 2 && e.Stream; i++ { // the second time shows that nothing was stored
		before, got := v.provider.count(), v.run(t.Context(), e)
		if got.Error == "" || v.provider.count() != before+1 {
			t.Errorf("a cut stream gave %+v after %d upstream calls; want an error after one", got, v.provider.count()-before)
		}
	}
}

func (v traveller) loops(e errand) {
	const tools = "weatherOsloweather台北"
	t := v.t
	e.Question, e.Weather = needsTools, "20"+degrees
	first := v.expect("a tool loop", 2, e)
	equal(t, "its tool calls", first.Tools, tools)
	mentions(t, first.Text, fmt.Sprint("Simulated answer ", v.provider.count()))
	again := v.expect("the loop again", 0, e)
	equal(t, "the loop again", again.Tools+again.Text, tools+first.Text)

	// Another result takes the replayed turn to the provider, which checks its signature.
	signature := map[string]string{"messages": `"signature"`, "responses": `"encrypted_content"`}[e.API]
	for i := range 2 {
		e.Weather, e.Stream = fmt.Sprint(i, degrees), !e.Stream
		equal(t, "replayed tool calls", v.expect("a loop that starts from the cache", 1, e).Tools, tools)
		mentions(t, string(v.provider.last(t).Body), e.Weather, signature)
	}

	for i := 0; i < 2 && e.API == "responses"; i++ { // the provider must know each id that it is given
		e.Store = true
		equal(t, "a loop by id", v.expect("a loop by id", 2, e).Tools, tools)
		mentions(t, string(v.provider.last(t).Body), fmt.Sprintf(`"resp_sim%d"`, v.provider.count()-1))
	}
}

func (v traveller) embeds(e errand) {
	for _, c := range []struct{ inputs, sent string }{{"a b", "a b"}, {"c b 天 a c", "c 天"}, {"天 a", ""}} {
		e.Inputs = strings.Fields(c.inputs)
		got := v.expect(c.inputs, min(len(c.sent), 1), e)
		if c.sent != "" {
			equal(v.t, "the inputs sent", strings.Join(v.provider.last(v.t).Inputs, " "), c.sent)
		}
		if !slices.EqualFunc(got.Vectors, e.Inputs, func(vector []float32, input string) bool { return slices.Equal(vector, sim.Vector(e.Model, input, 0)) }) {
			v.t.Errorf("%s: these are not the provider's vectors: %v", c.inputs, got.Vectors)
		}
	}
}

func officialGoErrand(ctx context.Context, e errand) (r result) {
	client := official.NewClient(option.WithBaseURL(e.URL+"/v1"), option.WithAPIKey(e.Key), option.WithHeader("Sooner-TTL", e.TTL))
	err := map[string]func(context.Context, official.Client, errand, *result) error{"responses": goResponses, "embeddings": goEmbeddings}[e.API](ctx, client, e, &r)
	if refusal, ok := errors.AsType[*official.Error](err); ok {
		r.Refusal = fmt.Sprint(refusal.StatusCode, " ", refusal.Type, " ", refusal.Message)
	}
	return r.failing(err)
}

func goEmbeddings(ctx context.Context, client official.Client, e errand, r *result) error {
	res, err := client.Embeddings.New(ctx, official.EmbeddingNewParams{Model: e.Model, Input: official.EmbeddingNewParamsInputUnion{OfArrayOfStrings: e.Inputs}})
	if err != nil {
		return err
	}
	for _, item := range res.Data {
		var vector []float32
		for _, f := range item.Embedding {
			vector = append(vector, float32(f))
		}
		r.Vectors = append(r.Vectors, vector)
	}
	return nil
}

func goResponses(ctx context.Context, client official.Client, e errand, r *result) error {
	params := responses.ResponseNewParams{Model: e.Model, Tools: []responses.ToolUnionParam{responses.ToolParamOfFunction("weather", map[string]any{"type": "object"}, false)}}
	input := &params.Input.OfInputItemList
	*input = append(*input, responses.ResponseInputItemParamOfMessage(e.Question, responses.EasyInputMessageRoleUser))
	if !e.Store {
		params.Store = official.Bool(false)
	}
	for {
		res, err := goResponse(ctx, client, params, e.Stream)
		if err != nil {
			return err
		}
		r.Text += res.OutputText()
		var outputs responses.ResponseInputParam
		for _, item := range res.Output {
			switch item := item.AsAny().(type) {
			case responses.ResponseReasoningItem:
				*input = append(*input, responses.ResponseInputItemUnionParam{OfReasoning: new(item.ToParam())})
			case responses.ResponseFunctionToolCall:
				var arguments struct{ City string }
				if err := json.Unmarshal([]byte(item.Arguments), &arguments); err != nil {
					return err
				}
				r.Tools += item.Name + arguments.City
				*input = append(*input, responses.ResponseInputItemUnionParam{OfFunctionCall: new(item.ToParam())})
				output := responses.ResponseInputItemParamOfFunctionCallOutput(e.Weather)
				output.OfFunctionCallOutput.CallID = official.String(item.CallID)
				outputs = append(outputs, output)
			}
		}
		if outputs == nil {
			return nil
		}
		if *input = append(*input, outputs...); e.Store {
			*input, params.PreviousResponseID = outputs, official.String(res.ID)
		}
	}
}

func goResponse(ctx context.Context, client official.Client, params responses.ResponseNewParams, streamed bool) (*responses.Response, error) {
	if !streamed {
		return client.Responses.New(ctx, params)
	}
	stream := client.Responses.NewStreaming(ctx, params)
	defer stream.Close()
	var res responses.Response
	var deltas string
	for stream.Next() {
		switch event := stream.Current().AsAny().(type) {
		case responses.ResponseTextDeltaEvent:
			deltas += event.Delta
		case responses.ResponseCompletedEvent:
			if res = event.Response; deltas != res.OutputText() {
				return nil, fmt.Errorf("the deltas say %q, and the response %q", deltas, res.OutputText())
			}
		}
	}
	return &res, stream.Err()
}

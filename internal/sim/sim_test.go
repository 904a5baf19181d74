package sim

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	openai "github.com/sashabaranov/go-openai"
)

var question = openai.ChatCompletionRequest{Model: "m", Messages: []openai.ChatCompletionMessage{
	{Role: "user", Content: "earlier"},
	{Role: "user", MultiContent: []openai.ChatMessagePart{{Type: "text", Text: "why?"}}},
}}

func serve(t *testing.T, p *Provider) (*openai.Client, *httptest.Server) {
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	config := openai.DefaultConfig("key")
	config.BaseURL = server.URL + "/v1"
	return openai.NewClientWithConfig(config), server
}

func always(r Reply) *Provider { return &Provider{Reply: func(Call) Reply { return r }} }

// stream returns what each chunk carried, and the usage if it came.
func stream(ctx context.Context, client *openai.Client, r openai.ChatCompletionRequest) (pieces []string, usage *openai.Usage, err error) {
	s, err := client.CreateChatCompletionStream(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	defer s.Close()
	for {
		chunk, err := s.Recv()
		if err != nil {
			return pieces, usage, err
		}
		usage = chunk.Usage
		for _, c := range chunk.Choices {
			piece := c.Delta.Role + c.Delta.ReasoningContent + c.Delta.Content + string(c.FinishReason)
			for _, call := range c.Delta.ToolCalls {
				piece += call.ID + call.Function.Name + call.Function.Arguments
			}
			pieces = append(pieces, piece)
		}
	}
}

func TestZeroValue(t *testing.T) {
	var p Provider
	client, _ := serve(t, &p)
	var input, output int
	for _, want := range []string{"Simulated answer 1 from m to: why?", "Simulated answer 2 from m to: why?"} {
		answer, err := client.CreateChatCompletion(t.Context(), question)
		if err != nil || answer.Choices[0].Message.Content != want {
			t.Fatalf("got %+v, %v", answer, err)
		}
		input, output = input+answer.Usage.PromptTokens, output+answer.Usage.CompletionTokens
	}
	if models, err := client.ListModels(t.Context()); err != nil || len(models.Models) == 0 {
		t.Errorf("models: %+v, %v", models, err)
	}
	if in, out := p.Billed(); p.Count() != 2 || in != input || out != output || out == 0 {
		t.Errorf("%d calls billed %d and %d, but reported %d and %d", p.Count(), in, out, input, output)
	}
}

func TestStream(t *testing.T) {
	p := always(Reply{Reasoning: "hm", Text: "a b 你好世界", ToolCalls: []ToolCall{{"c1", "f", `{"a": 1}`}}, CachedTokens: 2})
	client, _ := serve(t, p)
	withUsage := question
	withUsage.StreamOptions = &openai.StreamOptions{IncludeUsage: true}
	pieces, usage, err := stream(t.Context(), client, withUsage)
	want := []string{"assistant", "hm", "a", " b", " 你好世", "界", "c1f", `{"a":`, " 1}", "tool_calls"}
	if !errors.Is(err, io.EOF) || !slices.Equal(pieces, want) {
		t.Fatalf("got %q, %v", pieces, err)
	}
	if in, out := p.Billed(); usage.PromptTokens != in || usage.CompletionTokens != out || usage.PromptTokensDetails.CachedTokens != 2 {
		t.Errorf("billed %d and %d, but reported %+v", in, out, usage)
	}
	if _, usage, _ := stream(t.Context(), client, question); usage != nil {
		t.Error("usage came unasked")
	}
}

func TestFailures(t *testing.T) {
	client, _ := serve(t, always(Reply{Text: "a b c d", Cut: true}))
	if pieces, _, err := stream(t.Context(), client, question); !errors.Is(err, io.ErrUnexpectedEOF) || len(pieces) != 3 {
		t.Errorf("a cut stream gave %q, %v", pieces, err)
	}
	if _, err := client.CreateChatCompletion(t.Context(), question); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut body gave %v", err)
	}

	client, _ = serve(t, always(Reply{Status: http.StatusServiceUnavailable}))
	_, _, err := stream(t.Context(), client, question)
	if e, ok := errors.AsType[*openai.APIError](err); !ok || e.HTTPStatusCode != http.StatusServiceUnavailable {
		t.Errorf("got %v", err)
	}

	w := httptest.NewRecorder()
	always(Reply{Raw: "as is", Header: http.Header{"Retry-After": {"1"}}}).ServeHTTP(w, httptest.NewRequest("POST", "/v1/other", nil))
	if w.Code != http.StatusOK || w.Body.String() != "as is" || w.Header().Get("Retry-After") != "1" {
		t.Errorf("got %+v", w)
	}
}

func TestGateHoldsUntilTheCallerLeaves(t *testing.T) {
	p := always(Reply{Text: "one two three", Gate: make(chan struct{})})
	client, server := serve(t, p)
	s, err := client.CreateChatCompletionStream(t.Context(), question)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"", "one"} {
		if chunk, err := s.Recv(); err != nil || chunk.Choices[0].Delta.Content != want {
			t.Fatalf("got %+v, %v", chunk, err)
		}
	}
	s.Close()
	server.Close() // waits for the handler
	if _, out := p.Billed(); out != 1 {
		t.Errorf("billed %d output tokens, want the first word's", out)
	}
}

func TestPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := always(Reply{Text: "a b c", FirstToken: time.Second, PerToken: time.Millisecond})
		for _, streamed := range []string{"true", "false"} {
			start := time.Now()
			body := strings.NewReader(`{"stream":` + streamed + `,"messages":[{}]}`)
			p.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("POST", "/v1/chat/completions", body))
			if took := time.Since(start); took != 1002*time.Millisecond {
				t.Errorf("stream %s took %v", streamed, took)
			}
		}
	})
}

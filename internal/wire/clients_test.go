package wire

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	goopenai "github.com/sashabaranov/go-openai"
)

// serve returns both Go SDKs' clients for a server that always sends body.
func serve(t *testing.T, status int, contentType string, body []byte) (openai.Client, *goopenai.Client) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	config := goopenai.DefaultConfig("key")
	config.BaseURL = server.URL
	return openai.NewClient(option.WithBaseURL(server.URL), option.WithAPIKey("key"), option.WithMaxRetries(0)), goopenai.NewClientWithConfig(config)
}

func TestOfficialSDKReadsReplays(t *testing.T) {
	a := read(t, `{"error":null,`+richAnswer[1:])
	client, _ := serve(t, http.StatusOK, "application/json", Chat.AppendPlain(nil, a, "2"))
	plain, err := client.Chat.Completions.New(t.Context(), openai.ChatCompletionNewParams{})
	if err != nil {
		t.Fatal(err)
	}

	client, _ = serve(t, http.StatusOK, "text/event-stream", Chat.AppendStream(nil, a, "2", true))
	stream := client.Chat.Completions.NewStreaming(t.Context(), openai.ChatCompletionNewParams{})
	var streamed openai.ChatCompletionAccumulator
	var finished []string
	for stream.Next() {
		if !streamed.AddChunk(stream.Current()) {
			t.Fatalf("the accumulator refused %s", stream.Current().RawJSON())
		}
		if call, ok := streamed.JustFinishedToolCall(); ok {
			finished = append(finished, call.ID+call.Name+call.Arguments)
		}
	}
	if err := stream.Err(); err != nil || !slices.Equal(finished, []string{`c1f{"a":1}`, `c2g{}`}) {
		t.Fatalf("finished calls %q, %v", finished, err)
	}
	for _, c := range []*openai.ChatCompletion{plain, &streamed.ChatCompletion} {
		text, calls := c.Choices[0], c.Choices[1]
		if c.ID != "chatcmpl-2" || c.Model != "m" || c.Usage.TotalTokens != 15 ||
			text.Message.Role != "assistant" || text.Message.Content != a.Text() || text.FinishReason != "stop" || len(text.Logprobs.Content) != 1 ||
			calls.FinishReason != "tool_calls" || len(calls.Message.ToolCalls) != 2 {
			t.Errorf("got %+v", c)
		}
	}
}

func TestGoOpenAIReadsReplays(t *testing.T) {
	a := read(t, richAnswer)
	_, client := serve(t, http.StatusOK, "text/event-stream", Chat.AppendStream(nil, a, "2", true))
	stream, err := client.CreateChatCompletionStream(t.Context(), goopenai.ChatCompletionRequest{})
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	var got [2]string
	var chunk, last goopenai.ChatCompletionStreamResponse
	for ; err == nil; chunk, err = stream.Recv() {
		for _, choice := range chunk.Choices {
			got[choice.Index] += choice.Delta.ReasoningContent + choice.Delta.Content + string(choice.FinishReason)
			for _, call := range choice.Delta.ToolCalls {
				got[choice.Index] += call.Function.Name + call.Function.Arguments
			}
		}
		last = chunk
	}
	if !errors.Is(err, io.EOF) || got != [2]string{"hm" + a.Text() + "stop", `f{"a":1}g{}tool_calls`} || last.Usage.TotalTokens != 15 {
		t.Errorf("got %q, %+v, %v", got, last, err)
	}
}

func TestSDKsReadErrors(t *testing.T) {
	official, community := serve(t, http.StatusBadGateway, "application/json", Chat.AppendError(nil, http.StatusBadGateway, "down", `it is "down"`))
	_, err := official.Chat.Completions.New(t.Context(), openai.ChatCompletionNewParams{})
	if e, ok := errors.AsType[*openai.Error](err); !ok || e.Code != "down" || e.Message != `it is "down"` || e.Type != "server_error" {
		t.Errorf("openai-go: %v", err)
	}
	_, err = community.CreateChatCompletion(t.Context(), goopenai.ChatCompletionRequest{})
	if e, ok := errors.AsType[*goopenai.APIError](err); !ok || e.Code != "down" || e.Message != `it is "down"` {
		t.Errorf("go-openai: %v", err)
	}
}

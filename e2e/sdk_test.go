//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	official "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/testenv"
)

func TestSDKs(t *testing.T) {
	t.Parallel()
	t.Run("python", func(t *testing.T) {
		u := newUser(t).withModel()
		script, s := u.script(python(t), testdata("client.py")), u.serve(routed, onTCP)
		tourChat(t, through[call](script), u.provider, s)
		tourAPIs(t, through[errand](script), u.provider, errand{URL: s.tcp.url}, "responses", "messages", "embeddings")
		t.Run("langchain", func(t *testing.T) {
			tourAPIs(t, through[errand](script), u.provider, errand{URL: s.tcp.url, LangChain: true}, "chat", "responses", "messages", "embeddings")
		})
	})
	t.Run("node", func(t *testing.T) {
		u := newUser(t).withModel()
		script, s := u.script(node(t), testdata("client.mjs")), u.serve(routed, onTCP)
		tourChat(t, through[call](script), u.provider, s)
		tourAPIs(t, through[errand](script), u.provider, errand{URL: s.tcp.url}, "responses", "messages", "embeddings")
	})
	t.Run("openai-go", func(t *testing.T) {
		u := newUser(t).withModel()
		s := u.serve(routed, onTCP)
		tourChat(t, officialGo, u.provider, s)
		tourAPIs(t, officialGoErrand, u.provider, errand{URL: s.tcp.url}, "responses", "embeddings")
	})
	t.Run("go-openai", func(t *testing.T) {
		u := newUser(t).withModel()
		tourChat(t, goOpenAI, u.provider, u.serve(routed, onTCP))
	})
	t.Run("anthropic-go", func(t *testing.T) {
		u := newUser(t)
		build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", u.path("client"))
		build.Dir, build.Env = testdata("anthropic-go"), append(os.Environ(), "CGO_ENABLED=0")
		succeed(t, build)
		tourAPIs(t, through[errand](u.script(u.path("client"))), u.provider, errand{URL: u.serve(onTCP).tcp.url}, "messages")
	})
}

func tourChat(t *testing.T, ask sdk, p *provider, s *server) {
	for transport, w := range map[string]way{"socket": s.way, "tcp": s.tcp} {
		for form, stream := range forms {
			t.Run(transport+"/"+form, func(t *testing.T) {
				// A key of its own gives each run an empty cache.
				tour(t, ask, p, call{w.client, w.url + "/v1", w.socket, transport + form, stream, request{}})
			})
		}
	}
}

var forms = map[string]bool{"plain": false, "streamed": true}

// tour takes an SDK through every outcome.
func tour(t *testing.T, ask sdk, p *provider, c call) {
	expect := func(decision string, upstreamCalls int, c call) result {
		t.Helper()
		before, got := p.count(), ask(t.Context(), c)
		if got.Error != "" || got.Decision != decision || p.count()-before != upstreamCalls {
			t.Errorf("%v: %+v after %d upstream calls; want %s after %d", c.Request.Messages, got, p.count()-before, decision, upstreamCalls)
		}
		return got
	}

	first := expect("direct", 1, c.asking(smallModel, question))
	equal(t, "the miss", first.Text, fmt.Sprintf("Simulated answer %d from %s to: %s", p.count(), smallModel, question))
	equal(t, "the key upstream", p.lastKey(t), c.Key)
	equal(t, "the exact hit", expect("exact", 0, c.asking(smallModel, question)).Text, first.Text)
	equal(t, "the hit in the other form", expect("exact", 0, c.asking(smallModel, question).otherForm()).Text, first.Text)
	equal(t, "the semantic hit", expect("semantic", 0, c.asking(smallModel, reworded)).Text, first.Text)
	mentions(t, expect("direct", 1, c.asking(smallModel, nearMiss)).Text, nearMiss)

	equal(t, "an easy question's model", expect("small", 1, c.asking("auto", easy)).Model, smallModel)
	equal(t, "a hard question's model", expect("large", 1, c.asking("auto", hard)).Model, largeModel)

	var want string
	for _, tool := range toolCalls {
		want += tool.ID + tool.Name + tool.Arguments
	}
	withTools := c.asking("any-model", needsTools) // go-openai itself refuses tools for GPT-6
	withTools.Request.Tools = json.RawMessage(`[{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]`)
	equal(t, "tool calls", expect("direct", 1, withTools).Tools, want)
	equal(t, "replayed tool calls", expect("exact", 0, withTools).Tools, want)
	equal(t, "tool calls in the other form", expect("exact", 0, withTools.otherForm()).Tools, want)

	for i := 0; i < 2 && c.Stream; i++ { // the second time shows that nothing was stored
		if got := ask(t.Context(), c.asking(smallModel, getsCut)); got.Error == "" || got.Text == "" || got.Decision != "direct" {
			t.Errorf("a cut stream gave %+v; want some text from upstream, and then an error", got)
		}
	}
}

// An sdk makes a call as an app would, with the SDK's default retries.
type sdk func(context.Context, call) result

type call struct {
	client  *http.Client
	URL     string  `json:"url"`
	Socket  string  `json:"socket"`
	Key     string  `json:"key"`
	Stream  bool    `json:"stream"`
	Request request `json:"request"`
}

type request struct {
	Model    string              `json:"model"`
	Messages []map[string]string `json:"messages"`
	Tools    json.RawMessage     `json:"tools,omitempty"`
}

type result struct {
	Decision, Model, Text, Error string
	Tools                        string // what it read of each tool call, run together
	Refusal                      string // the status, type and message that the SDK read from an error
	Vectors                      [][]float32
}

func (c call) asking(model, question string) call {
	c.Request = request{Model: model, Messages: []map[string]string{{"role": "user", "content": question}}}
	return c
}

func (c call) otherForm() call {
	c.Stream = !c.Stream
	return c
}

// requestAs returns the call's request in an SDK's own type.
func requestAs[T any](c call) (typed T, err error) {
	text, err := json.Marshal(c.Request)
	return typed, errors.Join(err, json.Unmarshal(text, &typed))
}

func (r result) failing(err error) result {
	if err != nil {
		r.Error = err.Error()
	}
	return r
}

func officialGo(ctx context.Context, c call) (r result) {
	params, err := requestAs[official.ChatCompletionNewParams](c)
	if err != nil {
		return r.failing(err)
	}
	var res *http.Response
	chat := official.NewChatCompletionService(
		option.WithBaseURL(c.URL), option.WithAPIKey(c.Key), option.WithHTTPClient(c.client), option.WithResponseInto(&res))
	var completion *official.ChatCompletion
	if c.Stream {
		var whole official.ChatCompletionAccumulator
		stream := chat.NewStreaming(ctx, params)
		defer stream.Close()
		for stream.Next() {
			if !whole.AddChunk(stream.Current()) {
				return r.failing(errors.New("a chunk does not belong to its stream"))
			}
		}
		completion, err = &whole.ChatCompletion, stream.Err()
	} else {
		completion, err = chat.New(ctx, params)
	}
	if completion != nil && len(completion.Choices) > 0 {
		message := completion.Choices[0].Message
		r = result{Decision: res.Header.Get("Sooner-Decision"), Model: completion.Model, Text: message.Content}
		for _, tool := range message.ToolCalls {
			r.Tools += tool.ID + tool.Function.Name + tool.Function.Arguments
		}
	}
	return r.failing(err)
}

func goOpenAI(ctx context.Context, c call) (r result) {
	req, err := requestAs[openai.ChatCompletionRequest](c)
	if err != nil {
		return r.failing(err)
	}
	config := openai.DefaultConfig(c.Key)
	config.BaseURL, config.HTTPClient = c.URL, c.client
	client := openai.NewClientWithConfig(config)
	add := func(header http.Header, model, text string, tools []openai.ToolCall) {
		r.Decision, r.Model, r.Text = header.Get("Sooner-Decision"), model, r.Text+text
		for _, tool := range tools {
			r.Tools += tool.ID + tool.Function.Name + tool.Function.Arguments
		}
	}
	if !c.Stream {
		res, err := client.CreateChatCompletion(ctx, req)
		if err == nil {
			add(res.Header(), res.Model, res.Choices[0].Message.Content, res.Choices[0].Message.ToolCalls)
		}
		return r.failing(err)
	}
	stream, err := client.CreateChatCompletionStream(ctx, req)
	if err != nil {
		return r.failing(err)
	}
	defer stream.Close()
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return r
		} else if err != nil {
			return r.failing(err)
		}
		add(stream.Header(), chunk.Model, chunk.Choices[0].Delta.Content, chunk.Choices[0].Delta.ToolCalls)
	}
}

// A script is one process for all calls, since importing an SDK takes longer than all of them.
type script struct {
	calls   *json.Encoder
	results *json.Decoder
}

func (u *user) script(program string, args ...string) script {
	cmd := u.command(program, args...)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	testenv.Must(u.t, err)
	out, err := cmd.StdoutPipe()
	testenv.Must(u.t, err)
	testenv.Must(u.t, cmd.Start())
	u.t.Cleanup(func() { _ = cmd.Wait() }) // killed by then
	return script{json.NewEncoder(in), json.NewDecoder(out)}
}

func through[Call any](s script) func(context.Context, Call) result {
	return func(_ context.Context, c Call) (r result) {
		err := errors.Join(s.calls.Encode(c), s.results.Decode(&r))
		return r.failing(err)
	}
}

func testdata(name string) string { return filepath.Join(testenv.Root(), "e2e", "testdata", name) }

func python(t *testing.T) string {
	t.Helper()
	if found, _ := filepath.Glob(testdata(".venv/lib/*/site-packages/langchain_anthropic")); found == nil {
		testenv.Missing(t, "the Python SDKs are not installed: run e2e/setup.sh")
	}
	return testdata(".venv/bin/python")
}

func node(t *testing.T) string {
	t.Helper()
	if _, err := os.Stat(testdata("node_modules/@anthropic-ai/sdk")); err != nil {
		testenv.Missing(t, "the Node SDKs are not installed: run e2e/setup.sh")
	}
	return program(t, "node")
}

func program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	return path
}

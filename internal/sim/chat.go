package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// chat is a request to OpenAI's Chat Completions.
type chat struct {
	openAI
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	Tools    json.RawMessage `json:"tools"`
	Messages []struct {
		Role    string `json:"role"`
		Content any    `json:"content"`
	} `json:"messages"`
}

func (r *chat) read(x *exchange) *refusal {
	x.input = tokens(len(r.Tools))
	for _, m := range r.Messages {
		text := textOf(m.Content)
		x.input += perMessage + tokens(len(text))
		if m.Role == "user" {
			x.call.Question = text
		}
	}
	if len(r.Messages) == 0 {
		return refuse(http.StatusBadRequest, "messages is required")
	}
	return nil
}

// envelope is a whole completion or one chunk of it.
type envelope struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

type choice struct {
	Index   int      `json:"index"`
	Message *message `json:"message,omitempty"`
	Delta   *message `json:"delta,omitempty"`
	Finish  *string  `json:"finish_reason"`
}

type message struct {
	Role      string     `json:"role,omitempty"`
	Content   *string    `json:"content,omitempty"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	Index    *int     `json:"index,omitempty"`
	ID       string   `json:"id,omitempty"`
	Type     string   `json:"type,omitempty"`
	Function function `json:"function"`
}

type function struct {
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments"`
}

type usage struct {
	Input   int `json:"prompt_tokens"`
	Output  int `json:"completion_tokens"`
	Total   int `json:"total_tokens"`
	Details struct {
		Cached  int `json:"cached_tokens"`
		Written int `json:"cache_write_tokens,omitempty"`
	} `json:"prompt_tokens_details"`
}

func (r *chat) whole(x *exchange) any {
	m := message{Role: "assistant", Reasoning: x.reply.Reasoning}
	if x.reply.Text != "" || len(x.reply.ToolCalls) == 0 {
		m.Content = &x.reply.Text
	}
	for _, c := range x.toolCalls("call") {
		m.ToolCalls = append(m.ToolCalls, toolCall{ID: c.ID, Type: "function", Function: function{c.Name, c.Arguments}})
	}
	body := r.envelope(x, "chat.completion", choice{Message: &m, Finish: r.finish(x)})
	body.Usage = r.usage(x)
	return body
}

func (r *chat) events(x *exchange) (events []event) {
	const kind = "chat.completion.chunk"
	add := func(generated string, delta message) {
		events = append(events, event{data: encode(r.envelope(x, kind, choice{Delta: &delta})), generated: len(generated)})
	}
	add("", message{Role: "assistant", Content: new("")})
	for _, word := range words(x.reply.Reasoning) {
		add(word, message{Reasoning: word})
	}
	for _, word := range words(x.reply.Text) {
		add(word, message{Content: &word})
	}
	for i, c := range x.toolCalls("call") {
		add(c.Name, message{ToolCalls: []toolCall{{Index: &i, ID: c.ID, Type: "function", Function: function{Name: c.Name}}}})
		for _, word := range words(c.Arguments) {
			add(word, message{ToolCalls: []toolCall{{Index: &i, Function: function{Arguments: word}}}})
		}
	}
	events = append(events, event{data: encode(r.envelope(x, kind, choice{Delta: &message{}, Finish: r.finish(x)}))})
	if r.StreamOptions.IncludeUsage {
		last := r.envelope(x, kind)
		last.Usage = r.usage(x)
		events = append(events, event{data: encode(last)})
	}
	return append(events, event{data: []byte("[DONE]")})
}

func (*chat) envelope(x *exchange, kind string, choices ...choice) envelope {
	return envelope{
		ID: fmt.Sprintf("chatcmpl-sim%d", x.call.N), Object: kind, Created: time.Now().Unix(),
		Model: x.call.Model, Choices: append([]choice{}, choices...),
	}
}

func (*chat) finish(x *exchange) *string { return new(x.reply.finish()) }

func (*chat) usage(x *exchange) *usage {
	u := &usage{Input: x.input, Output: x.reply.tokens()}
	u.Total = u.Input + u.Output
	u.Details.Cached, u.Details.Written = x.cached()
	return u
}

// openAI is what OpenAI's APIs have in common.
type openAI struct{ common }

func (openAI) failure(r *refusal) any {
	kinds := map[int]string{http.StatusTooManyRequests: "rate_limit_error"}
	if r.status >= http.StatusInternalServerError {
		kinds[r.status] = "server_error"
	}
	return object{"error": object{"message": r.message, "type": cmp.Or(kinds[r.status], "invalid_request_error"), "param": nil, "code": orNull(r.code)}}
}

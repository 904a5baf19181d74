package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"
)

type request struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	Tools    json.RawMessage `json:"tools"`
	Messages []struct {
		Role    string `json:"role"`
		Content any    `json:"content"`
	} `json:"messages"`
}

func (r *request) question() (text string) {
	for _, m := range r.Messages {
		if m.Role == "user" {
			text = textOf(m.Content)
		}
	}
	return text
}

func (r *request) tokens() int {
	const perMessage = 4
	n := tokens(len(r.Tools))
	for _, m := range r.Messages {
		n += perMessage + tokens(len(textOf(m.Content)))
	}
	return n
}

// textOf returns the text of a message's content, a string or a list of parts.
func textOf(content any) string {
	switch c := content.(type) {
	case string:
		return c
	case map[string]any:
		return textOf(c["text"])
	case []any:
		var texts []string
		for _, part := range c {
			if text := textOf(part); text != "" {
				texts = append(texts, text)
			}
		}
		return strings.Join(texts, "\n")
	}
	return ""
}

// tokens estimates the tokens in so many bytes of text.
func tokens(size int) int { return (size + 3) / 4 }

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
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

func (x *exchange) envelope(kind string, choices ...choice) envelope {
	return envelope{
		ID: fmt.Sprintf("chatcmpl-sim%d", x.call.N), Object: kind, Created: time.Now().Unix(),
		Model: x.call.Model, Choices: append([]choice{}, choices...),
	}
}

func (x *exchange) message() message {
	r := x.reply
	if r.Text == "" && r.Reasoning == "" && len(r.ToolCalls) == 0 && r.Finish == "" {
		r.Text = fmt.Sprintf("Simulated answer %d from %s to: %s", x.call.N, x.call.Model, x.call.Question)
	}
	m := message{Role: "assistant", Reasoning: r.Reasoning}
	if r.Text != "" || len(r.ToolCalls) == 0 {
		m.Content = &r.Text
	}
	for i, c := range r.ToolCalls {
		id := cmp.Or(c.ID, fmt.Sprintf("call_sim%d_%d", x.call.N, i))
		m.ToolCalls = append(m.ToolCalls, toolCall{ID: id, Type: "function", Function: function{c.Name, c.Arguments}})
	}
	return m
}

func (x *exchange) finish() *string {
	if len(x.reply.ToolCalls) > 0 {
		return new(cmp.Or(x.reply.Finish, "tool_calls"))
	}
	return new(cmp.Or(x.reply.Finish, "stop"))
}

func (x *exchange) usage(m message) *usage {
	u := &usage{Input: x.input, Output: tokens(m.size())}
	u.Total = u.Input + u.Output
	u.Details.Cached = min(x.reply.CachedTokens, u.Input)
	return u
}

// size returns the bytes of generated text in m.
func (m message) size() int {
	n := len(m.Reasoning)
	if m.Content != nil {
		n += len(*m.Content)
	}
	for _, c := range m.ToolCalls {
		n += len(c.Function.Name) + len(c.Function.Arguments)
	}
	return n
}

// deltas splits m into the pieces that a stream sends.
func (m message) deltas() []message {
	var deltas []message
	for _, word := range words(m.Reasoning) {
		deltas = append(deltas, message{Reasoning: word})
	}
	if m.Content != nil {
		for _, word := range words(*m.Content) {
			deltas = append(deltas, message{Content: &word})
		}
	}
	for i, c := range m.ToolCalls {
		head := toolCall{Index: &i, ID: c.ID, Type: c.Type, Function: function{Name: c.Function.Name}}
		deltas = append(deltas, message{ToolCalls: []toolCall{head}})
		for _, word := range words(c.Function.Arguments) {
			deltas = append(deltas, message{ToolCalls: []toolCall{{Index: &i, Function: function{Arguments: word}}}})
		}
	}
	return deltas
}

// words splits text before each space, and after every few CJK characters.
func words(text string) []string {
	const cjkPerWord = 3
	var words []string
	start, cjk := 0, 0
	for i, r := range text {
		if i > start && (r == ' ' || cjk == cjkPerWord) {
			words = append(words, text[start:i])
			start, cjk = i, 0
		}
		if unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) {
			cjk++
		}
	}
	if start < len(text) {
		words = append(words, text[start:])
	}
	return words
}

func errorBody(status int) []byte {
	kind := "invalid_request_error"
	switch {
	case status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return encode(map[string]any{"error": map[string]any{
		"message": "simulated: " + http.StatusText(status), "type": kind, "param": nil, "code": nil,
	}})
}

func encode(v any) []byte {
	b, _ := json.Marshal(v) // this package's shapes always encode
	return b
}

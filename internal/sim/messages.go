package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
)

// messages is a request to Anthropic's Messages.
type messages struct {
	common
	MaxTokens *int            `json:"max_tokens"`
	System    any             `json:"system"`
	Tools     json.RawMessage `json:"tools"`
	Messages  []struct {
		Role    string `json:"role"`
		Content blocks `json:"content"`
	} `json:"messages"`

	prefix string // a seal of the conversation so far, to which thinking is bound
}

type block struct {
	Type      string `json:"type"`
	Text      string `json:"text"`
	Thinking  string `json:"thinking"`
	Signature string `json:"signature"`
	ID        string `json:"id"`
	ToolUseID string `json:"tool_use_id"`
	Content   any    `json:"content"`
}

// blocks is a message's content, of which a string is the short form.
type blocks []block

func (b *blocks) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]block)(b))
	}
	*b = blocks{{Type: "text"}}
	return json.Unmarshal(data, &(*b)[0].Text)
}

func (r *messages) read(x *exchange) *refusal {
	x.input = tokens(len(r.Tools)) + tokens(len(textOf(r.System)))
	for _, m := range r.Messages {
		var texts []any
		for _, b := range m.Content {
			texts = append(texts, b.Text)
			x.input += tokens(len(b.Text) + len(textOf(b.Content)))
		}
		x.input += perMessage
		if text := textOf(texts); m.Role == "user" && text != "" {
			x.call.Question = text
		}
	}
	switch h := x.call.Header; {
	case h.Get("X-Api-Key") == "" && h.Get("Authorization") == "":
		return refuse(http.StatusUnauthorized, "the x-api-key header is required")
	case h.Get("Anthropic-Version") == "":
		return refuse(http.StatusBadRequest, "the anthropic-version header is required")
	case r.MaxTokens == nil || len(r.Messages) == 0:
		return refuse(http.StatusBadRequest, "max_tokens and messages are required")
	}
	return r.checkHistory()
}

// checkHistory refuses thinking that was altered or moved, and the result of a call that was not made.
func (r *messages) checkHistory() *refusal {
	r.prefix = seal(textOf(r.System))
	var calls []string
	for i, m := range r.Messages {
		said := []string{r.prefix, m.Role}
		for j, b := range m.Content {
			switch {
			case b.Type == "thinking" && b.Signature != seal(r.prefix, b.Thinking):
				return refuse(http.StatusBadRequest, "messages.%d.content.%d: invalid signature in thinking block", i, j)
			case b.Type == "tool_result" && !slices.Contains(calls, b.ToolUseID):
				return refuse(http.StatusBadRequest, "messages.%d.content.%d: unexpected tool_use_id %q", i, j, b.ToolUseID)
			case b.Type == "tool_use":
				calls = append(calls, b.ID)
			}
			if b.Type != "thinking" { // callers may drop that of earlier turns
				said = append(said, b.Type, b.Text, b.ID, textOf(b.Content))
			}
		}
		r.prefix = seal(said...)
	}
	return nil
}

func (r *messages) whole(x *exchange) any {
	content := []object{}
	if thinking := x.reply.Reasoning; thinking != "" {
		content = append(content, object{"type": "thinking", "thinking": thinking, "signature": seal(r.prefix, thinking)})
	}
	if x.reply.Text != "" {
		content = append(content, object{"type": "text", "text": x.reply.Text})
	}
	for _, c := range x.toolCalls("toolu") {
		input := json.RawMessage(c.Arguments)
		if !json.Valid(input) {
			input = json.RawMessage("{}")
		}
		content = append(content, object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": input})
	}
	return r.message(x, content, r.stopReason(x), x.reply.tokens())
}

func (r *messages) message(x *exchange, content []object, stopReason string, output int) object {
	read, written := x.cached()
	return object{
		"id": fmt.Sprintf("msg_sim%d", x.call.N), "type": "message", "role": "assistant", "model": r.Model,
		"content": content, "stop_reason": orNull(stopReason), "stop_sequence": nil,
		"usage": object{
			"input_tokens": x.input - read - written, "cache_read_input_tokens": read, "cache_creation_input_tokens": written,
			"cache_creation": object{"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
			"output_tokens":  output, "service_tier": "standard",
		},
	}
}

func (*messages) stopReason(x *exchange) string {
	reasons := map[string]string{"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
	return cmp.Or(reasons[x.reply.finish()], x.reply.finish())
}

func (r *messages) events(x *exchange) (events []event) {
	add := func(name, generated string, fields object) {
		fields["type"] = name
		events = append(events, event{name, encode(fields), len(generated)})
	}
	index := 0
	block := func(start object, name, deltaType, field, text string, last ...object) {
		add("content_block_start", name, object{"index": index, "content_block": start})
		for _, word := range words(text) {
			add("content_block_delta", word, object{"index": index, "delta": object{"type": deltaType, field: word}})
		}
		for _, delta := range last {
			add("content_block_delta", "", object{"index": index, "delta": delta})
		}
		add("content_block_stop", "", object{"index": index})
		index++
	}
	add("message_start", "", object{"message": r.message(x, []object{}, "", 1)})
	add("ping", "", object{})
	if thinking := x.reply.Reasoning; thinking != "" {
		signature := object{"type": "signature_delta", "signature": seal(r.prefix, thinking)}
		block(object{"type": "thinking", "thinking": "", "signature": ""}, "", "thinking_delta", "thinking", thinking, signature)
	}
	if x.reply.Text != "" {
		block(object{"type": "text", "text": ""}, "", "text_delta", "text", x.reply.Text)
	}
	for _, c := range x.toolCalls("toolu") {
		block(object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": object{}}, c.Name, "input_json_delta", "partial_json", c.Arguments)
	}
	add("message_delta", "", object{
		"delta": object{"stop_reason": r.stopReason(x), "stop_sequence": nil}, "usage": object{"output_tokens": x.reply.tokens()},
	})
	add("message_stop", "", object{})
	return events
}

func (*messages) failure(r *refusal) any {
	const statusOverloaded = 529
	kind := map[int]string{
		http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error",
		http.StatusTooManyRequests: "rate_limit_error", statusOverloaded: "overloaded_error",
	}[r.status]
	if r.status >= http.StatusInternalServerError {
		kind = cmp.Or(kind, "api_error")
	}
	return object{"type": "error", "error": object{"type": cmp.Or(kind, "invalid_request_error"), "message": r.message}}
}

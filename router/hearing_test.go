package router_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/responses"
	"github.com/sooner-llm/sooner/internal/sim"
)

// heard is what a caller takes from an answer, in whichever API and form it came.
type heard struct {
	responseID, content, reasoning string
	finish                         string // as Chat Completions calls it
	calls                          []sim.ToolCall
	input, output                  int    // tokens; input includes the cached ones
	turn                           object // the answer as a message of the next request
}

func eventsOf(body []byte) ssestream.Decoder {
	return ssestream.NewDecoder(&http.Response{Body: io.NopCloser(bytes.NewReader(body))})
}

func hearChat(r *result, body []byte, isStream bool) (err error) {
	if isStream {
		var whole openai.ChatCompletionAccumulator
		stream := ssestream.NewStream[openai.ChatCompletionChunk](eventsOf(body), nil)
		for stream.Next() {
			whole.AddChunk(stream.Current())
			for _, choice := range stream.Current().Choices {
				r.heard.reasoning += unquoted(choice.Delta.JSON.ExtraFields["reasoning_content"].Raw())
			}
		}
		r.ChatCompletion, err = whole.ChatCompletion, stream.Err()
	} else {
		err = json.Unmarshal(body, &r.ChatCompletion)
	}
	h := &r.heard
	h.responseID, h.input, h.output = r.ID, int(r.Usage.PromptTokens), int(r.Usage.CompletionTokens)
	if len(r.Choices) == 0 {
		return err
	}
	m := r.Choices[0].Message
	h.content, h.finish, h.turn = m.Content, r.Choices[0].FinishReason, say("assistant", nil)
	h.reasoning += unquoted(m.JSON.ExtraFields["reasoning_content"].Raw())
	if m.Content != "" {
		h.turn["content"] = m.Content
	}
	for _, c := range m.ToolCalls {
		h.calls = append(h.calls, sim.ToolCall{ID: c.ID, Name: c.Function.Name, Arguments: c.Function.Arguments})
		call := object{"id": c.ID, "type": "function", "function": object{"name": c.Function.Name, "arguments": c.Function.Arguments}}
		h.turn["tool_calls"] = append(list(h.turn["tool_calls"]), call)
	}
	return err
}

func unquoted(raw string) (text string) {
	_ = json.Unmarshal([]byte(raw), &text) // an absent field is an empty text
	return text
}

func hearResponses(r *result, body []byte, isStream bool) (err error) {
	if isStream {
		if body, err = finalResponse(body); err != nil {
			return err
		}
	}
	var whole responses.Response
	var raw struct{ Output []object }
	if err := errors.Join(json.Unmarshal(body, &whole), json.Unmarshal(body, &raw)); err != nil {
		return err
	}
	h := &r.heard
	h.responseID, h.content, h.input, h.output = whole.ID, whole.OutputText(), int(whole.Usage.InputTokens), int(whole.Usage.OutputTokens)
	h.turn, h.finish = object{"role": "assistant", verbatim: raw.Output}, "stop"
	for _, item := range whole.Output {
		for _, part := range item.Summary {
			h.reasoning += part.Text
		}
		if item.Type == "function_call" {
			c := item.AsFunctionCall()
			h.calls, h.finish = append(h.calls, sim.ToolCall{ID: c.CallID, Name: c.Name, Arguments: c.Arguments}), "tool_calls"
		}
	}
	if whole.Status != "completed" {
		h.finish = strings.Replace(whole.IncompleteDetails.Reason, "max_output_tokens", "length", 1)
	}
	return nil
}

// finalResponse returns the response that ends a stream. Some SDKs take that, some the finished items
// and some the deltas, so all three must agree.
func finalResponse(body []byte) (json.RawMessage, error) {
	type event struct {
		Type, Delta string
		Sequence    int    `json:"sequence_number"`
		Index       int    `json:"output_index"`
		ItemID      string `json:"item_id"`
		Item        object
		Response    json.RawMessage
	}
	var (
		first, last event
		items       []object
		deltas      = map[int]string{}
		parts       = map[int]bool{}
	)
	stream := ssestream.NewStream[event](eventsOf(body), nil)
	for n := 0; stream.Next(); n++ {
		e := stream.Current()
		if last = e; n == 0 {
			first = e
		}
		switch {
		case e.Sequence != n || first.Type != "response.created":
			return nil, fmt.Errorf("event %d is %s, numbered %d", n, e.Type, e.Sequence)
		case e.Type == "response.output_item.added" && e.Index == len(items):
			items, parts[e.Index] = append(items, e.Item), e.Item["type"] == "function_call"
		case e.Response != nil:
		case e.Index >= len(items) || items[e.Index]["id"] != cmp.Or(e.Item["id"], any(e.ItemID)):
			return nil, fmt.Errorf("%s is for an item that was not added", e.Type)
		case e.Type == "response.output_item.done":
			items[e.Index] = e.Item
		case strings.HasSuffix(e.Type, "_part.added"):
			parts[e.Index] = true
		case strings.HasSuffix(e.Type, ".delta") && parts[e.Index]:
			deltas[e.Index] += e.Delta
		}
	}
	if stream.Err() != nil || last.Type != "response.completed" && last.Type != "response.incomplete" {
		return nil, errors.Join(stream.Err(), fmt.Errorf("the stream ends with %q", last.Type))
	}
	var created, final struct {
		ID     string
		Output []object
	}
	if err := errors.Join(json.Unmarshal(first.Response, &created), json.Unmarshal(last.Response, &final)); err != nil {
		return nil, err
	}
	if created.ID != final.ID || len(created.Output) > 0 || !reflect.DeepEqual(append([]object{}, items...), final.Output) {
		return nil, errors.New("the stream's events and its final response differ")
	}
	for i, item := range items {
		text, _ := item["arguments"].(string)
		for _, field := range []string{"content", "summary"} {
			parts, _ := item[field].([]any)
			for _, part := range parts {
				text += part.(object)["text"].(string)
			}
		}
		if deltas[i] != text {
			return nil, fmt.Errorf("item %d holds %q, and its deltas %q", i, text, deltas[i])
		}
	}
	return last.Response, nil
}

// An anthropicMessage is an answer of the Messages API. Anthropic's SDK is too slow to compile for these
// tests, so they read it themselves, as that does but more strictly. The SDK is run in e2e.
type anthropicMessage struct {
	ID, Type, Role string
	StopReason     string `json:"stop_reason"`
	Content        []object
	Usage          object
}

func hearMessages(r *result, body []byte, isStream bool) (err error) {
	var m anthropicMessage
	if isStream {
		err = m.accumulate(body)
	} else {
		err = json.Unmarshal(body, &m)
	}
	if err != nil || m.Type != "message" || m.Role != "assistant" || m.Content == nil {
		return cmp.Or(err, errors.New("not a message"))
	}
	count := func(name string) int { n, _ := m.Usage[name+"_tokens"].(float64); return int(n) }
	h := &r.heard
	h.responseID, h.input, h.output = m.ID, count("input")+count("cache_read_input")+count("cache_creation_input"), count("output")
	h.finish = map[string]string{"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}[m.StopReason]
	h.turn = object{"role": "assistant", verbatim: m.Content}
	for _, block := range m.Content {
		h.content, h.reasoning = h.content+textIn(block, "text"), h.reasoning+textIn(block, "thinking")
		if block["type"] == "tool_use" {
			input, _ := json.Marshal(block["input"])
			h.calls = append(h.calls, sim.ToolCall{ID: textIn(block, "id"), Name: textIn(block, "name"), Arguments: string(input)})
		}
	}
	return nil
}

func textIn(o object, field string) string {
	text, _ := o[field].(string)
	return text
}

func (m *anthropicMessage) accumulate(body []byte) error {
	open := map[int]string{} // the blocks in progress, with their tool input so far
	for events := eventsOf(body); events.Next(); {
		name := events.Event().Type
		if name == "" || name == "ping" {
			continue
		}
		var e struct {
			Type         string
			Index        int
			Message      anthropicMessage
			Block        object `json:"content_block"`
			Delta, Usage object
		}
		if err := json.Unmarshal(events.Event().Data, &e); err != nil {
			return err
		}
		input, isOpen := open[e.Index]
		switch {
		case name != e.Type || (name == "message_start") != (m.ID == ""):
			return fmt.Errorf("out of place: %s", events.Event().Data)
		case name == "message_start" && len(e.Message.Content) == 0 && e.Message.Usage != nil:
			*m = e.Message
		case name == "content_block_start" && e.Index == len(m.Content):
			m.Content, open[e.Index] = append(m.Content, e.Block), ""
		case name == "content_block_delta" && isOpen && e.Delta["type"] == "input_json_delta":
			open[e.Index] += textIn(e.Delta, "partial_json")
		case name == "content_block_delta" && isOpen:
			field := strings.TrimSuffix(textIn(e.Delta, "type"), "_delta")
			m.Content[e.Index][field] = textIn(m.Content[e.Index], field) + textIn(e.Delta, field)
		case name == "content_block_stop" && isOpen:
			if delete(open, e.Index); input != "" {
				m.Content[e.Index]["input"] = json.RawMessage(input)
			}
		case name == "message_delta" && len(open) == 0 && e.Usage["output_tokens"] != nil:
			m.StopReason = textIn(e.Delta, "stop_reason")
			maps.DeleteFunc(e.Usage, func(_ string, count any) bool { return count == nil })
			maps.Copy(m.Usage, e.Usage)
		case name == "message_stop" && m.StopReason != "":
			return nil
		default:
			return fmt.Errorf("unexpected: %s", events.Event().Data)
		}
	}
	return errors.New("the stream has no message_stop")
}

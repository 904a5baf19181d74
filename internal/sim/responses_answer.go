package sim

import (
	"fmt"
	"maps"
	"time"
)

func (r *responses) whole(x *exchange) any { return r.finished(x, r.output(x)) }

// started returns the response as it is before anything is generated.
func (r *responses) started(x *exchange) object {
	return object{
		"id": fmt.Sprintf("resp_sim%d", x.call.N), "object": "response", "created_at": time.Now().Unix(), "model": r.Model,
		"status": "in_progress", "output": []object{}, "usage": nil, "error": nil, "incomplete_details": nil,
		"instructions": orNull(r.Instructions), "metadata": with(r.Metadata, nil), "previous_response_id": orNull(r.Previous),
		"store": r.stores(), "tools": r.tools(), "tool_choice": "auto", "parallel_tool_calls": true, "temperature": 1, "top_p": 1,
	}
}

func (r *responses) finished(x *exchange, output []object) object {
	read, written := x.cached()
	body := with(r.started(x), object{"status": "completed", "output": output, "usage": object{
		"input_tokens": x.input, "input_tokens_details": object{"cached_tokens": read, "cache_write_tokens": written},
		"output_tokens": x.reply.tokens(), "output_tokens_details": object{"reasoning_tokens": tokens(len(x.reply.Reasoning))},
		"total_tokens": x.input + x.reply.tokens(),
	}})
	switch reason := x.reply.finish(); reason {
	case "stop", "tool_calls":
	case "length":
		body["status"], body["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	default:
		body["status"], body["incomplete_details"] = "incomplete", object{"reason": reason}
	}
	r.store(x, body, output)
	return body
}

func (r *responses) output(x *exchange) []object {
	output := []object{}
	id := func(prefix string) string { return fmt.Sprintf("%s_sim%d_%d", prefix, x.call.N, len(output)) }
	if x.reply.Reasoning != "" {
		summary := []object{{"type": "summary_text", "text": x.reply.Reasoning}}
		output = append(output, object{"type": "reasoning", "id": id("rs"), "summary": summary, "encrypted_content": seal(id("rs"))})
	}
	if x.reply.Text != "" {
		part := object{"type": "output_text", "text": x.reply.Text, "annotations": []object{}, "logprobs": []object{}}
		output = append(output, object{"type": "message", "id": id("msg"), "role": "assistant", "status": "completed", "content": []object{part}})
	}
	for _, c := range x.toolCalls("call") {
		output = append(output, object{
			"type": "function_call", "id": id("fc"), "call_id": c.ID, "name": c.Name, "arguments": c.Arguments, "status": "completed",
		})
	}
	return output
}

// A responseStream collects numbered events.
type responseStream []event

func (s *responseStream) add(name, generated string, fields object) {
	name = "response." + name
	*s = append(*s, event{name, encode(with(fields, object{"type": name, "sequence_number": len(*s)})), len(generated)})
}

// text adds a text word by word, and then whole.
func (s *responseStream) text(name, field, text string, at object) {
	for _, word := range words(text) {
		s.add(name+".delta", word, with(at, object{"delta": word}))
	}
	s.add(name+".done", "", with(at, object{field: text}))
}

// part adds the one part of an item.
func (s *responseStream) part(name, textName string, part, at, atText object) {
	s.add(name+".added", "", with(at, object{"part": with(part, object{"text": ""})}))
	s.text(textName, "text", part["text"].(string), with(at, atText))
	s.add(name+".done", "", with(at, object{"part": part}))
}

func (s *responseStream) item(index int, it object) {
	at := object{"output_index": index, "item_id": it["id"]}
	added := func(generated string, blank object) {
		s.add("output_item.added", generated, object{"output_index": index, "item": with(it, blank)})
	}
	switch it["type"] {
	case "reasoning":
		added("", object{"summary": []object{}, "encrypted_content": "unfinished"}) // only that of the done event is good
		s.part("reasoning_summary_part", "reasoning_summary_text", it["summary"].([]object)[0], with(at, object{"summary_index": 0}), nil)
	case "message":
		added("", object{"content": []object{}, "status": "in_progress"})
		s.part("content_part", "output_text", it["content"].([]object)[0], with(at, object{"content_index": 0}), object{"logprobs": []object{}})
	case "function_call":
		added(it["name"].(string), object{"arguments": "", "status": "in_progress"})
		s.text("function_call_arguments", "arguments", it["arguments"].(string), at)
	}
	s.add("output_item.done", "", object{"output_index": index, "item": it})
}

func (r *responses) events(x *exchange) []event {
	var s responseStream
	s.add("created", "", object{"response": r.started(x)})
	s.add("in_progress", "", object{"response": r.started(x)})
	output := r.output(x)
	for i, it := range output {
		s.item(i, it)
	}
	body := r.finished(x, output)
	s.add(body["status"].(string), "", object{"response": body})
	return s
}

// with returns a copy of o with more fields.
func with(o, fields object) object {
	joined := object{}
	maps.Copy(joined, o)
	maps.Copy(joined, fields)
	return joined
}

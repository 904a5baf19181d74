package router_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// An api is a dialect as its callers see it. Tests write their requests as Chat Completions, with
// [chat], and the api puts them in its own words.
type api struct {
	name, path string
	spell      func(request object) object
	keyed      func(key string) header // the headers that its SDK sends
	hear       func(*result, []byte, bool) error
	terminator string // in a whole stream's last event
}

var (
	chatAPI      = &api{"chat", "/v1/chat/completions", maps.Clone[object], bearer, hearChat, "[DONE]"}
	responsesAPI = &api{"responses", "/v1/responses", asResponses, bearer, hearResponses, "response.completed"}
	messagesAPI  = &api{"messages", "/v1/messages", asMessages, anthropicKey, hearMessages, "message_stop"}
)

func bearer(key string) header {
	if key != "" {
		key = "Bearer " + key
	}
	return header{"Authorization": key}
}

func anthropicKey(key string) header {
	return header{"Authorization": "", "X-Api-Key": key, "Anthropic-Version": "2023-06-01"}
}

// carries reports whether a call has the key where the API wants it, and no other.
func (a *api) carries(h http.Header, key string) bool {
	want := a.keyed(key)
	if h.Get("Authorization") == "Bearer "+key { // a configured key goes to a server of Messages in both headers
		maps.Copy(want, bearer(key))
	}
	return !slices.ContainsFunc([]string{"Authorization", "Api-Key", "X-Api-Key"}, func(name string) bool { return h.Get(name) != want[name] })
}

// encode returns a request's JSON in the API's words. A string is taken to be that already.
func (a *api) encode(request any) string {
	if text, isText := request.(string); isText {
		return text
	}
	data, _ := json.Marshal(a.spell(request.(object)))
	return string(data)
}

// verbatim is the field of a message that holds an answer as its API gave it.
const verbatim = "verbatim"

func list(v any) []object {
	objects, _ := v.([]object)
	return objects
}

// move gives a field another name, and wraps its value in objects with the further names.
func move(o object, from, to string, within ...string) {
	value, isSet := o[from]
	if !isSet {
		return
	}
	for _, name := range slices.Backward(within) {
		value = object{name: value}
	}
	delete(o, from)
	o[to] = value
}

// mapped applies f to each of a field's objects, if the field is a list.
func mapped(o object, field string, f func(object) object) object {
	o = maps.Clone(o)
	if before := list(o[field]); before != nil {
		var after []object
		for _, element := range before {
			after = append(after, f(element))
		}
		o[field] = after
	}
	return o
}

func asResponses(request object) object {
	out := mapped(request, "tools", func(tool object) object {
		flat := object{"type": "function"}
		maps.Copy(flat, tool["function"].(object))
		return flat
	})
	var input []object
	for i, m := range list(request["messages"]) {
		switch {
		case m[verbatim] != nil:
			input = append(input, list(m[verbatim])...)
		case m["role"] == "system" && i == 0:
			out["instructions"] = m["content"]
		case m["role"] == "tool":
			input = append(input, object{"type": "function_call_output", "call_id": m["tool_call_id"], "output": m["content"]})
		default:
			input = append(input, mapped(m, "content", func(part object) object {
				if part["type"] == "image_url" {
					return object{"type": "input_image", "image_url": part["image_url"].(object)["url"]}
				}
				return object{"type": "input_text", "text": part["text"]}
			}))
		}
	}
	out["input"], out["store"] = input, request["store"] == true
	delete(out, "messages")
	delete(out, "stream_options")
	move(out, "max_tokens", "max_output_tokens")
	move(out, "reasoning_effort", "reasoning", "effort")
	move(out, "response_format", "text", "format")
	return out
}

func asMessages(request object) object {
	out := mapped(request, "tools", func(tool object) object {
		flat := maps.Clone(tool["function"].(object))
		move(flat, "parameters", "input_schema")
		return flat
	})
	var messages []object
	for _, m := range list(request["messages"]) {
		switch {
		case m[verbatim] != nil:
			messages = append(messages, say("assistant", m[verbatim]))
		case m["role"] == "system":
			out["system"] = m["content"]
		case m["role"] == "tool":
			messages = append(messages, say("user", []object{{"type": "tool_result", "tool_use_id": m["tool_call_id"], "content": m["content"]}}))
		default:
			messages = append(messages, mapped(m, "content", func(part object) object {
				if part["type"] != "image_url" {
					return part
				}
				kind, data, _ := strings.Cut(strings.TrimPrefix(part["image_url"].(object)["url"].(string), "data:"), ";base64,")
				return object{"type": "image", "source": object{"type": "base64", "media_type": kind, "data": data}}
			}))
		}
	}
	out["messages"] = messages
	delete(out, "stream_options")
	if out["max_tokens"] == nil {
		out["max_tokens"] = 256
	}
	if out["response_format"] != nil { // a schema is its only way to ask for JSON
		out["response_format"] = object{"type": "json_schema", "schema": object{"type": "object"}}
	}
	move(out, "response_format", "output_config", "format")
	move(out, "reasoning_effort", "output_config", "effort")
	move(out, "tool_choice", "tool_choice", "type")
	move(out, "user", "metadata", "user_id")
	return out
}

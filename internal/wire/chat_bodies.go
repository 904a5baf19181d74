package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

type chat struct{}

func (chat) API() API     { return ChatAPI }
func (chat) Path() string { return chatPath }

func (chat) NewRequest(model, system, user string) []byte { return ChatRequest(model, system, user) }

func (chat) NewAnswer(model, text string) *Answer { return ChatAnswer(model, text) }

func quote(text string) []byte { return appendString(nil, text) }

// ChatRequest returns the body of a plain request. system may be "".
func ChatRequest(model, system, user string) []byte {
	body := fmt.Appendf(nil, `{"model":%s,"messages":[`, quote(model))
	if system != "" {
		body = fmt.Appendf(body, `{"role":"system","content":%s},`, quote(system))
	}
	return fmt.Appendf(body, `{"role":"user","content":%s}]}`, quote(user))
}

// ChatStreamRequest returns the body of a request for a stream.
func ChatStreamRequest(model, user string) []byte {
	return append([]byte(`{"stream":true,`), ChatRequest(model, "", user)[1:]...)
}

// ModelOf returns the model that a lenient server would read from a body that Parse rejects.
func ModelOf(body []byte) string {
	var request struct{ Model string }
	_ = json.Unmarshal(body, &request) // what is not JSON at all names none
	return request.Model
}

// ChatAnswer returns an answer of text alone, with unknown usage.
func ChatAnswer(model, text string) *Answer {
	return newAnswer(ChatAPI, model, `"object":"chat.completion","created":%d,"model":%s,`+
		`"choices":[{"index":0,"message":{"role":"assistant","content":%s},"finish_reason":"stop"}]}`,
		time.Now().Unix(), quote(model), quote(text))
}

func errorKind(status int) string {
	switch {
	case status == http.StatusUnauthorized:
		return "authentication_error"
	case status == http.StatusTooManyRequests:
		return "rate_limit_error"
	case status >= http.StatusInternalServerError:
		return "server_error"
	}
	return "invalid_request_error"
}

func (chat) AppendError(dst []byte, status int, code, message string) []byte {
	return fmt.Appendf(dst, `{"error":{"message":%s,"type":%s,"param":null,"code":%s}}`, quote(message), quote(errorKind(status)), quote(code))
}

func (c chat) AppendErrorEvent(dst []byte, status int, code, message string) []byte {
	return append(c.AppendError(append(dst, "data: "...), status, code, message), "\n\n"...)
}

// AddModels returns a /v1/models body with the names that it lacks put first.
// If list is nil, or no such body, the result holds the names alone.
func AddModels(list []byte, names []string, anthropic bool) []byte {
	d, _ := open(list)
	defer d.close()
	none, entry := `{"object":"list","data":[]}`, `{"id":%s,"object":"model","created":0,"owned_by":"sooner"},`
	if anthropic {
		none, entry = `{"data":[],"has_more":false}`, `{"id":%[1]s,"type":"model","display_name":%[1]s,"created_at":"1970-01-01T00:00:00Z"},`
	}
	models := d.root().get("data")
	if models.kind() != '[' {
		return AddModels([]byte(none), names, anthropic)
	}
	var listed []string
	for _, model := range models.elements() {
		listed = append(listed, string(model.get("id").text()))
	}
	s := splicer{src: list}
	s.cut(models.inside())
	for _, name := range names {
		if !slices.Contains(listed, name) {
			s.out = fmt.Appendf(s.out, entry, quote(name))
			listed = append(listed, name)
		}
	}
	if models.isEmpty() {
		s.out = bytes.TrimSuffix(s.out, []byte(","))
	}
	return s.finish()
}

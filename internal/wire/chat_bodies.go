package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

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
	const head = `{"id":`
	body := fmt.Appendf(nil, head+`"","object":"chat.completion","created":%d,"model":%s,`+
		`"choices":[{"index":0,"message":{"role":"assistant","content":%s},"finish_reason":"stop"}]}`,
		time.Now().Unix(), quote(model), quote(text))
	return &Answer{Body: body, Model: model, id: span{uint32(len(head)), uint32(len(head + `""`))}}
}

func (chat) AppendError(dst []byte, status int, code, message string) []byte {
	kind := "invalid_request_error"
	switch {
	case status == http.StatusUnauthorized:
		kind = "authentication_error"
	case status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return fmt.Appendf(dst, `{"error":{"message":%s,"type":%s,"param":null,"code":%s}}`, quote(message), quote(kind), quote(code))
}

func (c chat) AppendErrorEvent(dst []byte, status int, code, message string) []byte {
	return append(c.AppendError(append(dst, "data: "...), status, code, message), "\n\n"...)
}

// AddModels returns a /v1/models body with the names that it lacks put first.
// If list is nil, or no such body, the result holds the names alone.
func AddModels(list []byte, names []string) []byte {
	d, _ := open(list)
	defer d.close()
	models := d.root().get("data")
	if models.kind() != '[' {
		return AddModels([]byte(`{"object":"list","data":[]}`), names)
	}
	var listed []string
	for _, model := range models.elements() {
		listed = append(listed, string(model.get("id").text()))
	}
	s := splicer{src: list}
	s.cut(models.inside())
	for _, name := range names {
		if !slices.Contains(listed, name) {
			s.out = fmt.Appendf(s.out, `{"id":%s,"object":"model","created":0,"owned_by":"sooner"},`, quote(name))
			listed = append(listed, name)
		}
	}
	if models.isEmpty() {
		s.out = bytes.TrimSuffix(s.out, []byte(","))
	}
	return s.finish()
}

// QuotaExhausted reports whether the body of a 429 says that the account is
// out of credit, so that retrying is futile.
func QuotaExhausted(errorBody []byte) bool {
	d, _ := open(errorBody)
	defer d.close()
	report := d.root().get("error")
	return report.get("type").is("insufficient_quota") || report.get("code").is("insufficient_quota")
}

// RefusesUsageOption reports whether the body of a 400 or 422 objects to what
// Edits.AskUsage adds. Servers share no error shape, so any mention counts.
func RefusesUsageOption(errorBody []byte) bool {
	return bytes.Contains(errorBody, []byte("stream_options")) || bytes.Contains(errorBody, []byte("include_usage"))
}

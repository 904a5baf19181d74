package wire

import (
	"errors"
	"fmt"
	"net/http"
)

func (messages) NewAnswer(model, text string) *Answer {
	return newAnswer(MessagesAPI, model, `"type":"message","role":"assistant","model":%s,"content":[{"type":"text","text":%s}],`+
		`"stop_reason":"end_turn","stop_sequence":null,"usage":{"input_tokens":0,"output_tokens":0}}`, quote(model), quote(text))
}

func (messages) ReadAnswer(body []byte) (*Answer, error) {
	return readAnswer("messages", body, (*Answer).readMessage)
}

func (a *Answer) readMessage(root value) error {
	if root.get("content").kind() != '[' {
		return errors.New("no content")
	}
	usage := root.get("usage")
	a.API, a.ID, a.Usage, a.ServiceTier = MessagesAPI, string(root.get("id").text()), messageUsage(usage), string(usage.get("service_tier").text())
	if usage.get("speed").is("fast") {
		a.ServiceTier = "fast"
	}
	a.Mixed = iterated(usage, fallbackIteration) || iterated(usage, "advisor_message")
	for _, block := range root.get("content").elements() {
		if block.get("type").is("tool_use") && !a.ToolCalls {
			a.ToolCalls, a.CallID = true, string(block.get("id").text())
		}
		a.Signed = a.Signed || !sealOf(block).isEmpty()
	}
	return nil
}

// fallbackIteration is the one sure sign that the model declined, and the provider had another answer.
const fallbackIteration = "fallback_message"

func iterated(usage value, kind string) bool {
	for _, iteration := range usage.get("iterations").elements() {
		if iteration.get("type").is(kind) {
			return true
		}
	}
	return false
}

// messageUsage adds up what Anthropic counts apart: its input_tokens leave out what was read from its
// cache or written to it, and the totals leave out a compaction.
func messageUsage(usage value) (u Usage) {
	add := func(counts value) {
		read, written := counts.get("cache_read_input_tokens").count(), counts.get("cache_creation_input_tokens").count()
		u.Input += counts.get("input_tokens").count() + read + written
		u.CachedInput, u.CacheWrite = u.CachedInput+read, u.CacheWrite+written
		u.LongWrite += counts.get("cache_creation").get("ephemeral_1h_input_tokens").count()
		u.Output += counts.get("output_tokens").count()
	}
	add(usage)
	for _, iteration := range usage.get("iterations").elements() {
		if iteration.get("type").is("compaction") {
			add(iteration)
		}
	}
	return u.checked()
}

// messageText joins the text blocks end to end, since citations cut a sentence into several.
func messageText(root value) (text []byte) {
	for _, block := range root.get("content").elements() {
		text = append(text, block.get("text").text()...)
	}
	return text
}

func messageFlaw(root value, wantsJSON bool) string {
	if iterated(root.get("usage"), fallbackIteration) {
		return "the provider fell back to another model"
	}
	calls := false
	for _, block := range root.get("content").elements() {
		if block.kind() != '{' {
			return defectReasons[hollow]
		}
		if !block.get("type").is("tool_use") {
			continue
		}
		if calls = true; block.get("name").isEmpty() || block.get("input").kind() != '{' {
			return "tool call has no name or no input"
		}
	}
	switch stop := root.get("stop_reason").text(); string(stop) {
	case "end_turn", "stop_sequence":
	case "tool_use":
		if !calls {
			return noToolCall
		}
	case "max_tokens", "model_context_window_exceeded":
		return cutByLength
	case "refusal":
		return "refusal"
	case "":
		return "no stop reason"
	default:
		return fmt.Sprintf("stop reason %+.32q", stop)
	}
	if calls {
		return ""
	}
	return textFlaw(messageText(root), wantsJSON)
}

// AppendError has the code as a member of its own, since Anthropic's errors have only a type.
func (messages) AppendError(dst []byte, status int, code, message string) []byte {
	kind := errorKind(status)
	switch {
	case status == http.StatusNotFound:
		kind = "not_found_error"
	case status == http.StatusRequestEntityTooLarge:
		kind = "request_too_large"
	case status == http.StatusGatewayTimeout:
		kind = "timeout_error"
	case status == http.StatusServiceUnavailable, status == statusOverloaded:
		kind = "overloaded_error"
	case status >= http.StatusInternalServerError:
		kind = "api_error"
	}
	return fmt.Appendf(dst, `{"type":"error","error":{"type":%s,"message":%s,"code":%s}}`, quote(kind), quote(message), quote(code))
}

const statusOverloaded = 529

func (m messages) AppendErrorEvent(dst []byte, status int, code, message string) []byte {
	return append(m.AppendError(append(dst, "event: error\ndata: "...), status, code, message), "\n\n"...)
}

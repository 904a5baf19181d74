package wire

import (
	"errors"
	"fmt"
)

func (responses) NewAnswer(model, text string) *Answer {
	return newAnswer(ResponsesAPI, model, `"object":"response","status":"completed","model":%s,"output":[{"type":"message","id":"msg_",`+
		`"status":"completed","role":"assistant","content":[{"type":"output_text","text":%s,"annotations":[]}]}]}`, quote(model), quote(text))
}

func (responses) ReadAnswer(body []byte) (*Answer, error) {
	return readAnswer("responses", body, (*Answer).readResponse)
}

// readResponse takes a response that is still queued or running too, as a background one is.
func (a *Answer) readResponse(root value) error {
	switch status := root.get("status"); {
	case status.is("failed"):
		return errors.New("its status is failed")
	case root.get("output").kind() != '[' && (status.kind() != '"' || !root.get("object").is("response")):
		return errors.New("no output")
	}
	a.API, a.ID, a.ServiceTier = ResponsesAPI, string(root.get("id").text()), string(root.get("service_tier").text())
	usage := root.get("usage")
	details := usage.get("input_tokens_details")
	a.Usage = Usage{
		Input: usage.get("input_tokens").count(), Output: usage.get("output_tokens").count(),
		CachedInput: details.get("cached_tokens").count(), CacheWrite: details.get("cache_write_tokens").count(),
		LongWrite: details.get("cache_write_tokens_details").get("ttl_12h_tokens").count(),
	}.checked()
	for _, item := range root.get("output").elements() {
		if callsCaller(item) && !a.ToolCalls {
			a.ToolCalls, a.CallID = true, string(item.get("call_id").text())
		}
		a.Signed = a.Signed || isSigned(item)
	}
	return nil
}

// responseText joins the messages' texts, or only those that are no commentary on the way to the answer.
func responseText(root value, finalOnly bool) (text []byte) {
	for _, item := range root.get("output").elements() {
		if item.get("type").is("message") && (!finalOnly || !item.get("phase").is("commentary")) {
			for _, part := range item.get("content").elements() {
				text = append(text, part.get("text").text()...)
			}
		}
	}
	return text
}

func responseFlaw(root value, wantsJSON bool) string {
	switch status, why := root.get("status"), root.get("incomplete_details").get("reason"); {
	case why.is("max_output_tokens"):
		return cutByLength
	case why.is("content_filter"):
		return defectReasons[filtered]
	case !status.is("completed"):
		return fmt.Sprintf("status %+.32q", status.text())
	}
	for _, filter := range root.get("content_filters").elements() { // Azure
		if filter.get("blocked").isTrue() {
			return defectReasons[filtered]
		}
	}
	calls := false
	for _, item := range root.get("output").elements() {
		if flaw := itemFlaw(item); flaw != "" {
			return flaw
		}
		calls = calls || callsCaller(item)
	}
	if calls {
		return ""
	}
	return textFlaw(responseText(root, true), wantsJSON)
}

func itemFlaw(item value) string {
	for _, part := range item.get("content").elements() {
		if part.get("type").is("refusal") {
			return "refusal"
		}
	}
	switch status := item.get("status"); {
	case item.kind() != '{':
		return defectReasons[hollow]
	case status.is("incomplete"), status.is("in_progress"):
		return "an output item is unfinished"
	case item.get("type").is("function_call"):
		return functionFlaw(item)
	}
	return ""
}

func (responses) AppendError(dst []byte, status int, code, message string) []byte {
	return Chat.AppendError(dst, status, code, message)
}

// AppendErrorEvent has the error twice: in the members that the event's type declares, and as the
// object on which the SDKs raise.
func (responses) AppendErrorEvent(dst []byte, status int, code, message string) []byte {
	dst = fmt.Appendf(dst, "event: error\n"+`data: {"type":"error","code":%s,"message":%s,"param":null,`, quote(code), quote(message))
	return append(append(dst, Chat.AppendError(nil, status, code, message)[1:]...), "\n\n"...)
}

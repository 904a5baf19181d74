package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
)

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

// responseAssembler has little to merge, since a stream's last event holds the whole response.
type responseAssembler struct {
	assembly
	response  []byte
	items     [][]byte // as each was done
	reasoning int      // one more than the index of the first item that binds those after it; 0 if none yet
}

func (responses) NewAssembler() Assembler { return new(responseAssembler) }

func (a *responseAssembler) Add(e *Event) {
	event, ok := a.read(e)
	if !ok {
		return
	}
	response, item, index := event.get("response"), event.get("item"), event.get("output_index").count()
	if item.exists() && !renamable(item) && a.reasoning == 0 {
		a.reasoning = index + 1
	}
	e.keepsID = a.reasoning > 0 && index+1 >= a.reasoning
	switch kind := event.get("type").text(); string(kind) {
	case "error":
		a.fail(e, reported(event.raw()))
	case "response.failed":
		a.fail(e, cmp.Or(failure(response), reported(event.raw())))
	case "response.created", "response.queued":
		e.ID, e.Binding = string(response.get("id").text()), response.get("background").isTrue() || !response.get("conversation").isEmpty()
	case "response.completed", "response.incomplete":
		if e.Last, a.ended = true, true; response.exists() {
			a.response = bytes.Clone(response.raw())
		}
	case "response.output_item.added":
		e.Generated = !item.get("type").is("message") && !item.get("type").is("reasoning")
	case "response.output_item.done":
		if e.Generated = true; item.exists() && a.reserve(len(item.raw())) {
			a.items = append(a.items, bytes.Clone(item.raw()))
		}
	default:
		a.generated += len(event.get("delta").text())
		e.Generated = !event.get("delta").isEmpty() || bytes.HasSuffix(kind, []byte(".partial_image"))
	}
}

func (a *responseAssembler) Answer() (*Answer, error) {
	if a.err != nil {
		return nil, a.err
	}
	if a.response == nil {
		return nil, errUnfinished
	}
	d, _ := open(a.response)
	defer d.close()
	body, output, listed := a.response, d.root().get("output"), 0
	for range output.elements() {
		listed++
	}
	if listed == 0 && output.exists() { // some servers do not repeat the items
		s := splicer{src: body}
		s.replace(output.span(), "["+string(bytes.Join(a.items, []byte(",")))+"]")
		body = s.finish()
	} else if listed < len(a.items) {
		a.lossy = true
	}
	answer, err := Responses.ReadAnswer(body)
	if err != nil {
		return nil, err
	}
	return a.judge(answer, Usage{}), nil
}

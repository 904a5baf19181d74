package wire

import (
	"bytes"
	"cmp"
)

// responseAssembler has little to merge, since a stream's last event holds the whole response.
type responseAssembler struct {
	assembly
	response  []byte
	items     [][]byte // as each was done
	reasoning int      // one more than the index of the first item that binds those after it; 0 if none yet
}

func (responses) NewAssembler() Assembler { return new(responseAssembler) }

func (a *responseAssembler) Add(e *Event) {
	if a.terminates(e) {
		return
	}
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

package wire

import (
	"bytes"
	"slices"
	"strconv"
)

const responseIDs = "resp_"

// echoed lists what a response repeats of its request, though the cache may take no account of it.
var echoed = []string{"metadata", "user", "safety_identifier", "prompt_cache_key"}

func (responses) For(r *Request) Dialect { return responses{r} }

// responseWriter writes a response, or its events, for one more caller.
//
// Messages and calls get ids of their own, since the provider refuses a conversation that has one id
// twice. But encrypted reasoning is bound to its item's id, and that item to the ones after it. So
// ids are kept from the first item on that is not renamable. Nothing is stored under them.
type responseWriter struct {
	eventWriter
	caller   *Request
	id       string
	sequence int
}

// itemID returns the JSON text of an item's new id, which keeps the prefix that tells its type.
func (w *responseWriter) itemID(old value, index int) string {
	prefix := old.text()[:bytes.IndexByte(old.text(), '_')+1]
	return string(quote(string(prefix) + w.id + strconv.Itoa(index)))
}

// item writes an item under an id, unless that is "", with some of its members emptied.
func (w *responseWriter) item(item value, id string, empty ...string) {
	w.object(item, func(key string, member value) string {
		switch {
		case key == "id":
			return id
		case key == "status" && empty != nil && member.is("completed"):
			return `"in_progress"`
		}
		return emptying(empty...)(key, member)
	})
}

// eachItem yields the items of an output, with the JSON text of their ids.
func (w *responseWriter) eachItem(output value, yield func(index int, item value, id string)) {
	keep := false
	for i, item := range output.elements() {
		var text string
		switch id := item.get("id"); {
		case !id.exists():
		case keep || !renamable(item):
			text = string(id.raw())
		default:
			text = w.itemID(id, i)
		}
		keep = keep || !renamable(item)
		yield(i, item, text)
	}
}

// response writes a response as it ends, or else as it starts.
func (w *responseWriter) response(response value, ended bool) {
	w.object(response, func(key string, member value) string {
		switch {
		case key == "id":
			return string(appendID(nil, responseIDs, w.id))
		case w.caller != nil && slices.Contains(echoed, key):
			return w.echo(key)
		case ended && key == "output" && member.kind() == '[':
			return w.output(member)
		case ended:
		case key == "output":
			return "[]"
		case key == "status":
			return `"in_progress"`
		case key == "usage", key == "completed_at", key == "incomplete_details":
			return "null"
		}
		return ""
	})
}

func (w *responseWriter) echo(key string) string {
	if own := w.caller.doc.root().get(key); !own.isNull() {
		return string(compact(own.raw()))
	} else if key == "metadata" {
		return "{}"
	}
	return "null"
}

func (w *responseWriter) output(output value) string {
	list := responseWriter{id: w.id}
	list.write("[")
	w.eachItem(output, func(index int, item value, id string) {
		if index > 0 {
			list.write(",")
		}
		list.item(item, id)
	})
	return string(list.out) + "]"
}

func (r responses) AppendPlain(dst []byte, a *Answer, id string) []byte {
	d, _ := open(a.Body)
	defer d.close()
	w := responseWriter{eventWriter: eventWriter{slices.Grow(dst, len(a.Body))}, caller: r.caller, id: id}
	w.response(d.root(), true)
	return w.out
}

func (r responses) AppendEvent(dst []byte, e Event, id string, _ bool) []byte {
	if id == "" {
		return append(dst, e.Raw...)
	}
	d, _ := open(e.Data)
	defer d.close()
	event := d.root()
	if event.kind() != '{' {
		return append(dst, e.Raw...)
	}
	w, s, index := responseWriter{caller: r.caller, id: id}, e.splice(dst), event.get("output_index").count()
	for key, member := range event.members() {
		switch {
		case key.is("response"):
			s.cut(member.span())
			w.out = s.out
			w.response(member, true)
			s.out = w.out
		case e.keepsID:
		case key.is("item_id"):
			s.replace(member.span(), w.itemID(member, index))
		case key.is("item") && member.get("id").exists():
			s.replace(member.get("id").span(), w.itemID(member.get("id"), index))
		}
	}
	return e.finish(&s, len(dst))
}

// AppendStream announces each item and part before its content, and closes it after. The SDKs fail on
// any other order.
func (r responses) AppendStream(dst []byte, a *Answer, id string, _ bool) []byte {
	d, _ := open(a.Body)
	defer d.close()
	const copies = 5 // of a text: its delta, and the ends of itself, its part, its item and the response
	w := responseWriter{eventWriter: eventWriter{slices.Grow(dst, copies*len(a.Body))}, caller: r.caller, id: id}
	response := d.root()
	lifecycle := func(kind string, ended bool) {
		w.event(kind, func() { w.key("response"); w.response(response, ended) })
	}
	lifecycle("created", false)
	lifecycle("in_progress", false)
	w.eachItem(response.get("output"), w.streamItem)
	if response.get("status").is("incomplete") {
		lifecycle("incomplete", true)
	} else {
		lifecycle("completed", true)
	}
	return w.out
}

func (w *responseWriter) event(kind string, members func()) {
	w.begin("response." + kind)
	w.number("sequence_number", w.sequence)
	w.sequence++
	members()
	w.end()
}

// A piece is a text that is streamed: the events that carry it, and its key in what holds it.
type piece struct{ events, key string }

// pieces go by the type of the item or part that holds them.
var pieces = map[string]piece{
	"function_call":    {"function_call_arguments", "arguments"},
	"custom_tool_call": {"custom_tool_call_input", "input"},
	"output_text":      {"output_text", "text"},
	"refusal":          {"refusal", "refusal"},
	"reasoning_text":   {"reasoning_text", "text"},
	"summary_text":     {"reasoning_summary_text", "text"},
}

// partLists are an item's lists of parts: their keys, their events and the name of a part's index.
var partLists = []struct{ key, events, index string }{
	{"summary", "reasoning_summary_part", "summary_index"},
	{"content", "content_part", "content_index"},
}

func (w *responseWriter) streamItem(index int, item value, id string) {
	place := func() {
		if w.number("output_index", index); id != "" {
			w.write(`,"item_id":`, id)
		}
	}
	whole := func(kind string, empty ...string) {
		w.event(kind, func() { w.number("output_index", index); w.key("item"); w.item(item, id, empty...) })
	}
	switch kind := item.get("type"); {
	case kind.is("message"), kind.is("reasoning"):
		whole("output_item.added", "summary", "content")
		for _, list := range partLists {
			for i, part := range item.get(list.key).elements() {
				w.streamPart(part, list.events, func() { place(); w.number(list.index, i) })
			}
		}
	case kind.is("function_call"), kind.is("custom_tool_call"):
		whole("output_item.added", "arguments", "input")
		w.streamText(item, place)
	default:
		whole("output_item.added")
	}
	whole("output_item.done")
}

func (w *responseWriter) streamPart(part value, events string, place func()) {
	var empty []string
	if p, known := pieces[string(part.get("type").text())]; known {
		empty = []string{p.key, "annotations", "logprobs"}
	}
	w.event(events+".added", func() { place(); w.key("part"); w.object(part, emptying(empty...)) })
	w.streamText(part, place)
	w.event(events+".done", func() { place(); w.member("part", part) })
}

// streamText sends the text of a part or a call in one delta.
func (w *responseWriter) streamText(holder value, place func()) {
	p, known := pieces[string(holder.get("type").text())]
	if !known {
		return
	}
	text := func(key string) {
		place()
		w.member(key, holder.get(p.key))
		if logprobs := holder.get("logprobs"); logprobs.kind() == '[' {
			w.member("logprobs", logprobs)
		} else if p.events == "output_text" {
			w.write(`,"logprobs":[]`)
		}
	}
	w.event(p.events+".delta", func() { text("delta") })
	for i, annotation := range holder.get("annotations").elements() {
		w.event("output_text.annotation.added", func() { place(); w.number("annotation_index", i); w.member("annotation", annotation) })
	}
	w.event(p.events+".done", func() { text(p.key); w.member("name", holder.get("name")) })
}

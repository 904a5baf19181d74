package wire

import "slices"

// A marker is the member of a content part that ends a prefix for the provider to cache.
type marker struct{ key, value string }

var (
	cacheControl = marker{"cache_control", `{"type":"ephemeral"}`}
	breakpoint   = marker{"prompt_cache_breakpoint", `{"mode":"explicit"}`}
)

// markable returns the texts and parts that take the markers of [Edits.Marks], in the body's order.
func (r *Request) markable(marks []int) (places []value) {
	if len(marks) == 0 || r.marksItself() {
		return nil
	}
	for _, turns := range marks {
		var place value
		for n := min(turns, len(r.Turns)); n >= 0 && !place.exists(); n-- {
			place = r.placeAfter(n)
		}
		if place.exists() {
			places = append(places, place)
		}
	}
	slices.SortFunc(places, func(a, b value) int { return int(a.i) - int(b.i) })
	return slices.Compact(places)
}

// marksItself reports whether the caller has taken charge of the provider's cache.
func (r *Request) marksItself() bool {
	for i := range r.doc.tokens {
		object := value{&r.doc, uint32(i)}
		if !object.get(cacheControl.key).isNull() || !object.get(breakpoint.key).isNull() {
			return true
		}
	}
	return r.doc.root().get("prompt_cache_options").get("mode").is("explicit")
}

// placeAfter returns what takes a marker at the end of so many turns, if anything does.
func (r *Request) placeAfter(turns int) value {
	anthropic := r.grammar.marker == cacheControl
	var place value
	switch {
	case turns == 0 && anthropic:
		place = r.doc.root().get("tools")
	case turns > 0 && r.Turns[turns-1].content != 0 && (anthropic || r.Turns[turns-1].Role != "assistant"):
		place = value{&r.doc, r.Turns[turns-1].content}
	}
	for _, part := range place.elements() {
		place = part
	}
	// The providers refuse a marker on these.
	if place.isEmpty() || isTextPart(place) && place.get("text").isEmpty() || place.get("defer_loading").isTrue() ||
		anthropic && turns > 0 && place.kind() == '{' && !slices.ContainsFunc(markableBlocks, place.get("type").is) {
		return value{}
	}
	return place
}

// markableBlocks lists the kinds of block that are known to take a marker.
var markableBlocks = []string{"text", "image", "document", "search_result", "tool_use", "tool_result"}

// markWithin places those of the markers that lie in a parameter. A bare text becomes the one part that it stands for.
func (w *rewriter) markWithin(param value, places []value) {
	m := w.grammar.marker
	for _, place := range places {
		switch {
		case place.i < param.i || place.i >= param.doc.tokens[param.i].next:
		case place.kind() == '"':
			w.replace(place.span(), `[{"type":"`+w.grammar.textPart+`","text":`)
			w.out = append(append(w.out, place.raw()...), `,"`+m.key+`":`+m.value+`}]`...)
		case place.get(m.key).exists():
			w.replace(place.get(m.key).span(), m.value)
		default:
			w.replace(place.atEnd(), `,"`+m.key+`":`+m.value)
		}
	}
}

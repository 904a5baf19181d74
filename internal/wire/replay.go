package wire

import (
	"slices"
	"strconv"
)

// appendID appends, as a JSON string, an id with one of the provider's prefixes.
func appendID(dst []byte, prefix, id string) []byte {
	dst = append(append(dst, '"'), prefix[:len(prefix)-1]...)
	joint := len(dst)
	dst = appendString(dst, id)
	dst[joint] = prefix[len(prefix)-1] // in place of the opening quote
	return dst
}

// appendAs appends the plain form under another response id.
func (a *Answer) appendAs(dst []byte, prefix, id string) []byte {
	dst = slices.Grow(dst, len(a.Body)+len(prefix)+len(id)+len(`""`))
	dst = append(dst, a.Body[:a.id.start]...)
	dst = appendID(dst, prefix, id)
	return append(dst, a.Body[a.id.end:]...)
}

// appendAs appends a live event under another response id, or as it came if id is "".
func (e *Event) appendAs(dst []byte, prefix, id string) []byte {
	if id == "" || e.id == (span{}) {
		return append(dst, e.Raw...)
	}
	s := e.splice(dst)
	s.cut(e.id)
	s.out = appendID(s.out, prefix, id)
	return e.finish(&s, len(dst))
}

// splice starts a copy of the event whose data can be changed.
func (e *Event) splice(dst []byte) splicer {
	if len(e.name) > 0 {
		dst = append(append(append(dst, "event: "...), e.name...), '\n')
	}
	return splicer{src: e.Data, out: append(dst, "data: "...)}
}

// finish ends the copy that splice began at start.
func (e *Event) finish(s *splicer, start int) []byte {
	out := s.finish()
	if len(e.name) > 0 {
		start += len("event: \n") + len(e.name)
	}
	// In JSON that came on several data lines, the breaks are only spacing.
	for i := start; e.multiline && i < len(out); i++ {
		if out[i] == '\n' {
			out[i] = ' '
		}
	}
	return append(out, "\n\n"...)
}

// eventWriter writes events that are named after their type, as Responses and Messages have them.
type eventWriter struct{ out []byte }

// begin opens an event's object, which end closes.
func (w *eventWriter) begin(kind string) {
	w.write("event: ", kind, "\ndata: {\"type\":\"", kind, `"`)
}

func (w *eventWriter) end() { w.write("}\n\n") }

func (w *eventWriter) write(pieces ...string) {
	for _, piece := range pieces {
		w.out = append(w.out, piece...)
	}
}

// key starts a member of the object being written.
func (w *eventWriter) key(name string) {
	if w.out[len(w.out)-1] != '{' {
		w.write(",")
	}
	w.write(`"`, name, `":`)
}

func (w *eventWriter) number(name string, n int) {
	w.key(name)
	w.out = strconv.AppendInt(w.out, int64(n), 10)
}

// member writes v under a name, unless it is absent.
func (w *eventWriter) member(name string, v value) {
	if v.exists() {
		w.key(name)
		w.out = append(w.out, v.raw()...)
	}
}

// object writes v, with the members for which instead returns JSON text replaced by that.
func (w *eventWriter) object(v value, instead func(key string, member value) string) {
	s := splicer{src: v.doc.src[:v.span().end], out: w.out, copied: v.span().start}
	for key, member := range v.members() {
		if text := instead(string(key.text()), member); text != "" {
			s.replace(member.span(), text)
		}
	}
	w.out = s.finish()
}

// emptied returns the empty value of the kind of a text, list or object, and "" for any other.
func emptied(v value) string {
	switch v.kind() {
	case '"':
		return `""`
	case '[':
		return "[]"
	case '{':
		return "{}"
	}
	return ""
}

// emptying is for [eventWriter.object]: it empties the members whose content follows in later events.
func emptying(keys ...string) func(string, value) string {
	return func(key string, member value) string {
		if slices.Contains(keys, key) {
			return emptied(member)
		}
		return ""
	}
}

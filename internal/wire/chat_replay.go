package wire

import (
	"slices"
	"strconv"
)

const (
	terminator = "[DONE]"
	chatIDs    = "chatcmpl-"
)

func (chat) For(*Request) Dialect { return Chat }

func (chat) AppendPlain(dst []byte, a *Answer, id string) []byte { return a.appendAs(dst, chatIDs, id) }

func (chat) AppendEvent(dst []byte, e Event, id string, withUsage bool) []byte {
	if !withUsage && e.usageOnly {
		return dst
	}
	return e.appendAs(dst, chatIDs, id)
}

// AppendStream sends each choice as a role, its reasoning, its content, each
// tool call and a finish reason, in chunks of their own. Clients count on that:
// the SDKs treat a choice's first chunk specially and report one finished tool
// call a chunk, and apps often read a delta as reasoning or else as content.
func (chat) AppendStream(dst []byte, a *Answer, id string, withUsage bool) []byte {
	d, _ := open(a.Body)
	defer d.close()
	const usualEnvelopes = 1024
	w := chunkWriter{out: slices.Grow(dst, len(a.Body)+usualEnvelopes)}
	w.envelope.start = len(w.out)
	w.write(`data: {"id":`)
	w.out = appendID(w.out, chatIDs, id)
	w.write(`,"object":"chat.completion.chunk"`)
	var choices, usage value
	var few [8]value
	extras := few[:0]
	for key, v := range d.root().members() {
		switch string(key.text()) {
		case "id", "object", "obfuscation", "error": // openai-go fails even on a null error
		case "choices":
			choices = v
		case "usage":
			usage = v
		case "created", "model", "system_fingerprint", "service_tier":
			w.member(key)
		default:
			extras = append(extras, key)
		}
	}
	w.envelope.end = len(w.out)
	w.members(extras)
	w.open = true

	for i, choice := range choices.elements() {
		w.choice(i, choice)
	}
	if withUsage && !usage.isNull() {
		w.begin()
		w.write(`,"choices":[],"usage":`)
		w.out = append(w.out, usage.raw()...)
		w.write("}\n\n")
	}
	return append(w.out, "data: "+terminator+"\n\n"...)
}

// chunkWriter writes the chunks of one replay.
type chunkWriter struct {
	out      []byte
	envelope struct{ start, end int } // the part of out that starts every chunk
	open     bool                     // the first chunk is begun
}

func (w *chunkWriter) write(s string) { w.out = append(w.out, s...) }

func (w *chunkWriter) begin() {
	if !w.open {
		w.out = append(w.out, w.out[w.envelope.start:w.envelope.end]...)
	}
	w.open = false
}

// member copies the member with this key into the object being written.
func (w *chunkWriter) member(key value) {
	if w.out[len(w.out)-1] != '{' {
		w.write(",")
	}
	end := key.memberValue().span().end
	w.out = append(w.out, key.doc.src[key.span().start:end]...)
}

func (w *chunkWriter) members(keys []value) {
	for _, key := range keys {
		w.member(key)
	}
}

func (w *chunkWriter) beginDelta(index int) {
	w.begin()
	w.write(`,"choices":[{"index":`)
	w.out = strconv.AppendInt(w.out, int64(index), 10)
	w.write(`,"delta":{`)
}

func (w *chunkWriter) choice(index int, choice value) {
	const unfinished = `,"finish_reason":null}]}` + "\n\n"
	var message, logprobs, role, calls value
	var few [3][6]value
	closing, reasoning, content := few[0][:0], few[1][:0], few[2][:0]
	for key, v := range choice.members() {
		switch string(key.text()) {
		case "index", "delta":
		case "message":
			message = v
		case "logprobs":
			logprobs = key
		default:
			closing = append(closing, key)
		}
	}
	for key, v := range message.members() {
		switch name := string(key.text()); {
		case name == "role" && !v.isEmpty():
			role = key
		case name == "role":
		case name == "tool_calls" && v.first().exists():
			calls = v
		case (name == "reasoning" || name == "reasoning_content" || name == "reasoning_details") && !v.isEmpty():
			reasoning = append(reasoning, key)
		default:
			content = append(content, key)
		}
	}

	if w.beginDelta(index); role.exists() {
		w.member(role)
	} else {
		w.write(`"role":"assistant"`)
	}
	w.write("}" + unfinished)

	if len(reasoning) > 0 {
		w.beginDelta(index)
		w.members(reasoning)
		w.write("}" + unfinished)
	}

	w.beginDelta(index)
	w.members(content)
	if w.write("}"); logprobs.exists() {
		w.member(logprobs)
	}
	w.write(unfinished)

	for i, call := range calls.elements() {
		w.beginDelta(index)
		w.write(`"tool_calls":[{"index":`)
		w.out = strconv.AppendInt(w.out, int64(i), 10)
		for key := range call.members() {
			if !key.is("index") {
				w.member(key)
			}
		}
		w.write("}]}" + unfinished)
	}

	w.beginDelta(index)
	w.write("}")
	w.members(closing)
	w.write("}]}\n\n")
}

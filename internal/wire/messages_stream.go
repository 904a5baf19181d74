package wire

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

const messageIDs = "msg_"

// Counts in a stream are totals so far, and what message_delta gives replaces what message_start did.
var (
	messageShape      = &shape{rule: latest, fields: map[string]*shape{"usage": ignored.shape()}}
	messageDeltaShape = &shape{rule: latest, fields: map[string]*shape{"type": ignored.shape(), "delta": ignored.shape(), "usage": ignored.shape()}}

	// blockDeltas holds the known types of delta. The SDKs disagree on a second signature, so there may be only one.
	blockDeltas = map[string]*shape{
		"text_delta":       {rule: ignored, fields: map[string]*shape{"text": joined.shape()}},
		"thinking_delta":   {rule: ignored, fields: map[string]*shape{"thinking": joined.shape()}},
		"signature_delta":  {rule: ignored, fields: map[string]*shape{"signature": once.shape()}},
		"compaction_delta": {rule: latest, fields: map[string]*shape{"type": ignored.shape()}},
	}
)

type messageAssembler struct {
	assembly
	message, usage, blocks node
	inputs                 map[*node][]byte // of the blocks that call tools, as far as they have come
	started                bool
}

func (messages) NewAssembler() Assembler { return new(messageAssembler) }

func (a *messageAssembler) Add(e *Event) {
	event, ok := a.read(e)
	if !ok {
		return
	}
	switch string(event.get("type").text()) {
	case "ping":
	case "message_start":
		message := event.get("message")
		e.id, e.ID = message.get("id").span(), string(message.get("id").text())
		a.lossy, a.started = a.lossy || a.started || !message.get("content").isEmpty(), true
		a.mergeMembers(&a.message, message, messageShape)
		a.mergeMembers(&a.usage, message.get("usage"), latest.shape())
	case "content_block_start":
		block, start := &node{key: len(a.blocks.children)}, event.get("content_block")
		a.lossy = a.lossy || event.get("index").count() != block.key || start.kind() != '{'
		if a.adopt(&a.blocks, block) {
			a.mergeMembers(block, start, latest.shape())
		}
		e.Generated = !start.get("type").is("text") && !start.get("type").is("thinking") || !start.get("text").isEmpty()
	case "content_block_delta":
		a.addDelta(e, event.get("index").count(), event.get("delta"))
	case "content_block_stop":
		a.lossy = a.lossy || event.get("incomplete").isTrue() // the plain form has such a block elsewhere
	case "message_delta":
		a.mergeMembers(&a.message, event.get("delta"), messageShape)
		a.mergeMembers(&a.message, event, messageDeltaShape)
		a.mergeMembers(&a.usage, event.get("usage"), latest.shape())
	case "message_stop":
		e.Last, a.ended = true, true
	default:
		a.lossy = true
	}
}

func (a *messageAssembler) addDelta(e *Event, index int, delta value) {
	kind, piece := delta.get("type"), delta.get("partial_json").text()
	a.generated += len(delta.get("text").text()) + len(delta.get("thinking").text()) + len(piece)
	e.Generated = true
	if index >= len(a.blocks.children) {
		a.lossy = true
		return
	}
	switch block, known := a.blocks.children[index], blockDeltas[string(kind.text())]; {
	case known != nil:
		a.mergeMembers(block, delta, known)
	case kind.is("input_json_delta") && a.reserve(len(piece)):
		if a.inputs == nil {
			a.inputs = map[*node][]byte{}
		}
		a.inputs[block] = append(a.inputs[block], piece...)
	case kind.is("citations_delta") && delta.get("citation").exists():
		citations := block.fallBack("citations", "[]")
		a.lossy = a.lossy || citations.filled // by the block's start
		citation := &node{key: len(citations.children)}
		if citations.isList = true; a.adopt(citations, citation) {
			a.set(citation, delta.get("citation"))
		}
	default:
		a.lossy = true
	}
}

func (a *messageAssembler) Answer() (*Answer, error) {
	if a.err != nil {
		return nil, a.err
	}
	if !a.message.has("stop_reason") {
		return nil, errUnfinished
	}
	for block, input := range a.inputs {
		if jsontext.Value(input).IsValid() {
			block.fallBack("input", "{}").raw = input
		} else if len(input) > 0 {
			a.lossy = true
		}
	}
	content := a.message.fallBack("content", "[]")
	content.children, content.isList = a.blocks.children, true
	if a.usage.children != nil {
		a.message.fallBack("usage", "{}").children = a.usage.children
	}
	a.lossy = a.lossy || !a.started
	answer, err := Messages.ReadAnswer(a.message.appendJSON(make([]byte, 0, a.size)))
	if err != nil {
		// The sum is past the limits, yet the caller has had a whole answer.
		answer, a.lossy = Messages.NewAnswer("", ""), true
	}
	counts, _ := open(a.usage.appendJSON(nil))
	defer counts.close()
	return a.judge(answer, messageUsage(counts.root())), nil
}

func (messages) For(*Request) Dialect { return Messages }

func (messages) AppendPlain(dst []byte, a *Answer, id string) []byte {
	return a.appendAs(dst, messageIDs, id)
}

func (messages) AppendEvent(dst []byte, e Event, id string, _ bool) []byte {
	return e.appendAs(dst, messageIDs, id)
}

// closing lists the members of a message that are not known until its end.
var closing = []string{"stop_reason", "stop_sequence", "stop_details", "container"}

func (messages) AppendStream(dst []byte, a *Answer, id string, _ bool) []byte {
	d, _ := open(a.Body)
	defer d.close()
	const usualEnvelopes = 1024
	w, message := eventWriter{slices.Grow(dst, len(a.Body)+usualEnvelopes)}, d.root()

	w.begin("message_start")
	w.key("message")
	w.object(message, func(key string, member value) string {
		switch {
		case key == "id":
			return string(appendID(nil, messageIDs, id))
		case key == "content":
			return "[]"
		case key == "usage":
			return string(beforeOutput(member))
		case slices.Contains(closing, key):
			return "null"
		}
		return ""
	})
	w.end()

	for i, block := range message.get("content").elements() {
		w.block(i, block)
	}

	w.begin("message_delta")
	w.write(`,"delta":{`)
	for _, key := range closing {
		w.member(key, message.get(key))
	}
	w.write("}")
	w.member("context_management", message.get("context_management"))
	if usage := message.get("usage"); usage.kind() == '{' {
		w.member("usage", usage)
	} else {
		w.write(`,"usage":{"output_tokens":0}`) // the SDKs read it without looking
	}
	w.end()
	w.begin("message_stop")
	w.end()
	return w.out
}

// beforeOutput returns a usage as it stands when a stream starts. Some clients add that to the last.
func beforeOutput(usage value) []byte {
	var w eventWriter
	w.object(usage, func(key string, _ value) string {
		if key == "output_tokens" {
			return "0"
		}
		return ""
	})
	return w.out
}

// block sends a block's content in the deltas that clients listen for. Other kinds come whole, as from the provider.
func (w *eventWriter) block(index int, block value) {
	var streamed []string
	switch string(block.get("type").text()) {
	case "text":
		streamed = []string{"citations", "text"}
	case "thinking":
		streamed = []string{"thinking", "signature"}
	case "tool_use", "server_tool_use", "mcp_tool_use":
		streamed = []string{"input"}
	case "compaction":
		streamed = []string{"content", "encrypted_content"}
	}
	w.begin("content_block_start")
	w.number("index", index)
	w.key("content_block")
	w.object(block, emptying(streamed...))
	w.end()

	delta := func(kind string, members func()) {
		w.begin("content_block_delta")
		w.number("index", index)
		w.write(`,"delta":{"type":"`, kind, `_delta"`)
		members()
		w.write("}")
		w.end()
	}
	for _, key := range streamed {
		switch content := block.get(key); {
		case key == "content": // one delta has all of a compaction
			delta("compaction", func() { w.member(key, content); w.member("encrypted_content", block.get("encrypted_content")) })
		case key == "encrypted_content", content.isEmpty(), emptied(content) == "":
		case key == "input":
			delta("input_json", func() { w.key("partial_json"); w.out = appendString(w.out, string(content.raw())) })
		case key == "citations":
			for _, citation := range content.elements() {
				delta(key, func() { w.member("citation", citation) })
			}
		default:
			delta(key, func() { w.member(key, content) })
		}
	}
	w.begin("content_block_stop")
	w.number("index", index)
	w.end()
}

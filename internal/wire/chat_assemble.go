package wire

import (
	"slices"
	"strconv"
)

// chunkShape says how chunks add up to a plain answer. An unknown field in a
// delta may be a piece or a whole, so it is only kept if it comes once.
var chunkShape = &shape{fields: map[string]*shape{
	"id":                 latest.shape(),
	"created":            latest.shape(),
	"model":              latest.shape(),
	"system_fingerprint": latest.shape(),
	"service_tier":       latest.shape(),
	"usage":              latest.shape(),
	"timings":            latest.shape(),
	"object":             ignored.shape(),
	"obfuscation":        ignored.shape(),
	"p":                  ignored.shape(), // Mistral's padding
	"error":              ignored.shape(),
	"choices": {item: choiceKey, fields: map[string]*shape{
		"delta":                  deltaShape,
		"message":                refused.shape(),
		"logprobs":               joined.shape(),
		"token_ids":              joined.shape(), // vLLM
		"content_filter_results": latest.shape(),
		"content_filter_offsets": ignored.shape(),
	}},
}}

var deltaShape = &shape{rule: once, rename: "message", fields: map[string]*shape{
	"role":              constant.shape(),
	"name":              constant.shape(),
	"channel":           ignored.shape(), // Groq's label on each piece of reasoning
	"content":           joined.shape(),
	"refusal":           joined.shape(),
	"reasoning":         joined.shape(),
	"reasoning_content": joined.shape(),
	"annotations":       joined.shape(),
	"function_call":     functionShape,
	"reasoning_details": {item: reasoningKey, fields: map[string]*shape{
		"text":    joined.shape(),
		"summary": joined.shape(),
	}},
	"tool_calls": {rule: once, item: toolCallKey, fields: map[string]*shape{
		"index":    ignored.shape(),
		"id":       constant.shape(),
		"type":     constant.shape(),
		"function": functionShape,
		"custom":   functionShape,
	}},
}}

var functionShape = &shape{rule: once, fields: map[string]*shape{
	"name":      constant.shape(),
	"arguments": joined.shape(),
	"input":     joined.shape(),
}}

func choiceKey(_ *node, position int, choice value) int {
	if index := choice.get("index"); !index.isNull() {
		return index.count()
	}
	return position
}

// toolCallKey goes by a call's index. Gemini omits it, and then a known id
// continues that call, a new id or name starts one, and the rest continues the last.
// Ollama can give all its calls index 0, each whole and with an id of its own.
func toolCallKey(calls *node, position int, call value) int {
	id := call.get("id")
	if index := call.get("index"); !index.isNull() {
		taken := func(known *node) bool { return known.key == index.count() && known.has("id") && !known.holds("id", id) }
		if id.isEmpty() || call.get("function").get("name").isEmpty() || !slices.ContainsFunc(calls.children, taken) {
			return index.count()
		}
	}
	if !id.isEmpty() {
		if i := slices.IndexFunc(calls.children, func(known *node) bool { return known.holds("id", id) }); i >= 0 {
			return calls.children[i].key
		}
	} else if n := len(calls.children); n > 0 && position == 0 && call.get("function").get("name").isEmpty() {
		return calls.children[n-1].key
	}
	next := 0
	for _, known := range calls.children {
		next = max(next, known.key+1)
	}
	return next
}

// reasoningKey continues the last of OpenRouter's reasoning blocks while text
// of its type and index comes, until it is signed. Encrypted ones come whole.
func reasoningKey(blocks *node, position int, block value) int {
	n, kind := len(blocks.children), block.get("type")
	if n > 0 && position == 0 && (kind.is("reasoning.text") || kind.is("reasoning.summary")) {
		if last := blocks.children[n-1]; last.holds("type", kind) && last.holds("index", block.get("index")) && !last.has("signature") {
			return n - 1
		}
	}
	return n
}

type chatAssembler struct {
	assembly
	answer   node
	finished []bool // by choice
	usage    Usage  // in case the answer has no room left for it
}

func (chat) NewAssembler() Assembler { return new(chatAssembler) }

func (a *chatAssembler) Add(e *Event) {
	if a.terminates(e) {
		return
	}
	if chunk, ok := a.read(e); ok {
		a.addChunk(e, chunk)
	}
}

func (a *chatAssembler) addChunk(e *Event, chunk value) {
	choices := chunk.get("choices")
	e.id = chunk.get("id").span()
	if usage := chunk.get("usage"); !usage.isNull() {
		e.usageOnly = choices.isEmpty()
		a.usage = readUsage(usage, value{})
	}
	for position, choice := range choices.elements() {
		delta := choice.get("delta")
		size, generated := generatedIn(delta)
		a.generated += size
		e.Generated = e.Generated || generated
		if isFiltered(choice.get("content_filter_results")) {
			a.defect = filtered // a later chunk's verdict would hide it
		}
		if index := choiceKey(nil, position, choice); index < maxWidth {
			a.finished = append(a.finished, make([]bool, max(index+1-len(a.finished), 0))...)
			a.finished[index] = a.finished[index] || !choice.get("finish_reason").isEmpty()
		} else {
			a.lossy = true
		}
	}
	a.mergeMembers(&a.answer, chunk, chunkShape)
}

// generatedIn returns the bytes of text in a delta, and whether the model
// generated any of it.
func generatedIn(delta value) (size int, generated bool) {
	var reasoning int // some servers send it under two names
	function := func(f value) int { return len(f.get("name").text()) + len(f.get("arguments").text()) }
	for key, v := range delta.members() {
		switch string(key.text()) {
		case "content", "refusal":
			size += len(v.text())
		case "reasoning", "reasoning_content":
			reasoning = max(reasoning, len(v.text()))
		case "function_call":
			size += function(v)
		case "tool_calls":
			for _, call := range v.elements() {
				size += function(call.get("function")) + len(call.get("custom").get("input").text())
			}
		case "reasoning_details", "audio":
		default:
			continue
		}
		generated = generated || !v.isEmpty()
	}
	return size + reasoning, generated
}

func (a *chatAssembler) Answer() (*Answer, error) {
	if a.err != nil {
		return nil, a.err
	}
	if len(a.finished) == 0 || slices.Contains(a.finished, false) {
		return nil, errUnfinished
	}
	a.answer.fallBack("object", `"chat.completion"`)
	choices := a.answer.fallBack("choices", "null")
	for _, choice := range choices.children {
		choice.fallBack("index", strconv.Itoa(choice.key))
		message := choice.fallBack("message", "{}")
		message.fallBack("role", `"assistant"`)
		message.fallBack("content", "null")
	}
	answer, err := Chat.ReadAnswer(a.answer.appendJSON(make([]byte, 0, a.size)))
	if err != nil {
		// The sum is past the limits, yet the caller has had a whole answer.
		answer, a.lossy = ChatAnswer("", ""), true
	}
	return a.judge(answer, a.usage), nil
}

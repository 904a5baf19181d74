package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
)

type messages struct{}

func (messages) API() API     { return MessagesAPI }
func (messages) Path() string { return messagesPath }

func (messages) NewRequest(model, system, user string) []byte {
	body := fmt.Appendf(nil, `{"model":%s,"max_tokens":4096,`, quote(model))
	if system != "" {
		body = fmt.Appendf(body, `"system":%s,`, quote(system))
	}
	return fmt.Appendf(body, `"messages":[{"role":"user","content":%s}]}`, quote(user))
}

var messagesGrammar = &grammar{
	name: "messages", params: messagesFields, parts: blockFields, tools: anthropicToolFields,
	read: (*Request).readMessages, inspect: (*Request).inspectBlock,
	prompt: []string{"system", "messages"}, newCap: oldCapField, oldCap: oldCapField, marker: cacheControl, textPart: "text",
}

var messagesFields = fields{
	"model":    {treatment: unkeyed, kinds: aString},
	"system":   {treatment: unkeyed, kinds: aString + anArray},
	"messages": {treatment: unkeyed, kinds: anArray},

	"stream":        {treatment: unkeyed, kinds: aBoolean},
	"service_tier":  {treatment: unkeyed, kinds: aString},
	"cache_control": {treatment: unkeyed},

	"metadata": {treatment: endUser}, // it holds user_id alone
	"tools":    {treatment: toolDefinition, kinds: anArray},

	"temperature":   {kinds: aNumber},
	"max_tokens":    {kinds: aNumber},
	"output_config": {kinds: anObject},

	"container":             {bypass: "a container's state is at the provider"},
	"mcp_servers":           {bypass: hostedTool},
	"thread":                {bypass: "a thread is kept by the provider; send the whole conversation in messages to cache it"},
	"diagnostics":           {bypass: diagnostics},
	"fallback_credit_token": {bypass: "a fallback credit is spent by a real call"},

	// Known only so that they are not accepted in two spellings at once.
	"tool_choice": {}, "thinking": {}, "stop_sequences": {}, "top_p": {}, "top_k": {}, "output_format": {},
	"context_management": {}, "speed": {}, "inference_geo": {},
}

var (
	anthropicMessageFields = fields{"role": {kinds: aString}, "content": {kinds: aString + anArray}}
	blockFields            = fields{
		"type":          {kinds: aString},
		"text":          {kinds: aString},
		"cache_control": {treatment: unkeyed},
		"content":       {}, "source": {}, "id": {}, "name": {}, "input": {}, "tool_use_id": {}, "thinking": {}, "signature": {}, "data": {},
	}
	anthropicToolFields = fields{"type": {kinds: aString}, "cache_control": {treatment: unkeyed}}
)

func (messages) Parse(body []byte) (*Request, error) { return messagesGrammar.parse(body) }

func (messages) Rewrite(r *Request, e Edits) []byte {
	root := r.doc.root()
	switch budget := root.get("thinking").get("budget_tokens").count(); {
	case r.MaxTokens == 0 && !root.get(oldCapField).isNull():
		e.CapTokens = 0 // it only warms the provider's cache
	case e.CapTokens > 0 && e.CapTokens <= budget:
		e.CapTokens += budget // a cap within the budget for thinking is refused
	}
	return rewrite(r, e.common())
}

func (r *Request) readMessages(params []member) error {
	root := r.doc.root()
	r.WantsUsage, r.MaxTokens = true, root.get(oldCapField).count()
	r.bypassIf(r.MaxTokens == 0 && !root.get(oldCapField).isNull(), "max_tokens 0 warms the provider's cache")
	r.WantsJSON = !root.get("output_config").get("format").isEmpty() || !root.get("output_format").isEmpty()
	if root.get("speed").is("fast") {
		r.ServiceTier = "fast"
	}
	thread := root.get("thread")
	r.Stateful, r.Continues = !thread.isEmpty(), string(thread.get("previous_message_id").text())
	r.Acts = !root.get("mcp_servers").isEmpty() || !root.get("container").isEmpty()
	for _, tool := range root.get("tools").elements() {
		r.bypassIf(!runsAtCaller(tool), hostedTool)
	}
	if root.get("messages").isEmpty() {
		return errors.New("no messages")
	}
	if err := cmp.Or(r.encodeParams(params), r.readSystem(root.get("system"))); err != nil {
		return err
	}
	list := root.get("messages")
	for i, message := range list.elements() {
		if err := r.readMessage(message, list.endsWith(message)); err != nil {
			return fmt.Errorf("message %d: %w", i, err)
		}
	}
	return nil
}

// runsAtCaller reports whether a tool is one that the provider only asks for.
func runsAtCaller(tool value) bool {
	kind := tool.get("type").text()
	return len(kind) == 0 || string(kind) == "custom" || slices.ContainsFunc([]string{"bash_", "text_editor_", "memory_", "computer_", "browser_"},
		func(family string) bool { return bytes.HasPrefix(kind, []byte(family)) })
}

// readSystem makes a turn of each block, so that a marker can go between a lasting one and one that changes.
func (r *Request) readSystem(system value) error {
	add := func(block, text value, encode func() error) error {
		start := len(r.buf)
		r.buf = append(r.buf, "\"system\xFF"...)
		err := encode()
		r.Turns = append(r.Turns, Turn{Role: "system", Canonical: r.since(start), Text: text.text(), content: block.i})
		return err
	}
	if system.kind() == '"' {
		return add(system, system, func() error { r.encodeAsBlock(system, value{}); return nil })
	}
	for _, block := range system.elements() {
		if err := add(block, block.get("text"), func() error { return r.encodePart(block, blockFields, value{}) }); err != nil {
			return fmt.Errorf("system: %w", err)
		}
	}
	return nil
}

// encodeAsBlock encodes a bare text as the block that it is short for. Callers switch between the two
// as they move their markers along.
func (r *Request) encodeAsBlock(text, question value) {
	if r.buf = append(r.buf, "{\"text\xFF"...); text == question {
		r.buf = append(r.buf, questionGap)
	} else {
		r.buf = append(r.buf, text.canonical()...)
	}
	r.buf = append(r.buf, "\"type\xFF\"text\xFF}"...)
}

func (r *Request) readMessage(message value, last bool) error {
	r.sorted = r.sorted[:0]
	members, err := r.sortMembers(message, anthropicMessageFields)
	if err != nil {
		return err
	}
	content := message.get("content")
	turn := Turn{Role: roleOf(message.get("role")), content: content.i}
	if turn.Role == "" {
		return errUnknownRole
	}
	if message.get("clear_at").is("next_user_message") {
		turn.content = 0 // later prompts go without it, so it ends no prefix
	}
	for _, block := range content.elements() {
		switch kind := block.get("type"); {
		case kind.is("tool_result"):
			turn.Role, r.HasToolTurns = "tool", true
		case kind.is("tool_use") && !turn.ToolCall:
			turn.ToolCall, turn.CallID, r.HasToolTurns = true, string(block.get("id").text()), true
		case !sealOf(block).isEmpty():
			r.Seal = sealOf(block).text()
		}
	}
	var question value
	if last && turn.Role == "user" && !turn.ToolCall {
		question = soleText(content)
		r.Question = question.text()
	}

	// The content comes after the other members, whatever its form.
	start := len(r.buf)
	err = r.encodeMembers(slices.DeleteFunc(members, func(m member) bool { return m.value == content }), value{}, value{})
	if content.kind() == '"' {
		r.buf = append(r.buf, '[')
		r.encodeAsBlock(content, question)
		r.buf = append(r.buf, ']')
	} else {
		err = cmp.Or(err, r.encodeParts(content, blockFields, question))
	}
	turn.Canonical = r.since(start)
	turn.Text = r.textOf(content)
	r.Turns = append(r.Turns, turn)
	return err
}

func (r *Request) inspectBlock(block value) (nested value) {
	if source := block.get("source"); source.get("type").is("text") {
		r.HasMedia = true // a document, which is all there even if it opens with a URL
	} else if source.kind() == '{' {
		r.noteMedia(source)
	}
	r.noteToolChange(block)
	for _, change := range block.get("tool_changes").elements() { // those that a compaction has summed up
		r.noteToolChange(change)
	}
	// Only these hold blocks that can have markers. Hosted tools' results have lists of other things.
	if kind := block.get("type"); kind.is("tool_result") || kind.is("search_result") {
		return block.get("content")
	}
	return value{}
}

// noteToolChange takes in a tool that is defined in the middle of a conversation.
func (r *Request) noteToolChange(block value) {
	r.bypassIf(!runsAtCaller(block.get("tool").get("definition")), hostedTool)
}

// sealOf returns the signature or ciphertext of a block or an item of reasoning.
func sealOf(block value) value {
	switch string(block.get("type").text()) {
	case "redacted_thinking":
		return block.get("data")
	case "thinking", "connector_text", "compaction", "reasoning":
		if signature := block.get("signature"); !signature.isEmpty() {
			return signature
		}
		return block.get("encrypted_content")
	}
	return value{}
}

package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// responses replays to caller, if that is set.
type responses struct{ caller *Request }

func (responses) API() API     { return ResponsesAPI }
func (responses) Path() string { return responsesPath }

func (responses) NewRequest(model, system, user string) []byte {
	body := fmt.Appendf(nil, `{"model":%s,"store":false,`, quote(model))
	if system != "" {
		body = fmt.Appendf(body, `"instructions":%s,`, quote(system))
	}
	return fmt.Appendf(body, `"input":%s}`, quote(user))
}

const outputCapField = "max_output_tokens"

var (
	responsesPrompt  = []string{"instructions", "input", "prompt", "previous_response_id", "conversation"}
	responsesGrammar = &grammar{
		name: "responses", params: responsesFields, parts: inputPartFields, read: (*Request).readResponses, inspect: (*Request).inspectInputPart,
		prompt: responsesPrompt, newCap: outputCapField, oldCap: outputCapField, marker: breakpoint, textPart: "input_text",
	}
)

var responsesFields = openAIFields.with(fields{
	"model":        {treatment: unkeyed, kinds: aString},
	"instructions": {treatment: unkeyed, kinds: aString},
	"input":        {treatment: unkeyed, kinds: aString + anArray},

	"tools": {treatment: toolDefinition, kinds: anArray},

	"temperature":  {kinds: aNumber},
	outputCapField: {kinds: aNumber},
	"text":         {kinds: anObject},
	"store":        {kinds: aBoolean},

	"previous_response_id": {kinds: aString, bypass: "previous_response_id continues a kept response" + sendItAll},
	"conversation":         {kinds: aString + anObject, bypass: "the conversation is kept by the provider" + sendItAll},
	"background":           {kinds: aBoolean, bypass: "a background response is fetched later; set background and store to false to cache it"},
	"prompt":               {kinds: anObject, bypass: "a stored prompt can change; send its text to cache it"},

	// Known only so that they are not accepted in two spellings at once.
	"tool_choice": {}, "parallel_tool_calls": {}, "max_tool_calls": {}, "top_p": {}, "top_logprobs": {}, "reasoning": {},
	"include": {}, "truncation": {}, "context_management": {}, "moderation": {}, "cache_salt": {},
})

const sendItAll = "; send the whole conversation in input, and set store to false, to cache it"

var (
	itemFields = fields{
		"type":    {kinds: aString},
		"role":    {kinds: aString},
		"content": {kinds: aString + anArray},
		"id":      {}, "call_id": {}, "name": {}, "arguments": {}, "output": {}, "encrypted_content": {},
	}
	inputPartFields = fields{
		"type":                    {kinds: aString},
		"text":                    {kinds: aString},
		"prompt_cache_breakpoint": {treatment: unkeyed},
		"image_url":               {}, "file_url": {}, "file_data": {}, "file_id": {}, "refusal": {},
	}
)

func (responses) Parse(body []byte) (*Request, error) { return responsesGrammar.parse(body) }

func (responses) Rewrite(r *Request, e Edits) []byte { return rewrite(r, e.common()) }

func (r *Request) readResponses(params []member) error {
	root := r.doc.root()
	if !slices.ContainsFunc(responsesPrompt, func(name string) bool { return !root.get(name).isEmpty() }) {
		return errors.New("no input")
	}
	r.WantsUsage, r.MaxTokens = true, root.get(outputCapField).count()
	r.WantsJSON = bytes.HasPrefix(root.get("text").get("format").get("type").text(), []byte("json"))
	conversation, background := root.get("conversation"), root.get("background").isTrue()
	r.Continues, r.Conversation = string(root.get("previous_response_id").text()), string(cmp.Or(conversation.get("id"), conversation).text())
	r.Stateful, r.Acts = background || root.get("store").kind() != 'f', background || r.Conversation != ""
	r.noteTools(root.get("tools"))
	r.bypassIf(root.get("prompt_cache_options").get("prewarm").isTrue() || root.get("generate").kind() == 'f', "it warms the provider's cache")
	r.bypassIf(!root.get("prompt_cache_options").get("comparison_response_id").isEmpty(), diagnostics)
	r.bypassIf(searches(r.Model), "search model")
	if err := r.encodeParams(params); err != nil {
		return err
	}

	if instructions := root.get("instructions"); !instructions.isNull() {
		r.addText("system", "\"instructions\xFF", instructions, false)
	}
	input := root.get("input")
	if input.kind() == '"' {
		r.addText("user", "\"input\xFF", input, !input.isEmpty())
	}
	if err := r.readItems(input); err != nil {
		return err
	}
	if len(r.Turns) == 0 {
		r.Turns = append(r.Turns, Turn{Role: "user"})
	}
	r.bypassIf(r.Stateful, "the provider keeps the response, for later calls to continue from; set store to false to cache it")
	return nil
}

// noteTools keeps out of the cache the tools that the provider runs.
func (r *Request) noteTools(tools value) {
	for _, tool := range tools.elements() {
		switch kind := tool.get("type"); string(kind.text()) {
		case "function", "custom", "apply_patch", "local_shell", "computer", "computer_use_preview":
		case "namespace":
			r.noteTools(tool.get("tools"))
		default:
			local := kind.is("shell") && tool.get("environment").get("type").is("local") || kind.is("tool_search") && tool.get("execution").is("client")
			r.bypassIf(!local, hostedTool)
			r.Acts = r.Acts || kind.is("mcp")
		}
	}
}

// addText makes a turn of a parameter that is a bare text.
func (r *Request) addText(role, label string, text value, isQuestion bool) {
	start := len(r.buf)
	if r.buf = append(r.buf, label...); isQuestion {
		r.Question, r.buf = text.text(), append(r.buf, questionGap)
	} else {
		r.buf = append(r.buf, text.canonical()...)
	}
	r.Turns = append(r.Turns, Turn{Role: role, Canonical: r.since(start), Text: text.text()})
}

// readItems makes one turn of the items that an answer was made of, and one of each other item.
func (r *Request) readItems(items value) error {
	var turn Turn
	var contents []value
	start := len(r.buf)
	endTurn := func() {
		if turn.Role != "" {
			turn.Canonical = r.since(start)
			turn.Text = r.textOf(contents...)
			r.Turns, r.HasToolTurns = append(r.Turns, turn), r.HasToolTurns || turn.ToolCall || turn.Role == "tool"
		}
		turn, contents, start = Turn{}, contents[:0], len(r.buf)
	}
	for i, item := range items.elements() {
		role := itemRole(item)
		if role != "assistant" || turn.Role != role {
			endTurn()
		}
		turn.Role = role
		content, err := r.readItem(&turn, item, items.endsWith(item))
		if err != nil {
			return fmt.Errorf("input item %d: %w", i, err)
		}
		contents = append(contents, content)
	}
	endTurn()
	return nil
}

// itemRole returns "" for a message whose role is unknown.
func itemRole(item value) string {
	switch kind := item.get("type").text(); {
	case isMessage(item):
		return roleOf(item.get("role"))
	case bytes.HasSuffix(kind, []byte("_output")), string(kind) == "mcp_approval_response":
		return "tool"
	case string(kind) == "additional_tools", string(kind) == "configuration_update", string(kind) == "compaction_trigger":
		return "system"
	}
	return "assistant"
}

func isMessage(item value) bool {
	return item.get("type").is("message") || item.get("type").isNull() && item.get("role").exists()
}

// readItem encodes an item of a turn, and returns what holds its text.
func (r *Request) readItem(turn *Turn, item value, last bool) (content value, err error) {
	r.sorted = r.sorted[:0]
	members, err := r.sortMembers(item, itemFields)
	if err != nil {
		return content, err
	}
	var question value
	switch kind, id := item.get("type"), item.get("id"); {
	case turn.Role == "":
		return content, errUnknownRole
	case isMessage(item) && !item.get("content").isNull():
		content = item.get("content")
		if turn.content = content.i; last && turn.Role == "user" {
			question = soleText(content)
			r.Question = question.text()
		}
	case turn.Role == "tool":
		if content = item.get("output"); content.kind() == '{' { // a screenshot
			r.noteMedia(content)
		}
	case callsCaller(item):
		turn.ToolCall, turn.CallID = true, cmp.Or(turn.CallID, string(item.get("call_id").text()))
	case !item.get("encrypted_content").isEmpty():
		r.Seal = id.text()
	case turn.Role == "system", kind.is("reasoning") && !item.get("content").isEmpty():
	default:
		// All that the request holds of it is its id, or what a hosted tool left at the provider.
		r.bypassIf(true, "an input item refers to what the provider has kept"+sendItAll)
		if r.doc.root().get("previous_response_id").isEmpty() {
			r.Continues = string(id.text())
		}
	}
	r.noteTools(item.get("tools"))
	if renamable(item) { // each replay gives it another id, which the model never sees
		members = slices.DeleteFunc(members, func(m member) bool { return m.key.is("id") })
	}
	if kind := item.get("type"); turn.Role == "tool" && !kind.is("function_call_output") && !kind.is("custom_tool_call_output") {
		return content, r.encodeMembers(members, value{}, question) // its output is no list of parts
	}
	return content, r.encodeMembers(members, content, question)
}

// callsCaller reports whether an item is a call to a tool that awaits its result.
func callsCaller(item value) bool { return !item.get("call_id").isEmpty() }

// renamable reports whether an item is of a kind that is whole without its id.
func renamable(item value) bool {
	return isMessage(item) || item.get("type").is("function_call") || item.get("type").is("custom_tool_call")
}

func (r *Request) inspectInputPart(part value) (nested value) {
	if kind := part.get("type"); !isTextPart(part) && !kind.is("output_text") && !kind.is("refusal") {
		r.noteMedia(part)
	}
	return value{}
}

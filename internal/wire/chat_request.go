package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
)

var chatGrammar = &grammar{
	name: "chat", params: requestFields, parts: partFields, read: (*Request).readChat, inspect: (*Request).inspectChatPart,
	prompt: []string{"messages"}, newCap: newCapField, oldCap: oldCapField, marker: breakpoint, textPart: "text",
}

func (chat) Parse(body []byte) (*Request, error) { return chatGrammar.parse(body) }

func (r *Request) readChat(params []member) (err error) {
	var messages value
	for _, m := range params {
		switch v := m.value; string(m.key.text()) {
		case "messages":
			messages = v
		case "stream_options":
			err = cmp.Or(err, streamOptionFields.checkAll(v))
			r.WantsUsage = v.get("include_usage").isTrue()
		case "seed":
			r.Varied = r.Varied && v.isNull()
		case "max_completion_tokens", "max_tokens": // sorted, so the newer name wins
			r.MaxTokens = cmp.Or(r.MaxTokens, v.count())
		case "response_format":
			err = cmp.Or(err, typeField.checkAll(v))
			r.WantsJSON = bytes.HasPrefix(v.get("type").text(), []byte("json"))
		case "modalities":
			for _, modality := range v.elements() {
				r.bypassIf(modality.is("audio"), audioOutput)
			}
		case "tools":
			for _, tool := range v.elements() {
				kind := tool.get("type")
				r.bypassIf(!kind.is("function") && !kind.is("custom"), hostedTool)
			}
		}
	}
	if err != nil {
		return err
	}
	r.bypassIf(searches(r.Model), "search model")
	return cmp.Or(r.encodeParams(params), r.readTurns(messages))
}

func (r *Request) readTurns(messages value) error {
	if messages.isEmpty() {
		return errors.New("no messages")
	}
	for i, message := range messages.elements() {
		r.Turns = append(r.Turns, Turn{})
		turn, last := &r.Turns[i], messages.endsWith(message)
		if !r.readSimpleTurn(turn, message, last) {
			if err := r.readTurn(turn, message, last); err != nil {
				return fmt.Errorf("message %d: %w", i, err)
			}
		}
		r.HasToolTurns = r.HasToolTurns || turn.ToolCall || turn.Role == "tool"
	}
	return nil
}

// readSimpleTurn is a short cut through readTurn for the usual message, a role
// and a text alone. It reports whether the message was one.
func (r *Request) readSimpleTurn(turn *Turn, message value, last bool) bool {
	if message.kind() != '{' || r.doc.tokens[message.i].next != message.i+5 {
		return false
	}
	contentKey, roleKey := value{&r.doc, message.i + 1}, value{&r.doc, message.i + 3}
	if contentKey.is("role") {
		contentKey, roleKey = roleKey, contentKey
	}
	content, role := contentKey.memberValue(), roleKey.memberValue()
	turn.Role, turn.Text, turn.content = roleOf(role), content.text(), content.i
	if turn.Role == "" || len(turn.Text) == 0 || !roleKey.is("role") || !contentKey.is("content") {
		return false
	}
	buf := append(r.buf, "{\"content\xFF"...)
	if last && turn.Role == "user" {
		r.Question, buf = turn.Text, append(buf, questionGap)
	} else {
		buf = append(buf, content.canonical()...)
	}
	buf = append(append(append(buf, "\"role\xFF"...), role.canonical()...), '}')
	r.buf, turn.Canonical = buf, slices.Clip(buf[len(r.buf):])
	return true
}

func (r *Request) readTurn(turn *Turn, message value, last bool) error {
	r.sorted = r.sorted[:0]
	members, err := r.sortMembers(message, messageFields)
	if err != nil {
		return err
	}
	var content, question value
	for _, m := range members {
		switch string(m.key.text()) {
		case "role":
			turn.Role = roleOf(m.value)
		case "content":
			content, turn.content = m.value, m.value.i
		case "tool_calls", "function_call":
			if !m.value.isEmpty() {
				turn.ToolCall, turn.CallID = true, string(m.value.first().get("id").text())
			}
		}
	}
	if turn.Role == "" {
		return errUnknownRole
	}
	if last && turn.Role == "user" && !turn.ToolCall {
		question = soleText(content)
		r.Question = question.text()
	}
	start := len(r.buf)
	if err := r.encodeMembers(members, content, question); err != nil {
		return err
	}
	turn.Canonical = r.since(start)
	turn.Text = r.textOf(content)
	return nil
}

func roleOf(role value) string {
	switch string(role.text()) {
	case "system", "developer":
		return "system"
	case "user":
		return "user"
	case "assistant":
		return "assistant"
	case "tool", "function":
		return "tool"
	}
	return ""
}

func (r *Request) inspectChatPart(part value) (nested value) {
	if kind := part.get("type"); !kind.is("text") && !kind.is("refusal") {
		r.noteMedia(part)
	}
	return value{}
}

package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

func (chat) Parse(body []byte) (*Request, error) {
	r := requests.Get().(*Request)
	lastModel := r.Model
	*r = Request{Body: body, Turns: r.Turns[:0], doc: r.doc, buf: r.buf[:0], sorted: r.sorted[:0]}
	if err := r.readChat(lastModel); err != nil {
		r.Release()
		return nil, fmt.Errorf("chat request: %w", err)
	}
	return r, nil
}

// readChat fills in r. Reusing lastModel saves Parse its only usual allocation.
func (r *Request) readChat(lastModel string) error {
	if err := r.doc.parse(r.Body); err != nil {
		return err
	}
	if err := r.doc.ambiguity(); err != nil {
		return err
	}
	r.buf = slices.Grow(r.buf, len(r.Body))
	params, err := r.sortMembers(r.doc.root(), requestFields)
	if err != nil {
		return err
	}
	var messages value
	var hot, seeded bool
	for _, m := range params {
		switch v := m.value; string(m.key.text()) {
		case "model":
			if r.Model = lastModel; !v.is(lastModel) {
				r.Model = string(v.text())
			}
		case "messages":
			messages = v
		case "stream":
			r.Stream = v.isTrue()
		case "stream_options":
			err = cmp.Or(err, streamOptionFields.checkAll(v))
			r.WantsUsage = v.get("include_usage").isTrue()
		case "service_tier":
			r.ServiceTier = string(v.text())
		case "temperature":
			temperature, _ := v.number()
			hot = temperature >= 1
		case "seed":
			seeded = !v.isNull()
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
				r.bypassIf(!kind.is("function") && !kind.is("custom"), "hosted tool")
			}
		}
	}
	if err != nil {
		return err
	}
	r.Varied = hot && !seeded
	r.bypassIf(searches(r.Model), "search model")
	r.encodeParams(params)
	return r.readTurns(messages)
}

func (r *Request) bypassIf(condition bool, reason string) {
	if condition && r.Uncacheable == "" {
		r.Uncacheable = reason
	}
}

// searches reports whether a model looks things up by itself.
func searches(model string) bool {
	name := model[strings.LastIndexByte(model, '/')+1:] // past owners such as "nousresearch"
	return strings.Contains(name, "search") || strings.Contains(name, ":online") || strings.HasPrefix(name, "sonar")
}

// sortMembers checks an object's members and returns them in canonical order,
// on top of the r.sorted stack.
func (r *Request) sortMembers(object value, known fields) ([]member, error) {
	if object.kind() != '{' {
		return nil, errors.New("it is not an object")
	}
	base := len(r.sorted)
	for key, v := range object.members() {
		f, err := known.check(key, v)
		if err != nil {
			return nil, err
		}
		// An empty object switches a feature on, with its defaults.
		r.bypassIf(f.bypass != "" && v.kind() != 'f' && (v.kind() == '{' || !v.isEmpty()), f.bypass)
		r.sorted = append(r.sorted, member{})
		m := &r.sorted[len(r.sorted)-1] // filled in place, which is faster than a copy
		m.key, m.value, m.treatment = key, v, f.treatment
	}
	members := r.sorted[base:]
	slices.SortFunc(members, func(a, b member) int {
		if a.treatment != b.treatment {
			return int(a.treatment) - int(b.treatment)
		}
		return bytes.Compare(a.key.text(), b.key.text())
	})
	return members, nil
}

// since returns what was added to r.buf from start on, or nil.
func (r *Request) since(start int) []byte {
	if start == len(r.buf) {
		return nil
	}
	return slices.Clip(r.buf[start:])
}

func (r *Request) encodeParams(params []member) {
	encode := func(t treatment) []byte {
		start := len(r.buf)
		for _, m := range params {
			if m.treatment == t && (t == keyed || !m.value.isNull()) {
				r.buf = append(append(r.buf, m.key.canonical()...), m.value.canonical()...)
			}
		}
		return r.since(start)
	}
	r.buf = append(r.buf, '{')
	encode(keyed)
	r.Tools = encode(toolDefinition)
	r.buf = append(r.buf, '}')
	r.Params = r.since(0)
	r.EndUser = encode(endUser)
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
	turn.Role, turn.Text = roleOf(role), content.text()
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
			content = m.value
		case "tool_calls", "function_call":
			if !m.value.isEmpty() {
				turn.ToolCall, turn.CallID = true, string(m.value.first().get("id").text())
			}
		}
	}
	if turn.Role == "" {
		return errors.New("its role is missing or unknown")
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
	if turn.Text = soleText(content).text(); turn.Text == nil {
		start = len(r.buf)
		r.buf = appendTexts(r.buf, content)
		turn.Text = r.since(start)
	}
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

// encodeMembers encodes a message or a content part, leaving a gap for question.
func (r *Request) encodeMembers(members []member, content, question value) error {
	r.buf = append(r.buf, '{')
	for _, m := range members {
		if m.treatment == unkeyed {
			continue
		}
		r.buf = append(r.buf, m.key.canonical()...)
		switch {
		case m.value == question:
			r.buf = append(r.buf, questionGap)
		case m.value == content && content.kind() == '[':
			if err := r.encodeParts(content, question); err != nil {
				return err
			}
		default:
			r.buf = append(r.buf, m.value.canonical()...)
		}
	}
	r.buf = append(r.buf, '}')
	return nil
}

func (r *Request) encodeParts(parts, question value) error {
	r.buf = append(r.buf, '[')
	base := len(r.sorted)
	for _, part := range parts.elements() {
		r.sorted = r.sorted[:base]
		members, err := r.sortMembers(part, partFields)
		if err != nil {
			return err
		}
		if kind := part.get("type"); !kind.is("text") && !kind.is("refusal") {
			r.HasMedia = true
			r.bypassIf(linksOut(part), "remote media URL")
		}
		if err := r.encodeMembers(members, value{}, question); err != nil {
			return err
		}
	}
	r.buf = append(r.buf, ']')
	return nil
}

// linksOut reports whether any string in a part is a URL other than inline
// data. Providers differ too much on where they put one to look by name.
func linksOut(part value) bool {
	const longestScheme = 16
	for i := part.i; i < part.doc.tokens[part.i].next; i++ {
		text := value{part.doc, i}.text()
		if bytes.Contains(text[:min(len(text), longestScheme)], []byte(":/")) {
			return true
		}
	}
	return false
}

// soleText returns the string in content that is one non-empty text alone.
func soleText(content value) value {
	text := content
	if part := content.first(); part.get("type").is("text") && content.endsWith(part) {
		text = part.get("text")
	}
	if len(text.text()) == 0 {
		return value{}
	}
	return text
}

// appendTexts appends content's text: itself, or its parts' on separate lines.
func appendTexts(dst []byte, content value) []byte {
	start := len(dst)
	for _, part := range content.elements() {
		if text := part.get("text").text(); len(text) > 0 {
			if len(dst) > start {
				dst = append(dst, '\n')
			}
			dst = append(dst, text...)
		}
	}
	return append(dst, content.text()...)
}

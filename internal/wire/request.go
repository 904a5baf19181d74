package wire

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A grammar is what sets one dialect's requests apart, for the code that reads and rewrites them all.
type grammar struct {
	name          string
	params, parts fields
	tools         fields // nil if they hold no bookkeeping, and are keyed as they stand
	// read takes in the parameters that are the dialect's own, and encodes the request.
	read func(r *Request, params []member) error
	// inspect takes note of a content part, and returns the list of parts inside it, if any.
	inspect func(r *Request, part value) (nested value)

	prompt         []string // the parameters that make up the prompt, of which a request has one at least
	newCap, oldCap string   // the output cap's names
	marker         marker
	textPart       string // the type of a content part of text
}

var errUnknownRole = errors.New("its role is missing or unknown")

func (g *grammar) parse(body []byte) (*Request, error) {
	r := requests.Get().(*Request)
	lastModel := r.Model
	*r = Request{Body: body, Turns: r.Turns[:0], grammar: g, doc: r.doc, buf: r.buf[:0], sorted: r.sorted[:0]}
	if err := r.read(lastModel); err != nil {
		r.Release()
		return nil, fmt.Errorf("%s request: %w", g.name, err)
	}
	return r, nil
}

// read fills in r. Reusing lastModel saves Parse its only usual allocation.
func (r *Request) read(lastModel string) error {
	if err := r.doc.parse(r.Body); err != nil {
		return err
	}
	if err := r.doc.ambiguity(); err != nil {
		return err
	}
	r.buf = slices.Grow(r.buf, len(r.Body))
	params, err := r.sortMembers(r.doc.root(), r.grammar.params)
	if err != nil {
		return err
	}
	for _, m := range params {
		switch v := m.value; string(m.key.text()) {
		case "model":
			if r.Model = lastModel; !v.is(lastModel) {
				r.Model = string(v.text())
			}
		case "stream":
			r.Stream = v.isTrue()
		case "service_tier":
			r.ServiceTier = string(v.text())
		case "temperature":
			temperature, _ := v.number()
			r.Varied = temperature >= 1
		}
	}
	return r.grammar.read(r, params)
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

// encodeParams sets Params, Tools and EndUser.
func (r *Request) encodeParams(params []member) (err error) {
	encode := func(t treatment) []byte {
		start := len(r.buf)
		for _, m := range params {
			if m.treatment != t || t != keyed && m.value.isNull() {
				continue
			}
			if r.buf = append(r.buf, m.key.canonical()...); t == toolDefinition && r.grammar.tools != nil {
				err = r.encodeParts(m.value, r.grammar.tools, value{})
			} else {
				r.buf = append(r.buf, m.value.canonical()...)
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
	return err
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
			if err := r.encodeParts(content, r.grammar.parts, question); err != nil {
				return err
			}
		default:
			r.buf = append(r.buf, m.value.canonical()...)
		}
	}
	r.buf = append(r.buf, '}')
	return nil
}

func (r *Request) encodeParts(parts value, known fields, question value) error {
	r.buf = append(r.buf, '[')
	for _, part := range parts.elements() {
		if err := r.encodePart(part, known, question); err != nil {
			return err
		}
	}
	r.buf = append(r.buf, ']')
	return nil
}

func (r *Request) encodePart(part value, known fields, question value) error {
	base := len(r.sorted)
	members, err := r.sortMembers(part, known)
	if err == nil {
		err = r.encodeMembers(members, r.grammar.inspect(r, part), question)
	}
	r.sorted = r.sorted[:base]
	return err
}

func (r *Request) noteMedia(part value) {
	r.HasMedia = true
	r.bypassIf(linksOut(part), remoteMedia)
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

func isTextPart(part value) bool {
	kind := part.get("type")
	return kind.is("text") || kind.is("input_text")
}

// soleText returns the string in content that is one non-empty text alone.
func soleText(content value) value {
	text := content
	if part := content.first(); isTextPart(part) && content.endsWith(part) {
		text = part.get("text")
	}
	if len(text.text()) == 0 {
		return value{}
	}
	return text
}

// OnlyText reports whether the content of one of the user's turns is a single text.
func (r *Request) OnlyText(turn *Turn) bool {
	return turn.content == 0 || soleText(value{&r.doc, turn.content}).exists()
}

// textOf returns the text of some contents. It may add to r.buf, so it follows a turn's encoding.
func (r *Request) textOf(contents ...value) []byte {
	if len(contents) == 1 {
		if text := soleText(contents[0]).text(); text != nil {
			return text
		}
	}
	start := len(r.buf)
	for _, content := range contents {
		r.buf = appendLines(r.buf, start, content)
	}
	return r.since(start)
}

// appendTexts appends content's text: itself, or its parts' on separate lines.
func appendTexts(dst []byte, content value) []byte { return appendLines(dst, len(dst), content) }

func appendLines(dst []byte, start int, content value) []byte {
	for _, part := range content.elements() {
		switch text, kind := part.get("text"), part.get("type"); {
		case text.kind() == '"':
			dst = appendLines(dst, start, text)
		case kind.is("tool_result"), kind.is("search_result"):
			dst = appendLines(dst, start, part.get("content"))
		case kind.is("document") && part.get("source").get("type").is("text"):
			dst = appendLines(dst, start, part.get("source").get("data"))
		case kind.is("document"):
			dst = appendLines(dst, start, part.get("source").get("content"))
		}
	}
	if len(content.text()) > 0 && len(dst) > start {
		dst = append(dst, '\n')
	}
	return append(dst, content.text()...)
}

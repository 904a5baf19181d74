package wire

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// defect is a flaw in how an answer arrived, which its Body may not show.
type defect uint8

const (
	sound defect = iota
	unterminated
	ambiguous
	filtered
	hollow
	unmerged
)

var defectReasons = [...]string{
	unterminated: "stream had no terminator",
	ambiguous:    "answer has invalid UTF-8 or a repeated key",
	filtered:     "content filter",
	hollow:       "answer has no message",
	unmerged:     "stream could not be merged",
}

// Flaws that every dialect can have.
const (
	cutByLength = "cut by length"
	noToolCall  = "tool call is missing"
)

// newAnswer returns an answer with an empty id, followed by the members that format spells.
func newAnswer(api API, model, format string, args ...any) *Answer {
	const head = `{"id":`
	body := fmt.Appendf([]byte(head+`"",`), format, args...)
	return &Answer{Receipt: new(Receipt), API: api, Body: body, Model: model, id: span{uint32(len(head)), uint32(len(head + `""`))}}
}

// readAnswer does what is common to the dialects, and has read do the rest.
func readAnswer(dialect string, body []byte, read func(a *Answer, root value) error) (*Answer, error) {
	d, err := open(body)
	defer d.close()
	if err != nil {
		return nil, fmt.Errorf("%s answer: %w", dialect, err)
	}
	root := d.root()
	if err := failure(root); err != nil {
		return nil, err
	}
	a := &Answer{Receipt: new(Receipt), Model: string(root.get("model").text())}
	if d.ambiguity() != nil {
		a.defect = ambiguous
	}
	if err := read(a, root); err != nil {
		return nil, fmt.Errorf("%s answer: %w", dialect, err)
	}
	// Stored bodies are compact, to be small and to fit on an event's one line,
	// and have an id for replays to replace.
	id := root.get("id")
	if !id.exists() {
		s := splicer{src: body}
		s.replace(root.inside(), `"id":"",`)
		return readAnswer(dialect, s.finish(), read)
	}
	if d.spaced {
		return readAnswer(dialect, compact(root.raw()), read)
	}
	start := root.span().start
	a.Body, a.id = bytes.Clone(root.raw()), span{id.span().start - start, id.span().end - start}
	return a, nil
}

// compact returns valid JSON without its spacing.
func compact(src []byte) []byte {
	out := make([]byte, 0, len(src))
	var quoted, escaped bool
	for _, c := range src {
		if quoted || c > ' ' {
			out = append(out, c)
		}
		quoted = quoted != (c == '"' && !escaped)
		escaped = c == '\\' && !escaped
	}
	return out
}

// failure returns the error that a body or a chunk reports, if any.
func failure(root value) error {
	report := root.get("error")
	if root.get("object").is("error") { // older vLLM
		report = root
	}
	if report.isEmpty() {
		return nil
	}
	return reported(report.raw())
}

// checked keeps each count within the one that includes it.
func (u Usage) checked() Usage {
	u.CachedInput = min(u.CachedInput, u.Input)
	u.CacheWrite = min(u.CacheWrite, u.Input-u.CachedInput)
	u.LongWrite = min(u.LongWrite, u.CacheWrite)
	// No call is free of tokens: zeros come from a server that does not count.
	u.Known = u.Input > 0 || u.Output > 0
	return u
}

// Text returns what the answer says, without its reasoning. Of several choices it is the first's.
func (a *Answer) Text() string {
	d, _ := open(a.Body)
	defer d.close()
	switch a.API {
	case ResponsesAPI:
		return string(responseText(d.root(), false))
	case MessagesAPI:
		return string(messageText(d.root()))
	}
	return string(appendTexts(nil, d.root().get("choices").first().get("message").get("content")))
}

// Handles returns what a later request may hold of the answer, other than its id, that only its
// author can read: see [Request.Seal] and [Request.Continues].
func (a *Answer) Handles() (handles []string) {
	if a.API != ResponsesAPI && (a.API != MessagesAPI || !a.Signed) {
		return nil
	}
	d, _ := open(a.Body)
	defer d.close()
	add := func(handle value) {
		if text := handle.text(); len(text) > 0 {
			handles = append(handles, string(text))
		}
	}
	for _, item := range d.root().get("output").elements() {
		add(item.get("id"))
	}
	for _, block := range d.root().get("content").elements() {
		add(sealOf(block))
	}
	return handles
}

// Faithful reports whether replaying the answer gives all that the provider
// sent. One with no message, or from a stream that could not be merged, does not.
func (a *Answer) Faithful() bool { return a.defect < hollow }

// Flaw returns why the answer must not be stored, or "" if it is whole and good.
func (a *Answer) Flaw(wantsJSON bool) string {
	if a.defect != sound {
		return defectReasons[a.defect]
	}
	d, err := open(a.Body)
	defer d.close()
	switch {
	case err != nil:
		return err.Error()
	case a.API == ResponsesAPI:
		return responseFlaw(d.root(), wantsJSON)
	case a.API == MessagesAPI:
		return messageFlaw(d.root(), wantsJSON)
	}
	return chatFlaw(d.root(), wantsJSON)
}

func textFlaw(text []byte, wantsJSON bool) string {
	switch text = bytes.TrimSpace(text); {
	case len(text) == 0:
		return "empty answer"
	case wantsJSON && !jsontext.Value(text).IsValid():
		return "answer is not JSON"
	}
	return ""
}

func functionFlaw(function value) string {
	if function.get("name").isEmpty() {
		return "tool call has no name"
	}
	if arguments := function.get("arguments"); !arguments.is("") && !jsontext.Value(arguments.text()).IsValid() || arguments.kind() != '"' {
		return "tool arguments are not JSON"
	}
	return ""
}

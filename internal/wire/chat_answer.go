package wire

import (
	"bytes"
	"errors"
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

func (c chat) ReadAnswer(body []byte) (*Answer, error) {
	d, err := open(body)
	defer d.close()
	if err != nil {
		return nil, fmt.Errorf("chat answer: %w", err)
	}
	root := d.root()
	if err := failure(root); err != nil {
		return nil, err
	}
	// A reply that was blocked or capped before its first word is billed, and no use asking again.
	first := root.get("choices").first()
	hasMessage := first.get("message").kind() == '{'
	if !hasMessage && first.get("finish_reason").isEmpty() && (root.get("choices").kind() != '[' || root.get("usage").isEmpty()) {
		return nil, errors.New("chat answer: no choice with a message")
	}
	// Stored bodies are compact, to be small and to fit on an event's one line,
	// and have an id for replays to replace.
	id := root.get("id")
	if !id.exists() {
		s := splicer{src: body}
		s.replace(root.inside(), `"id":"",`)
		return c.ReadAnswer(s.finish())
	}
	if d.spaced {
		return c.ReadAnswer(compact(root.raw()))
	}
	start := root.span().start
	a := &Answer{
		Body:  bytes.Clone(root.raw()),
		Model: string(root.get("model").text()),
		Usage: readUsage(root.get("usage"), root.get("timings")),
		id:    span{id.span().start - start, id.span().end - start},
	}
	if d.ambiguity() != nil {
		a.defect = ambiguous
	}
	if !hasMessage {
		a.defect = hollow
	}
	for _, choice := range root.get("choices").elements() {
		message := choice.get("message")
		a.ToolCalls = a.ToolCalls || callsTools(message)
		a.Signed = a.Signed || isSigned(message)
		if a.CallID == "" {
			a.CallID = string(message.get("tool_calls").first().get("id").text())
		}
	}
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
	return fmt.Errorf("the provider reported an error: %.200s", report.raw())
}

func callsTools(message value) bool {
	return !message.get("tool_calls").isEmpty() || !message.get("function_call").isEmpty()
}

// isSigned looks at every depth, since each provider has its own place:
// extra_content.google.thought_signature, reasoning_details[].signature,
// thinking_blocks[].signature, encrypted_content and so on.
func isSigned(v value) bool {
	for key, member := range v.members() {
		name := key.text()
		if !member.isEmpty() && (bytes.HasSuffix(name, []byte("signature")) || bytes.HasPrefix(name, []byte("encrypted"))) ||
			key.is("type") && (member.is("reasoning.encrypted") || member.is("redacted_thinking")) ||
			isSigned(member) {
			return true
		}
	}
	for _, element := range v.elements() {
		if isSigned(element) {
			return true
		}
	}
	return false
}

func readUsage(usage, timings value) Usage {
	details := usage.get("prompt_tokens_details")
	u := Usage{
		Input:  usage.get("prompt_tokens").count(),
		Output: usage.get("completion_tokens").count(),
		CachedInput: max(
			details.get("cached_tokens").count(),
			usage.get("prompt_cache_hit_tokens").count(), // DeepSeek
			timings.get("cache_n").count(),               // llama.cpp
		),
		CacheWrite: details.get("cache_write_tokens").count(),
	}
	if u.Input == 0 && timings.get("prompt_n").exists() {
		u.Input, u.Output = u.CachedInput+timings.get("prompt_n").count(), timings.get("predicted_n").count()
	}
	u.CachedInput = min(u.CachedInput, u.Input)
	u.CacheWrite = min(u.CacheWrite, u.Input-u.CachedInput)
	// No call is free of tokens: zeros come from a server that does not count.
	u.Known = u.Input > 0 || u.Output > 0
	return u
}

// Text returns the first choice's content.
func (a *Answer) Text() string {
	d, _ := open(a.Body)
	defer d.close()
	return string(appendTexts(nil, d.root().get("choices").first().get("message").get("content")))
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
	if err != nil {
		return err.Error()
	}
	if isFiltered(d.root().get("prompt_filter_results")) {
		return defectReasons[filtered]
	}
	for _, choice := range d.root().get("choices").elements() {
		if flaw := choiceFlaw(choice, wantsJSON); flaw != "" {
			return flaw
		}
	}
	return ""
}

func choiceFlaw(choice value, wantsJSON bool) string {
	message := choice.get("message")
	switch finish := choice.get("finish_reason").text(); string(finish) {
	case "stop":
	case "tool_calls", "function_call":
		if !callsTools(message) {
			return "tool call is missing"
		}
	case "length":
		return "cut by length"
	case "content_filter":
		return defectReasons[filtered]
	case "":
		return "no finish reason"
	default:
		return fmt.Sprintf("finish reason %+.32q", finish)
	}
	switch {
	case failure(choice) != nil:
		return "error in a choice"
	case isFiltered(choice.get("content_filter_results")):
		return defectReasons[filtered]
	case !message.get("refusal").isEmpty():
		return "refusal"
	case callsTools(message):
		return toolCallFlaw(message)
	}
	switch text := bytes.TrimSpace(appendTexts(nil, message.get("content"))); {
	case len(text) == 0:
		return "empty answer"
	case wantsJSON && !jsontext.Value(text).IsValid():
		return "answer is not JSON"
	}
	return ""
}

func toolCallFlaw(message value) string {
	var functions []value
	if legacy := message.get("function_call"); !legacy.isEmpty() {
		functions = append(functions, legacy)
	}
	for _, call := range message.get("tool_calls").elements() {
		if !call.get("type").is("custom") { // whose input is free text
			functions = append(functions, call.get("function"))
		}
	}
	for _, function := range functions {
		if function.get("name").isEmpty() {
			return "tool call has no name"
		}
		if arguments := function.get("arguments"); !arguments.is("") && !jsontext.Value(arguments.text()).IsValid() || arguments.kind() != '"' {
			return "tool arguments are not JSON"
		}
	}
	return ""
}

// isFiltered reports whether Azure's filter results condemn any category.
func isFiltered(results value) bool {
	for _, prompt := range results.elements() {
		if isFiltered(prompt.get("content_filter_results")) {
			return true
		}
	}
	for _, category := range results.members() {
		if category.get("filtered").isTrue() {
			return true
		}
	}
	return false
}

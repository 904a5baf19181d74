package wire

import (
	"bytes"
	"errors"
	"fmt"
)

func (chat) ReadAnswer(body []byte) (*Answer, error) {
	return readAnswer("chat", body, (*Answer).readChat)
}

func (a *Answer) readChat(root value) error {
	// A reply that was blocked or capped before its first word is billed, and no use asking again.
	first := root.get("choices").first()
	hasMessage := first.get("message").kind() == '{'
	if !hasMessage && first.get("finish_reason").isEmpty() && (root.get("choices").kind() != '[' || root.get("usage").isEmpty()) {
		return errors.New("no choice with a message")
	}
	a.Usage, a.ServiceTier = readUsage(root.get("usage"), root.get("timings")), string(root.get("service_tier").text())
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
	return nil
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
	return u.checked()
}

func chatFlaw(root value, wantsJSON bool) string {
	if isFiltered(root.get("prompt_filter_results")) {
		return defectReasons[filtered]
	}
	for _, choice := range root.get("choices").elements() {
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
			return noToolCall
		}
	case "length":
		return cutByLength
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
	return textFlaw(appendTexts(nil, message.get("content")), wantsJSON)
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
		if flaw := functionFlaw(function); flaw != "" {
			return flaw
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

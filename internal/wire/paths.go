package wire

import (
	"net/http"
	"strings"
)

// ForPath returns the dialect spoken at a URL path, or nil.
func ForPath(path string) Dialect {
	switch {
	case strings.HasSuffix(path, chatPath):
		return Chat
	case strings.HasSuffix(path, responsesPath):
		return Responses
	case path == messagesPath, strings.HasSuffix(path, "/v1"+messagesPath): // OpenAI's threads have messages too
		return Messages
	}
	return nil
}

// FromAnthropic reports whether a request, to any endpoint, comes from a client of Anthropic's API.
func FromAnthropic(path string, header http.Header) bool {
	if dialect := ForPath(path); dialect != nil {
		return dialect == Messages
	}
	// The SDKs' exchange of OAuth tokens has only the beta header.
	return header["Anthropic-Version"] != nil || header["Anthropic-Beta"] != nil || strings.HasPrefix(header.Get("X-Api-Key"), "sk-ant-") ||
		strings.HasPrefix(path, messagesPath+"/") || strings.Contains(path, "/v1"+messagesPath+"/")
}

// ErrorsFor returns a dialect whose errors a request's client understands.
func ErrorsFor(path string, header http.Header) Dialect {
	if FromAnthropic(path, header) {
		return Messages
	}
	return Chat
}

// CountsOrCompacts reports whether a path is one of those beside a dialect's own whose requests name a model.
func CountsOrCompacts(path string) bool {
	return strings.HasSuffix(path, messagesPath+"/count_tokens") || strings.HasSuffix(path, responsesPath+"/input_tokens") ||
		strings.HasSuffix(path, responsesPath+"/compact")
}

// KeptAt returns the id of the kept response that a path leads to or through, or "".
func KeptAt(path string) string {
	_, rest, _ := strings.Cut(path, responsesPath+"/")
	id, _, _ := strings.Cut(rest, "/")
	return id
}

const (
	chatPath      = "/chat/completions"
	responsesPath = "/responses"
	messagesPath  = "/messages"
)

package complexity

import (
	"slices"
	"strings"
)

const (
	unwrapEnds = 8 << 10 // bytes kept of each end of a message
	maxTags    = 32      // more than this is markup that the user pasted
)

// wrapper holds parts of the names of the elements in which agents and retrieval pass context along.
var wrapper = []string{
	"system", "reminder", "context", "environment", "document", "attach", "file", "memor", "rules",
	"passage", "source", "search_result", "retriev", "additional", "user_info", "ide_", "workspace",
}

// unwrap returns a message without the elements that were wrapped around what the user wrote.
func unwrap(text string) string {
	rest := ends(text, unwrapEnds)
	var kept strings.Builder
	for at, tags := 0, 0; tags < maxTags; tags++ {
		i := strings.IndexByte(rest[at:], '<')
		if i < 0 {
			break
		}
		at += i + 1
		name := tagName(rest[at:])
		if !isWrapper(name) {
			continue
		}
		_, after, closed := strings.Cut(rest[at:], "</"+name+">")
		if !closed {
			break
		}
		kept.WriteString(rest[:at-1])
		rest, at = after, 0
	}
	if kept.Len() > 0 {
		rest = kept.String() + rest
	}
	return strings.TrimSpace(rest)
}

// tagName returns the name with which text, the part of a tag after its "<", starts.
func tagName(text string) string {
	text = text[:min(len(text), 40)]
	return text[:max(0, strings.IndexAny(text, "> "))]
}

func isWrapper(name string) bool {
	if len(name) < 4 || name[0] == '/' {
		return false
	}
	name = strings.ToLower(name)
	return slices.ContainsFunc(wrapper, func(part string) bool { return strings.Contains(name, part) })
}

// ends cuts the middle out of a text that is longer than 2n bytes. People put their request
// before or after what they paste.
func ends(text string, n int) string {
	if len(text) <= 2*n {
		return text
	}
	return text[:n] + "\n" + text[len(text)-n:]
}

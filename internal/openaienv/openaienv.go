// Package openaienv reads the variables that the OpenAI SDKs read.
package openaienv

import (
	"cmp"
	"os"
	"strings"
)

const openAI = "https://api.openai.com/v1"

// BaseURL returns OPENAI_BASE_URL, or OpenAI's own.
func BaseURL() string { return cmp.Or(os.Getenv("OPENAI_BASE_URL"), openAI) }

// KeyFor returns OPENAI_API_KEY if the base URL is one of those two, and otherwise "".
func KeyFor(baseURL string) string {
	plain := func(u string) string { return strings.TrimRight(strings.TrimSpace(u), "/") }
	if u := plain(baseURL); u == openAI || u == plain(BaseURL()) {
		return os.Getenv("OPENAI_API_KEY")
	}
	return ""
}

// Package openaienv reads the variables that the OpenAI SDKs read.
package openaienv

import (
	"cmp"
	"os"
	"strings"
)

const openAI = "https://api.openai.com/v1"

// TokenPrefix starts the tokens that the daemon makes.
const TokenPrefix = "sooner-token-"

// BaseURL returns OPENAI_BASE_URL, or OpenAI's own.
func BaseURL() string { return cmp.Or(os.Getenv("OPENAI_BASE_URL"), openAI) }

// KeyFor returns OPENAI_API_KEY if the base URL is one of those two, and otherwise "".
func KeyFor(baseURL string) string {
	plain := func(u string) string { return strings.TrimRight(strings.TrimSpace(u), "/") }
	key := os.Getenv("OPENAI_API_KEY")
	// A shell that was set up as the daemon's client has the daemon's token there.
	isToken := strings.HasPrefix(key, TokenPrefix) || key == os.Getenv("SOONER_TOKEN")
	if u := plain(baseURL); !isToken && (u == openAI || u == plain(BaseURL())) {
		return key
	}
	return ""
}

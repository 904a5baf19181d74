// Package openaienv reads the variables that the OpenAI SDKs read, and their equals in Anthropic's.
package openaienv

import (
	"cmp"
	"net/url"
	"os"
	"strings"
)

const (
	openAI    = "https://api.openai.com/v1"
	anthropic = "https://api.anthropic.com"
)

// TokenPrefix starts the tokens that the daemon makes.
const TokenPrefix = "sooner-token-"

// BaseURL returns OPENAI_BASE_URL, or OpenAI's own.
func BaseURL() string { return cmp.Or(os.Getenv("OPENAI_BASE_URL"), openAI) }

// IsOpenAI reports whether a base URL is at OpenAI, in any of its regions.
func IsOpenAI(baseURL string) bool {
	u, err := url.Parse(plain(baseURL))
	return err == nil && strings.HasSuffix("."+strings.ToLower(u.Hostname()), ".api.openai.com")
}

// AnthropicBaseURL returns ANTHROPIC_BASE_URL, or Anthropic's own. Either lacks the /v1.
func AnthropicBaseURL() string { return cmp.Or(os.Getenv("ANTHROPIC_BASE_URL"), anthropic) }

// KeyFor returns OPENAI_API_KEY if the base URL is OPENAI_BASE_URL or OpenAI's own, and otherwise what
// AnthropicKeyFor does.
func KeyFor(baseURL string) string {
	if u := plain(baseURL); u == openAI || u == plain(BaseURL()) {
		return key("OPENAI_API_KEY")
	}
	return AnthropicKeyFor(baseURL)
}

// AnthropicKeyFor returns ANTHROPIC_API_KEY if the base URL, with or without /v1, is ANTHROPIC_BASE_URL or
// Anthropic's own, and otherwise "".
func AnthropicKeyFor(baseURL string) string {
	bare := func(u string) string { return strings.TrimSuffix(plain(u), "/v1") }
	if u := bare(baseURL); u == anthropic || u == bare(AnthropicBaseURL()) {
		return key("ANTHROPIC_API_KEY")
	}
	return ""
}

func plain(u string) string { return strings.TrimRight(strings.TrimSpace(u), "/") }

func key(variable string) string {
	// A shell that was set up as the daemon's client has the daemon's token there.
	if key := os.Getenv(variable); !strings.HasPrefix(key, TokenPrefix) && key != os.Getenv("SOONER_TOKEN") {
		return key
	}
	return ""
}

package main

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/sooner-llm/sooner/internal/openaienv"
)

func printBanner(s settings, tcp *net.TCPAddr, tokenFrom string) {
	home, _ := url.Parse(cmp.Or(append([]string{s.Upstream}, s.Upstreams["default"].Replicas...)...)) // the router has accepted it
	home.RawQuery = ""                                                                                // which may hold a key
	key, model := "callers' own keys", "MODEL"
	if s.APIKey != "" {
		key = "the daemon's key"
	}
	fmt.Printf("Sooner is serving on %s\n  upstream  %s, with %s\n  data      %s\n", s.Socket, home, key, s.DataDir)
	if store, err := url.Parse(s.StoreURL); err == nil && s.StoreURL != "" {
		fmt.Printf("  store     %s\n", &url.URL{Scheme: store.Scheme, Host: store.Host, Path: store.Path}) // the rest may hold a password
	}
	if s.Small != "" {
		model = "auto"
		fmt.Printf("  auto      %s for easy questions, %s for hard ones\n", s.Small, s.Large)
	}
	fmt.Printf(`
Point a client at it:
  sooner ask --model %[1]s 'Why is the sky blue?'
  curl --unix-socket %[2]s http://sooner/v1/chat/completions \
    -d '{"model": "%[1]s", "messages": [{"role": "user", "content": "Why is the sky blue?"}]}'
  Python: import httpx2, openai; client = openai.OpenAI(api_key="none", base_url="http://sooner/v1", http_client=httpx2.Client(transport=httpx2.HTTPTransport(uds=%[3]q)))
`, model, shellWord(s.Socket), s.Socket)
	if s.APIKey == "" {
		fmt.Println("  If the upstream needs a key, start the daemon with SOONER_API_KEY, or have each client send its own.")
	}
	if tcp == nil {
		fmt.Println("  For any OpenAI or Anthropic SDK by its base URL alone, add --listen 127.0.0.1:8080")
		return
	}
	address := tcp.String()
	if tcp.IP.IsUnspecified() {
		address = "127.0.0.1:" + strconv.Itoa(tcp.Port)
	}
	fmt.Printf("Or any OpenAI SDK, over TCP:\n  export OPENAI_BASE_URL=http://%s/v1\n", address)
	switch {
	case s.APIKey != "" || s.SmallUpstream != "" && s.LargeUpstream != "":
		fmt.Printf("  export OPENAI_API_KEY=%s\n", tokenFrom)
	case s.SmallAPIKey+s.LargeAPIKey != "":
		fmt.Printf("  export OPENAI_API_KEY=%s  # or keep your own key, and send this as the header Sooner-Token\n", tokenFrom)
	default:
		fmt.Printf("  Keep your own API key. /metrics and /sooner/ need the token, %s\n", tokenFrom)
	}
	fmt.Printf("Or any Anthropic SDK:\n  export ANTHROPIC_BASE_URL=http://%s\n", address)
	if s.hasKeyForAnthropicClients() {
		fmt.Printf("  export ANTHROPIC_API_KEY=%s\n", tokenFrom)
	} else {
		fmt.Println("  Keep your own API key.")
	}
}

// Those clients go to the upstream named "anthropic", or else to the default one unless it is OpenAI.
func (s settings) hasKeyForAnthropicClients() bool {
	if u, named := s.Upstreams["anthropic"]; named {
		return u.APIKey+u.APIKeyEnv != ""
	}
	return s.APIKey != "" && !openaienv.IsOpenAI(s.Upstream)
}

func shellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n'\"\\$`!*?&;|<>()[]{}#~") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

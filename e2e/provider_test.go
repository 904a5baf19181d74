//go:build unix

package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sooner-llm/sooner/internal/sim"
)

const (
	smallModel, largeModel = "gpt-6-luna", "gpt-6.2-sol"

	question = "How do I turn on dark mode?"
	reworded = "How can I turn on dark mode, please?"
	nearMiss = "How do I turn off dark mode?"
	easy     = "Hello!"
	hard     = "Design a rate limiter for 50 servers that survives a network partition, and explain the trade-offs."

	// A provider answers these with toolCalls, with half an answer, and with one that waits for its gate.
	needsTools = "What is the weather in Oslo and in Taipei?"
	getsCut    = "Describe the history of the bicycle."
	getsHeld   = "Describe the history of the kite."

	reasoning = "Two cities need two calls."
	degrees   = " degrees" // in a tool's result, which ends the loop
)

var (
	routed    = []string{"--small", smallModel, "--large", largeModel}
	onTCP     = []string{"--listen", "127.0.0.1:0"}
	toolCalls = []sim.ToolCall{
		{ID: "call_1", Name: "weather", Arguments: `{"city": "Oslo"}`},
		{ID: "call_2", Name: "weather", Arguments: `{"city": "台北"}`},
	}
)

// A provider is a simulated upstream that remembers its calls. No two of its texts are the same.
type provider struct {
	url  string
	gate chan struct{}

	mu    sync.Mutex
	calls []sim.Call
}

func newProvider(t *testing.T) *provider {
	p := &provider{gate: make(chan struct{})}
	server := httptest.NewServer(&sim.Provider{Reply: p.reply})
	t.Cleanup(server.Close)
	p.url = server.URL + "/v1"
	return p
}

func (p *provider) reply(call sim.Call) sim.Reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, call)
	if strings.Contains(string(call.Body), degrees) {
		return sim.Reply{}
	}
	switch call.Question {
	case needsTools:
		return sim.Reply{Reasoning: reasoning, ToolCalls: toolCalls}
	case getsCut:
		return sim.Reply{Cut: true}
	case getsHeld:
		return sim.Reply{Gate: p.gate}
	}
	return sim.Reply{}
}

func (p *provider) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.calls)
}

func (p *provider) last(t *testing.T) sim.Call {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.calls) == 0 {
		t.Fatal("the provider was not called")
	}
	return p.calls[len(p.calls)-1]
}

// lastKey returns the key that the latest call carried.
func (p *provider) lastKey(t *testing.T) string {
	t.Helper()
	header := p.last(t).Header
	return cmp.Or(header.Get("X-Api-Key"), strings.TrimPrefix(header.Get("Authorization"), "Bearer "))
}

// saw reports whether any call held a text, in a header or in its body.
func (p *provider) saw(text string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.calls, func(call sim.Call) bool {
		return strings.Contains(fmt.Sprint(call.Header, string(call.Body)), text)
	})
}

func bearer(key string) http.Header { return http.Header{"Authorization": {"Bearer " + key}} }

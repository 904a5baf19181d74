package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Model says what a model costs and what it can take. What is left at zero is unknown.
type Model struct {
	Price   *Price `toml:"price"`
	Context int    `toml:"context"` // tokens, prompt and answer together
	Images  *bool  `toml:"images"`
	Tools   *bool  `toml:"tools"`
	// TokenField is its name for the output cap: "max_tokens" or "max_completion_tokens".
	TokenField string `toml:"token_field"`
	// Refuses lists the request parameters that it answers with an error.
	Refuses []string `toml:"refuses"`
	// MarkFrom is the length in tokens of the shortest prefix that it caches at a marker. Unless that
	// is known, it gets no markers in OpenAI's APIs, where a model may refuse them.
	MarkFrom int `toml:"mark_from"`

	maker string // of the models that leave out each other's signed reasoning, rather than refuse it
	// In Chat Completions it takes no tools, or takes them only at reasoning effort "none".
	noChatTools, toolsWithoutReasoning bool
}

// Models holds the user's facts about models, by name.
type Models map[string]Model

// Get returns the user's facts about a model laid over the built-in ones.
func (ms Models) Get(name string) Model {
	undated := name
	for _, layout := range [...]string{time.DateOnly, "20060102"} { // OpenAI's and Anthropic's
		if cut := len(name) - len(layout) - 1; cut > 0 && strings.HasPrefix(name[cut:], "-20") {
			if _, err := time.Parse(layout, name[cut+1:]); err == nil {
				undated = name[:cut]
			}
		}
	}
	own, ok := ms[name]
	if !ok {
		own = ms[undated]
	}
	m := family(undated)
	m.Price = cmp.Or(own.Price, prices[undated])
	m.Context = cmp.Or(own.Context, m.Context)
	m.Images = cmp.Or(own.Images, m.Images)
	m.Tools = cmp.Or(own.Tools, m.Tools)
	m.TokenField = cmp.Or(own.TokenField, m.TokenField)
	m.MarkFrom = cmp.Or(own.MarkFrom, m.MarkFrom)
	m.noChatTools = m.noChatTools && own.Tools == nil
	if own.Refuses != nil {
		m.Refuses = own.Refuses
	}
	return m
}

var (
	yes, no = new(true), new(false)

	whileReasoning = []string{"temperature", "top_p", "logprobs", "top_logprobs", "presence_penalty", "frequency_penalty", "n"}
	oSeries        = append([]string{"stop"}, whileReasoning...)
	sampling       = []string{"temperature", "top_p", "top_k"}
	notReasoning   = []string{"reasoning_effort", "reasoning", "verbosity"}
)

// family knows the current models. A context size here is the least that the family offers.
func family(name string) Model {
	is := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
	}
	reasoner := Model{Context: 272_000, Images: yes, Tools: yes, TokenField: "max_completion_tokens", Refuses: whileReasoning, maker: "openai"}
	if is("gpt-6", "gpt-5.6") {
		reasoner.MarkFrom = 1024
	}
	switch {
	case is("gpt-6-luna", "gpt-6-sol"):
		reasoner.toolsWithoutReasoning = true
	case is("gpt-6"):
		reasoner.noChatTools = true
	case is("gpt-5"):
	case is("o1", "o3", "o4"):
		reasoner.Context, reasoner.Images, reasoner.Refuses = 200_000, nil, oSeries
	case is("gpt-4o", "gpt-4.1"):
		return Model{Context: 128_000, Images: yes, Tools: yes, Refuses: notReasoning}
	case is("claude-"):
		claude := Model{Context: 200_000, Images: yes, Tools: yes, MarkFrom: 1024, maker: "anthropic"}
		if is("claude-opus-5") {
			claude.MarkFrom = 512
		} else if is("claude-haiku-4") {
			claude.MarkFrom = 4096
		}
		if !is("claude-3", "claude-haiku-4", "claude-sonnet-4", "claude-opus-4") || is("claude-opus-4-7", "claude-opus-4-8") {
			claude.Refuses = sampling
		}
		return claude
	case is("deepseek-flash"):
		return Model{Context: 1_000_000, Images: yes, Tools: yes, TokenField: "max_tokens"}
	case is("deepseek-v4-pro"):
		return Model{Context: 1_000_000, Images: no, Tools: yes, TokenField: "max_tokens"}
	default:
		return Model{}
	}
	return reasoner
}

// Follows reports whether the model can take over a conversation that holds another's signed reasoning.
// Anthropic and OpenAI leave out what their other models signed. Any other provider may refuse it.
func (m Model) Follows(signer Model) bool { return m.maker != "" && m.maker == signer.maker }

// TakesBreakpoints reports whether the model is known to take OpenAI's cache markers.
func (m Model) TakesBreakpoints() bool { return m.MarkFrom > 0 && m.maker != "anthropic" }

// Demand is what a request asks of a model.
type Demand struct {
	Tokens        int // estimated prompt, plus the output cap
	Images, Tools bool
	Responses     bool // it is made in the Responses API, where every model that has tools takes them freely
	// Param returns a parameter's JSON text, or "" if the request has none.
	Param func(name string) string
}

// Modest fills in what is unknown as one would for a small local model, so that a doubt sends the
// request to the large one.
func (m Model) Modest() Model {
	m.Context, m.Images = cmp.Or(m.Context, 32_000), cmp.Or(m.Images, no)
	return m
}

// Lacks says why the model cannot take the request, or "" if it can.
func (m Model) Lacks(d Demand) string {
	switch {
	case m.Context > 0 && d.Tokens > m.Context:
		return "prompt too long"
	case d.Images && m.Images != nil && !*m.Images:
		return "media it cannot read"
	case d.Tools && (m.Tools != nil && !*m.Tools || m.noChatTools && !d.Responses):
		return "tools it cannot call"
	}
	for _, name := range m.refused(d) {
		if value := d.Param(name); !hints[name] && !slices.Contains([]string{"", "null", "false", "[]"}, value) && name+value != "n1" {
			return "parameter " + name
		}
	}
	return ""
}

// hints are parameters that an answer can do without. Dropping any other would change its shape.
var hints = map[string]bool{
	"temperature": true, "top_p": true, "top_k": true, "presence_penalty": true, "frequency_penalty": true,
	"seed": true, "reasoning_effort": true, "reasoning": true, "verbosity": true,
}

// Translate returns the parameters to drop from a routed request so that the model accepts it, and
// the reasoning effort to set, if any. It drops nothing that [Model.Lacks] objects to.
func (m Model) Translate(d Demand) (drop []string, effort string) {
	if m.toolsWithoutReasoning && d.Tools && !d.Responses {
		effort = "none"
	}
	for _, name := range m.refused(d) {
		if d.Param(name) != "" && (Model{Refuses: []string{name}}).Lacks(d) == "" {
			drop = append(drop, name)
		}
	}
	return drop, effort
}

func (m Model) refused(d Demand) []string {
	if m.toolsWithoutReasoning && !d.Responses && (d.Tools || d.Param("reasoning_effort") == `"none"`) {
		return []string{"n"}
	}
	return m.Refuses
}

// EstimateTokens guesses a text's length in tokens: four bytes each in ASCII, and about one a
// character in other scripts. A long text is sampled.
func EstimateTokens(text []byte) int {
	step := len(text)/1024 | 1
	ascii, sampled := 0, 0
	for i := 0; i < len(text); i += step {
		sampled++
		if text[i] < 0x80 {
			ascii++
		}
	}
	if sampled == 0 {
		return 0
	}
	return 1 + len(text)*(3*ascii+4*(sampled-ascii))/(12*sampled)
}

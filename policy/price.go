package policy

import (
	"cmp"
	"time"
)

// Price is a model's price in US dollars per million tokens.
type Price struct {
	Input       float64 `toml:"input"`
	CachedInput float64 `toml:"cached_input"` // read from the provider's prefix cache; Input if zero
	CacheWrite  float64 `toml:"cache_write"`  // written to it; Input if zero
	LongWrite   float64 `toml:"long_write"`   // written to stay longer (an hour at Anthropic, twelve at OpenAI); CacheWrite if zero
	Output      float64 `toml:"output"`

	terms func(Bill) (input, output float64) // the provider's multipliers, in the built-in table
}

// A Bill is what a call is charged for.
type Bill struct {
	Input, CachedInput, CacheWrite, Output int // tokens; Input includes the next two
	LongWrite                              int // the part of CacheWrite that stays longer
	ServiceTier                            string
	At                                     time.Time
}

// Cost returns the bill's price in US dollars.
func (p *Price) Cost(b Bill) float64 {
	input := float64(max(b.Input-b.CachedInput-b.CacheWrite, 0))*p.Input + float64(b.CachedInput)*cmp.Or(p.CachedInput, p.Input) +
		float64(b.CacheWrite-b.LongWrite)*cmp.Or(p.CacheWrite, p.Input) + float64(b.LongWrite)*cmp.Or(p.LongWrite, p.CacheWrite, p.Input)
	output := float64(b.Output) * p.Output
	if p.terms != nil {
		in, out := p.terms(b)
		input, output = input*in, output*out
	}
	return (input + output) / 1e6
}

// prices date from December 2026.
var prices = map[string]*Price{
	"gpt-5-nano":       {Input: 0.05, CachedInput: 0.005, Output: 0.40, terms: openAITerms},
	"gpt-5-mini":       {Input: 0.25, CachedInput: 0.025, Output: 2, terms: openAITerms},
	"gpt-6-luna":       {Input: 0.10, CachedInput: 0.01, CacheWrite: 0.125, LongWrite: 0.25, Output: 0.50, terms: openAITerms},
	"gpt-6-sol":        {Input: 2, CachedInput: 0.20, CacheWrite: 2.50, LongWrite: 5, Output: 10, terms: openAITerms},
	"gpt-6.1-sol":      {Input: 2, CachedInput: 0.10, CacheWrite: 2.50, LongWrite: 5, Output: 10, terms: openAITerms},
	"gpt-6.2-sol":      {Input: 2, CachedInput: 0.10, CacheWrite: 2.50, LongWrite: 5, Output: 10, terms: gpt62Terms},
	"gpt-6-astra":      {Input: 10, CachedInput: 1, CacheWrite: 12.50, LongWrite: 25, Output: 50, terms: openAITerms},
	"claude-haiku-5-5": {Input: 0.10, CachedInput: 0.01, CacheWrite: 0.125, LongWrite: 0.20, Output: 0.50, terms: haikuTerms},
	"claude-opus-5-5":  {Input: 4, CachedInput: 0.20, CacheWrite: 5, LongWrite: 8, Output: 20, terms: opusTerms},
	"claude-opus-5":    {Input: 5, CachedInput: 0.50, CacheWrite: 6.25, LongWrite: 10, Output: 25, terms: opusTerms},
	"claude-fable-5-1": {Input: 10, CachedInput: 0.25, CacheWrite: 12.50, LongWrite: 20, Output: 50},
	"deepseek-flash":   {Input: 0.30, CachedInput: 0.006, Output: 1.20, terms: deepSeekTerms},
	"deepseek-v4-pro":  {Input: 1.32, CachedInput: 0.044, Output: 3.96, terms: deepSeekTerms},

	"text-embedding-3-small": {Input: 0.02},
	"text-embedding-3-large": {Input: 0.13},
}

func openAITerms(b Bill) (input, output float64) {
	rate := 1.0
	switch b.ServiceTier {
	case "flex":
		rate = 0.5
	case "fast", "priority":
		rate = 2
	case "ultrafast":
		rate = 6
	}
	if b.Input > 272_000 {
		return 2 * rate, 1.5 * rate
	}
	return rate, rate
}

// gpt62Terms has the ultrafast tier at half price until March 2027, Pacific time.
func gpt62Terms(b Bill) (input, output float64) {
	input, output = openAITerms(b)
	if b.ServiceTier == "ultrafast" && b.At.Before(time.Date(2027, time.March, 1, 8, 0, 0, 0, time.UTC)) {
		return input / 2, output / 2
	}
	return input, output
}

// opusTerms knows no priority tier: Anthropic sells that as capacity, not by the token.
func opusTerms(b Bill) (input, output float64) {
	if b.ServiceTier == "fast" {
		return 2, 2
	}
	return 1, 1
}

func haikuTerms(b Bill) (input, output float64) {
	if b.Input > 100_000 {
		return 5, 5
	}
	return 1, 1
}

// deepSeekTerms halves the price outside Beijing's office hours. Public holidays are half price
// too, and are not known here.
func deepSeekTerms(b Bill) (input, output float64) {
	beijing := b.At.UTC().Add(8 * time.Hour)
	day, hour := beijing.Weekday(), beijing.Hour()
	if day != time.Saturday && day != time.Sunday && (9 <= hour && hour < 12 || 14 <= hour && hour < 18) {
		return 1, 1
	}
	return 0.5, 0.5
}

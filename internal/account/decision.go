// Package account keeps the books: one Decision for each request, and the views of them.
package account

import (
	"encoding/json"
	"fmt"
	"time"
)

// Outcome says how a request was answered.
type Outcome string

// The outcomes.
const (
	Exact    Outcome = "exact"    // from the exact cache
	Semantic Outcome = "semantic" // from the answer to a question worded differently
	Joined   Outcome = "joined"   // from an identical call in progress
	Small    Outcome = "small"    // a route called its small model
	Large    Outcome = "large"    // a route called its large model
	Direct   Outcome = "direct"   // a named model was called
	Computed Outcome = "computed" // a look-up ahead of retrieval missed, so the app made the answer
	Refused  Outcome = "refused"  // Sooner turned the request down before any call
	Audit    Outcome = "audit"    // Sooner's own call to check a hit
)

// Outcomes lists those that a caller's request can have.
var Outcomes = []Outcome{Exact, Semantic, Joined, Small, Large, Direct, Computed, Refused}

// Hit reports whether the outcome needed no call of its own.
func (o Outcome) Hit() bool { return o == Exact || o == Semantic || o == Joined }

// A Decision is the record of one request. In JSON, durations are nanoseconds and money is US
// dollars, or null when unknown.
type Decision struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Outcome Outcome   `json:"outcome"`
	// Reason says why, in a few words. It may quote words of the question after a colon.
	Reason string `json:"reason"`

	Route    string `json:"route,omitempty"`
	Model    string `json:"model,omitempty"` // on a hit, the one that would have been called
	Upstream string `json:"upstream,omitempty"`
	Label    string `json:"label,omitempty"` // the caller's own tier, such as "free" or "pro"
	Status   int    `json:"status"`
	Error    string `json:"error,omitempty"` // why the caller got no whole answer
	// FailedFirst is where the call went first, if that failed and another place answered.
	FailedFirst Place `json:"failed_first,omitzero"`

	Complexity *float64 `json:"complexity,omitempty"` // from 0 to 1, when the classifier ran
	Similarity float64  `json:"similarity,omitempty"` // of the nearest stored question
	Nearest    string   `json:"nearest,omitempty"`    // that question

	// Question is the last user text, cut to 2 KB. It is set only when prompts may be logged.
	Question string `json:"question,omitempty"`
	// PromptTokens is the length of the context, as billed or else as estimated.
	PromptTokens int `json:"prompt_tokens,omitempty"`
	// Inputs is the size of a batch of embeddings, and InputHits how many of them were not sent.
	// Such a request counts in tokens and money, and stays out of hit rates and percentiles.
	Inputs    int `json:"inputs,omitempty"`
	InputHits int `json:"input_hits,omitempty"`
	// Traceparent is the caller's W3C trace context.
	Traceparent string `json:"traceparent,omitempty"`

	Streamed   bool `json:"streamed,omitempty"`
	Passed     bool `json:"passed,omitempty"`    // forwarded unread: no cache, route or token count applies
	Stored     bool `json:"stored,omitempty"`    // its answer went into the cache
	Stale      bool `json:"stale,omitempty"`     // an expired answer stood in for a failed call
	Fallback   bool `json:"fallback,omitempty"`  // the route's other model stood in
	Abandoned  bool `json:"abandoned,omitempty"` // the caller left before the end
	OverBudget bool `json:"over_budget,omitempty"`
	Calls      int  `json:"calls,omitempty"` // upstream calls, retries and hedges included
	// OtherUser marks a miss on a request that a different end user had already made.
	OtherUser bool `json:"other_user,omitempty"`
	// ChangingStart marks a long prompt whose opening differs each time, so that the provider
	// cannot cache it.
	ChangingStart bool `json:"changing_start,omitempty"`

	Stages     Stages        `json:"stages"`
	FirstToken time.Duration `json:"first_token"` // to the first generated delta; Total for a plain reply
	Total      time.Duration `json:"total"`
	// TokensPerSecond is the output over the time of generating it or, in a plain reply, of waiting for it.
	TokensPerSecond float64 `json:"tokens_per_second,omitempty"`
	// Steps are the app's own. They lie outside Stages and Total.
	Steps []Step `json:"steps,omitempty"`
	// UserFirstToken is the wait that a front end saw, if it has reported one.
	UserFirstToken time.Duration `json:"user_first_token,omitempty"`

	Tokens Tokens `json:"tokens"` // billed
	Cost   Money  `json:"cost"`
	// Estimated marks tokens and money that rest on a guess: a call that reported no usage, or one
	// that was cancelled.
	Estimated bool `json:"estimated,omitempty"`

	Savings
	// RoutingSaved is what the same tokens would have cost more on the route's large model. It is
	// always an estimate, since that model would have answered at a different length.
	RoutingSaved Money `json:"routing_saved"`
	// PrefixSaved is the provider's discount for a warm prefix, less its premium for writing one. It is no part of Savings.
	PrefixSaved Money `json:"prefix_saved"`

	Shadow *Shadow `json:"shadow,omitempty"`
	// Right is the latest feedback on a logged decision.
	Right *bool `json:"right,omitempty"`
}

// A Place is a model at an upstream.
type Place struct {
	Upstream string `json:"upstream"`
	Model    string `json:"model"`
}

// Filters pick decisions as the figures count them.
var Filters = map[string]func(*Decision) bool{
	"hits":     func(d *Decision) bool { return d.counts() && d.side() == hitSide },
	"misses":   func(d *Decision) bool { return d.counts() && d.side() == missSide && d.Outcome != Refused },
	"failures": (*Decision).failed,
}

// counts reports whether it is one of the requests that rates and percentiles are taken over.
func (d *Decision) counts() bool { return !d.Passed && d.Inputs == 0 && d.Outcome != Audit }

func (d *Decision) hit() bool { return d.Outcome.Hit() && d.Error == "" }

// failed leaves out what is the caller's own doing.
func (d *Decision) failed() bool { return d.Error != "" && !d.Abandoned && d.Outcome != Refused }

// waited reports whether FirstToken is a wait that a caller had. That includes a stream which began
// and was then cut, and a caller who gave up first, or a hung upstream would look like a quick one.
func (d *Decision) waited() bool { return d.Error == "" || d.Abandoned || d.FirstToken < d.Total }

func (d *Decision) speed() float64 {
	tokens, took := d.Tokens.Output, d.Stages[Wait]
	if d.Stages[Generate] > 0 {
		tokens, took = tokens-1, d.Stages[Generate] // the first token ended the wait
	}
	if d.Error != "" {
		return 0
	}
	return Speed(tokens, took)
}

// Speed returns tokens per second, or zero for an answer that came all at once.
func Speed(tokens int, took time.Duration) float64 {
	if tokens <= 0 || took < time.Millisecond {
		return 0
	}
	return float64(tokens) / took.Seconds()
}

// A Step is a piece of the app's own work on a request, such as retrieval or a tool call.
type Step struct {
	Name string `json:"name"`
	// Start counts from the decision's Time, so it is negative for work done before the request.
	Start time.Duration `json:"start"`
	Took  time.Duration `json:"took"`
}

// Savings is what the caches saved. On a miss the look-up's time counts against it, as does the
// cost of retries, hedges and audits.
type Savings struct {
	TokensSaved     Tokens        `json:"tokens_saved"`
	CostSaved       Money         `json:"cost_saved"`
	LatencySaved    time.Duration `json:"latency_saved"`
	FirstTokenSaved time.Duration `json:"first_token_saved"`
}

// Shadow is the hit that shadow mode held back.
type Shadow struct {
	Outcome Outcome `json:"outcome"`
	Savings
}

// Tokens counts a call's tokens. Input includes CachedInput and CacheWrite, and CacheWrite includes
// LongWrite, which the provider keeps for longer at a higher price.
type Tokens struct {
	Input       int `json:"input"`
	CachedInput int `json:"cached_input,omitempty"`
	CacheWrite  int `json:"cache_write,omitempty"`
	LongWrite   int `json:"long_write,omitempty,omitzero"`
	Output      int `json:"output"`
}

// Add adds other to t.
func (t *Tokens) Add(other Tokens) {
	t.Input += other.Input
	t.CachedInput += other.CachedInput
	t.CacheWrite += other.CacheWrite
	t.LongWrite += other.LongWrite
	t.Output += other.Output
}

// Money is an amount in US dollars, unless a price behind it is unknown. The zero value is $0.
type Money struct {
	USD     float64
	Unknown bool
}

// Plus returns the sum, which is unknown if either part is.
func (m Money) Plus(other Money) Money {
	if m.Unknown || other.Unknown {
		return Money{Unknown: true}
	}
	return Money{USD: m.USD + other.USD}
}

// Minus returns the difference, which is unknown if either part is.
func (m Money) Minus(other Money) Money { return m.Plus(Money{-other.USD, other.Unknown}) }

func (m Money) String() string {
	switch {
	case m.Unknown:
		return "unknown"
	case m.USD < 0:
		return "-" + Money{USD: -m.USD}.String()
	case m.USD == 0 || m.USD >= 1:
		return fmt.Sprintf("$%.2f", m.USD)
	}
	return fmt.Sprintf("$%.6f", m.USD)
}

// MarshalJSON writes the dollars, or null.
func (m Money) MarshalJSON() ([]byte, error) {
	if m.Unknown {
		return []byte("null"), nil
	}
	return json.Marshal(m.USD)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (m *Money) UnmarshalJSON(data []byte) error {
	*m = Money{Unknown: string(data) == "null"}
	return json.Unmarshal(data, &m.USD)
}

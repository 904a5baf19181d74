package router

import (
	"cmp"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/policy"
)

// bytesPerToken turns generated text into tokens when the provider gave no count.
const bytesPerToken = 4

// cost prices tokens at a model, or else at the one that the answer names, since a deployment's name
// may say nothing.
func (x *exchange) cost(model string, answer *wire.Answer, t account.Tokens) account.Money {
	return x.costAt(x.req.ServiceTier, model, answer, t)
}

func (x *exchange) costAt(serviceTier, model string, answer *wire.Answer, t account.Tokens) account.Money {
	price := x.set.Models.Get(model).Price
	if price == nil && answer != nil {
		price = x.set.Models.Get(answer.Model).Price
	}
	if price == nil {
		return account.Money{Unknown: true}
	}
	return account.Money{USD: price.Cost(policy.Bill{
		Input: t.Input, CachedInput: t.CachedInput, CacheWrite: t.CacheWrite, LongWrite: t.LongWrite, Output: t.Output,
		ServiceTier: serviceTier, At: x.d.Time,
	})}
}

// savingsOn is what it saved to answer from an entry after a time. It is priced at the model that
// would have been called, and timed against the entry's call.
func (x *exchange) savingsOn(e *entry, took time.Duration) account.Savings {
	s := account.Savings{TokensSaved: e.tokens, CostSaved: e.cost, LatencySaved: e.total - took}
	// A repeat would have read from the provider's cache what the first call wrote to it.
	repeat := account.Tokens{Input: e.tokens.Input, CachedInput: e.tokens.CachedInput + e.tokens.CacheWrite, Output: e.tokens.Output}
	switch {
	case x.req == nil: // the app would have computed it
	case x.places != nil && x.places[0].model != e.model:
		s.CostSaved = x.cost(x.places[0].model, nil, repeat)
	default:
		s.CostSaved = x.cost(e.model, e.answer, repeat)
	}
	switch {
	case !x.streams():
		s.FirstTokenSaved = s.LatencySaved
	case e.firstToken > 0: // a plain call does not show when its first token came
		if x.d.FirstToken > 0 && x.held == nil {
			took = x.d.FirstToken
		}
		s.FirstTokenSaved = e.firstToken - took
	}
	return s
}

// charge bills the call that answered.
func (x *exchange) charge(at *place, answer *wire.Answer, generated int) call {
	u, d := answer.Usage, &x.d
	c := call{model: at.model, tier: at.tier, estimated: !u.Known}
	c.tokens = account.Tokens{Input: u.Input, CachedInput: u.CachedInput, CacheWrite: u.CacheWrite, LongWrite: u.LongWrite, Output: u.Output}
	if c.estimated {
		c.tokens = account.Tokens{Input: x.promptTokens(), Output: max(generated/bytesPerToken, policy.EstimateTokens([]byte(answer.Text())))}
	}
	c.estimated = c.estimated || answer.Mixed
	tier := cmp.Or(answer.ServiceTier, x.req.ServiceTier) // the provider may have used another than was asked for
	c.cost = x.costAt(tier, at.model, answer, c.tokens)
	d.Tokens.Add(c.tokens)
	d.Cost, d.Estimated = d.Cost.Plus(c.cost), d.Estimated || c.estimated

	if u.CachedInput+u.CacheWrite > 0 {
		d.PrefixSaved = x.costAt(tier, at.model, answer, account.Tokens{Input: u.Input, Output: u.Output}).Minus(c.cost)
	}
	if large := x.route.firstOf(policy.Large); d.Outcome == account.Small && large != nil && !d.Fallback {
		d.RoutingSaved = x.costAt(tier, large.model, nil, c.tokens).Minus(c.cost)
	}
	if d.Outcome == account.Audit {
		d.CostSaved = d.CostSaved.Minus(c.cost)
	}
	return c
}

// chargeLost bills a call that gave no answer, and no count. Unless its caller hung up or its stream
// broke, Sooner chose to give up on it, so it counts against the savings.
func (x *exchange) chargeLost(at *place, generated int) {
	d := &x.d
	tokens := account.Tokens{Input: x.promptTokens(), Output: generated / bytesPerToken}
	cost := x.cost(at.model, nil, tokens)
	d.Tokens.Add(tokens)
	d.Cost, d.Estimated = d.Cost.Plus(cost), true
	if x.flight.ctx.Err() == nil && d.FirstToken == 0 {
		d.CostSaved = d.CostSaved.Minus(cost)
	}
}

// chargeLookup counts the time that a miss spent looking against the savings.
func (x *exchange) chargeLookup() {
	if d := &x.d; d.Outcome != account.Audit {
		d.LatencySaved, d.FirstTokenSaved = -d.Stages.Lookup(), -d.Stages.Lookup()
	}
	if x.held != nil {
		x.d.Shadow.Savings = x.savingsOn(x.held.entry, x.d.Stages.Lookup())
	}
}

// promptTokens estimates the prompt's length.
func (x *exchange) promptTokens() int { return x.tokensThrough(len(x.send.Turns)) }

// tokensThrough estimates the length of the tools and the first turns.
func (x *exchange) tokensThrough(turns int) int {
	const perTurn = 4
	tokens := policy.EstimateTokens(x.send.Tools)
	for _, turn := range x.send.Turns[:turns] {
		text := turn.Text
		if turn.ToolCall {
			text = turn.Canonical
		}
		tokens += perTurn + policy.EstimateTokens(text)
	}
	return tokens
}

package router

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/prefix"
)

// charge bills a call, and returns each input's share of it. A provider counts only a batch's
// tokens, so they are shared out by length. So is its time, or a batch of cheap vectors would
// outweigh the answers that the cache also holds.
func (b *batch) charge(positions []int, answer *wire.Embeddings, took time.Duration) []call {
	lengths, length, counted := make([]int, len(positions)), 0, true
	for n, i := range positions {
		in := b.masked.Inputs[i]
		lengths[n], counted = max(in.Tokens, policy.EstimateTokens(in.Text), 1), counted && in.Tokens > 0
		length += lengths[n]
	}
	billed := cmp.Or(answer.Usage.Input, length)
	exact := answer.Usage.Known && (len(positions) == 1 || counted && billed == length)

	calls, before := make([]call, len(positions)), 0
	whole := b.costOf(answer.Model, billed)
	for n := range calls {
		after, share := before+lengths[n], float64(lengths[n])/float64(length)
		calls[n] = call{
			model: cmp.Or(answer.Model, b.asked.Model), estimated: !exact,
			tokens: account.Tokens{Input: billed*after/length - billed*before/length}, // which add up
			cost:   account.Money{USD: whole.USD * share, Unknown: whole.Unknown},
			total:  time.Duration(float64(took) * share), firstToken: took,
		}
		before = after
	}
	d := &b.d
	d.Tokens.Input += billed
	d.Cost, d.Estimated = d.Cost.Plus(whole), d.Estimated || !answer.Usage.Known
	return calls
}

func tokensOf(calls []call) (tokens int) {
	for _, c := range calls {
		tokens += c.tokens.Input
	}
	return tokens
}

// costOf prices tokens at the model asked for, or else at the one that answered.
func (b *batch) costOf(answered string, tokens int) account.Money {
	return b.cost(b.asked.Model, &wire.Answer{Model: answered}, account.Tokens{Input: tokens})
}

// keep fills in the inputs that were sent for, and stores them.
func (b *batch) keep(positions []int, answer *wire.Embeddings, calls []call) {
	if !b.router.cache.current() {
		b.withhold(outOfReach)
	}
	secret := false
	for n, i := range positions {
		in := &b.inputs[i]
		in.entry = &entry{key: in.key, scope: b.scope, stamp: b.stamp, asked: b.d.Time, answer: answer.Vectors[n], call: calls[n]}
		in.vector, _ = b.asked.Encode(in.entry.answer)
		switch {
		case !b.mayStore || in.cached || in.first != i:
		case policy.HoldsSecret(b.masked.Inputs[i].Text): // much of a text can be read back from its vector
			secret = true
		case b.router.cache.put(in.entry, nil):
			b.d.Stored = true
		}
		in.first, in.cached = i, false
	}
	if secret {
		b.note("not stored: an input that holds a secret")
	}
}

// savings returns what the inputs that were not sent for would have cost. Only a batch that needs no
// call saves time: its vectors' shares, and at most their slowest call's.
func (b *batch) savings(sent []int) (s account.Savings, estimated bool) {
	var model string
	var shares, slowest time.Duration
	needsCall := len(sent) > 0
	for i, in := range b.inputs {
		if len(sent) > 0 && sent[0] == i {
			sent = sent[1:]
			continue
		}
		if e := b.inputs[in.first].entry; e != nil { // in shadow mode, the repeat of a miss has none yet
			s.TokensSaved.Add(e.tokens)
			model, estimated = e.model, estimated || e.estimated
			shares, slowest = shares+e.total, max(slowest, e.firstToken)
		}
	}
	if s.TokensSaved.Input > 0 {
		s.CostSaved = b.costOf(model, s.TokensSaved.Input)
	}
	if !needsCall {
		s.LatencySaved = min(shares, slowest)
	}
	return s, estimated
}

// source returns what the decision's id names, so that invalidating it drops every vector that it
// gave: the call that made them, or their whole scope if more than one did.
func (b *batch) source() uint64 {
	if b.d.Error != "" {
		return b.stamp.ID
	}
	var id uint64
	for _, in := range b.inputs {
		switch {
		case in.entry == nil:
		case id == 0:
			id = in.entry.stamp.ID
		case id != in.entry.stamp.ID:
			return scopeID(b.scope)
		}
	}
	return id
}

func scopeID(scope prefix.Key) uint64 { return binary.LittleEndian.Uint64(scope[:]) }

// scopeHolds reports whether an entry is no vector of a scope that has since been invalidated.
func (c *cache) scopeHolds(e *entry, need invalidate.Need, now time.Time) bool {
	if e.answer.API != wire.EmbeddingsAPI {
		return true
	}
	stamp := e.stamp
	stamp.ID = scopeID(e.scope)
	return c.ledger.Valid(&stamp, need, now)
}

package router

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/policy"
)

// screen reads a miss for what must not be stored, or not for long. An exact hit is spared this: a
// secret is never stored, and an entry knows its question's kind.
func (r *Router) screen(x *exchange) {
	if (x.mayHit || x.mayStore) && x.holdsSecret() {
		x.bypass("the request holds a secret")
	}
	if x.mayHit || x.mayStore {
		x.limitReuse(policy.ReuseOf(x.lastText()))
	}
	x.d.OtherUser = !x.dry && x.mayStore && x.req != nil && x.req.EndUser != nil && !x.set.ShareAcrossUsers && r.askers.note(x)
	x.lap(account.Identify)
}

func (x *exchange) holdsSecret() bool {
	if x.send == nil {
		return policy.HoldsSecret(x.question)
	}
	return policy.HoldsSecret(x.send.Question) || policy.HoldsSecret(x.send.Params) ||
		slices.ContainsFunc(x.send.Turns, func(t wire.Turn) bool { return policy.HoldsSecret(t.Canonical) })
}

// limitReuse keeps a request for something random out of the cache, and gives one about the present
// a short life. A TTL on the request overrides both.
func (x *exchange) limitReuse(kind policy.Reuse) {
	if x.reuse = kind; x.opt.TTL != 0 {
		return
	}
	switch kind {
	case policy.Never:
		x.bypass("it asks for something new each time")
	case policy.Fleeting:
		x.stamp.TTL = min(x.stamp.TTL, policy.FleetingTTL)
		if x.req != nil { // a preloaded answer keeps its own life
			x.need.MaxAge = shorter(x.need.MaxAge, policy.FleetingTTL)
		}
	}
}

// lastText returns what the user last said.
func (x *exchange) lastText() []byte {
	if x.send == nil {
		return x.question
	}
	for _, turn := range slices.Backward(x.send.Turns) {
		if turn.Role == "user" {
			return turn.Text
		}
	}
	return nil
}

// masker applies a guard to the texts of one request.
type masker struct {
	changed bool
	refusal error
}

func (m *masker) with(guard *policy.Guard) func(string) string {
	return func(text string) string {
		masked, err := guard.Apply(text)
		m.changed, m.refusal = m.changed || masked != text, cmp.Or(m.refusal, err)
		return masked
	}
}

// askers remembers who lately asked what, to tell when keeping end users apart is costing hits. Each
// slot holds the top halves of two hashes: the request's and its end user's.
type askers [1 << 14]atomic.Uint64

// note reports whether a different end user has made the same request.
func (a *askers) note(x *exchange) bool {
	h := xxhash.New()
	_, _ = h.Write(x.credential[:])
	_, _ = h.WriteString(x.opt.Tenant + x.req.Model)
	_, _ = h.Write(x.req.Params)
	for _, turn := range x.req.Turns {
		_, _ = h.Write(turn.Canonical)
	}
	_, _ = h.Write(x.req.Question)
	request := h.Sum64()
	now := request>>32<<32 | xxhash.Sum64(x.req.EndUser)>>32
	before := a[request%uint64(len(a))].Swap(now)
	return before != now && before>>32 == now>>32
}

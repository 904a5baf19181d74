package router

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wait"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/semcache"
)

// A hit is an entry that may answer a request.
type hit struct {
	*entry
	outcome account.Outcome
	reason  string
	pairing pairing
	stale   bool // past its TTL, and standing in for a failed call
}

const outOfReach = "the shared store is out of reach"

func (r *Router) exactHit(x *exchange) *hit {
	if !x.mayHit {
		return nil
	}
	if !r.cache.current() {
		x.bypass(outOfReach)
		return nil
	}
	e := x.stored()
	if e != nil && x.req != nil {
		x.limitReuse(e.reuse)
	}
	valid := x.mayHit && r.cache.valid(e, x.need, x.d.Time)
	x.lap(account.ExactLookup)
	if !valid {
		return nil
	}
	return x.take(&hit{entry: e, outcome: account.Exact, reason: "identical request"})
}

// take counts a hit and returns it, unless shadow mode holds it back. The request then goes upstream
// and stores nothing, so that the cache is left as serving the hit would have left it.
func (x *exchange) take(h *hit) *hit {
	if !x.dry {
		x.router.cache.exact.Touch(h.key)
	}
	if !x.set.Shadow {
		return h
	}
	x.held, x.mayHit, x.mayStore = h, false, false
	x.d.Shadow = &account.Shadow{Outcome: h.outcome}
	x.note("shadow mode held back a hit (" + string(h.outcome) + ")")
	return nil
}

// embed turns the question into a vector, for the look-up, the classifier and the entry to come.
func (r *Router) embed(x *exchange) {
	if x.strictness == semcache.Off {
		x.question = nil
	}
	cached := x.mayHit || x.mayStore
	if x.question == nil || !cached {
		if cached {
			x.note("no identical request")
		}
		return
	}
	defer x.lap(account.Embed)
	sem := r.cache.semantic.Load()
	if sem == nil {
		x.note("no identical request; " + r.embedder.whyNot())
		return
	}
	var err error
	if x.embedded, err = sem.Embed(x.ctx, string(x.question)); errors.Is(err, semcache.ErrTooLong) {
		x.question = nil
		x.note("no identical request; too long for the semantic cache (to cache ahead of retrieval, use Answer or /sooner/lookup)")
	} else if err != nil {
		x.note("no identical request; semantic cache skipped: " + err.Error())
	}
}

func (r *Router) semanticHit(x *exchange) *hit {
	if x.embedded == nil || !x.mayHit {
		return nil
	}
	asked, now := x.embedded.Text(), r.cache.now()
	var objection string
	accept := func(e *entry) bool {
		switch {
		case !r.cache.valid(e, x.need, now):
		case e.tier == policy.Small && x.choice.Tier == policy.Large:
			objection = "only the small model has answered here"
		case r.verdicts.barred(asked, e.question):
			objection = "a hit on the nearest question was reported wrong"
		default:
			return true
		}
		return false
	}
	if e := r.linked(x); e != nil && accept(e) {
		x.lap(account.Search)
		x.d.Nearest = e.question
		return x.take(x.reworded(e, "the judge has linked these questions"))
	}
	options := semcache.Options[*entry]{Strictness: x.strictness, Accept: accept, Nearest: x.dry}
	if x.strictness == x.set.unlisted.Strictness { // a turn of the dial outranks the finer settings
		options.Threshold, options.MinScore, options.Fitted = x.set.Semantic.Threshold, x.set.Semantic.MinScore, x.set.verifier
	}
	found := r.cache.semantic.Load().Lookup(x.ctx, x.scope, x.embedded, options)
	x.spend(account.Verify, found.Verify)
	x.lap(account.Search)
	x.d.Similarity, x.d.Nearest = float64(found.Similarity), found.Question
	switch {
	case found.Hit:
		return x.take(x.reworded(found.Value, found.Reason))
	case !found.Found && objection != "":
		found.Reason = objection
	}
	x.note(found.Reason)
	return nil
}

func (x *exchange) reworded(e *entry, reason string) *hit {
	return &hit{entry: e, outcome: account.Semantic, reason: reason, pairing: x.router.verdicts.pair(x.embedded.Text(), e.question)}
}

// serve settles the decision on a hit, and shares the hit with any request that has joined.
func (x *exchange) serve(h *hit) {
	d := &x.d
	x.answered = h.entry
	d.ID, d.Outcome, d.Reason = decisionID{h.stamp.ID, h.pairing}.issue(), h.outcome, h.reason
	d.Status, d.Stale, d.OtherUser = http.StatusOK, h.stale, false
	if x.places == nil {
		d.Model = h.model
	}
	if !h.stale {
		d.Savings, d.Estimated = x.savingsOn(h.entry, x.elapsed()), h.estimated
	}
	x.record()
	if x.flight != nil {
		x.flight.land(&landing{hit: h})
	}
	if h.outcome == account.Semantic && !x.dry {
		x.router.maybeAudit(x, h)
	}
}

// store puts a fresh answer in the cache, if it is whole and good.
func (x *exchange) store(e *entry) {
	x.answered = e
	if !x.mayStore && x.ctx.Value(tabKey{}) == nil { // no one asks whether it is good
		return
	}
	wantsJSON := x.req != nil && x.req.WantsJSON
	if x.unsound = e.answer.Flaw(wantsJSON); x.unsound != "" {
		x.withhold(x.unsound)
	} else if x.mayStore && policy.HoldsSecret(e.answer.Body) {
		x.withhold("the answer holds a secret")
	}
	if !x.router.cache.current() {
		x.withhold(outOfReach)
	}
	if !x.mayStore {
		return
	}
	e.key, e.scope, e.stamp, e.asked, e.grace, e.reuse = x.keyFor(e.answer), x.scope, x.stamp, x.d.Time, x.route.StaleIfError, x.reuse
	if !e.answer.ToolCalls && !e.answer.Signed && len(bytes.TrimSpace(x.question)) > 0 {
		e.question = string(x.question)
	}
	if x.d.Stored = x.router.cache.put(e, x.embedded); !x.d.Stored {
		x.withhold("invalidated or overtaken on its way, or larger than the cache")
	} else if e.question != "" && x.embedded == nil {
		wait.Nudge(x.router.embedder.backlog)
	}
}

// Sweep frees the entries that have expired or been invalidated, and returns how many are left. The router
// does that by itself twice a minute, so this is for a Config.Now that runs faster than real time.
func (r *Router) Sweep() int {
	r.cache.sweep()
	entries, _ := r.cache.exact.Size()
	return entries
}

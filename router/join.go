package router

import (
	"cmp"
	"net/http"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/upstream"
)

// join shares the answer to an identical request in progress. Failing that, it makes the request the
// leader of a flight, and returns nil.
func (r *Router) join(x *exchange) *reply {
	for mayJoin := x.mayHit && !x.opt.onlyIfCached; ; mayJoin = false {
		f := r.flights.board(x, mayJoin)
		if f == nil {
			break
		}
		if shared := x.follow(f); shared != nil {
			return shared
		}
	}
	// A flight may have stored its answer and left the board since the first look.
	if hit := r.exactHit(x); hit != nil {
		defer x.abandonUnlaunched()
		return x.replay(hit)
	}
	return nil
}

// follow rides a flight. It returns nil if that ends with nothing that this request can use.
func (x *exchange) follow(f *flight) *reply {
	// Until its end no one can tell whether an answer is signed, so only its owner's requests get it live.
	own := f.owner == x.ownKey()
	live, enough := x.streams() && own, ended
	if live {
		enough = streaming
	}
	p, err := f.await(x.ctx, enough)
	x.lap(account.Wait)
	if live && streaming(&p) {
		x.joined(f, p.head)
		x.d.FirstToken = x.elapsed()
		x.writeHeader(&x.d, http.Header{"Content-Type": {eventStream}})
		return &reply{status: http.StatusOK, stream: x.newRider(f, x.d.ID, func(end *landing) {
			x.lap(account.Generate)
			x.settleJoin(end)
		})}
	}
	f.leave()

	switch end := p.end; {
	case err != nil:
		x.joined(f, nil)
		x.settleJoin(nil)
		return &reply{err: err}
	case x.canShare(end.hit):
		return x.replay(end.hit)
	case end.made != nil && end.made.answer.Faithful() && (own || !end.made.answer.Signed):
		x.joined(f, p.head)
		x.settleJoin(end)
		return x.render(end.made.answer, nil)
	case end.err != nil && (p.head.status/100 != 4 || p.head.status == http.StatusTooManyRequests):
		// Asking again at once would only multiply the load on an upstream that is failing. Any other
		// 4xx may be the leader's own, from a field or a key that is not in the identity.
		x.joined(f, p.head)
		header, body := p.head.header, end.body
		if p.head.streamed {
			x.d.Status, header, body = http.StatusBadGateway, jsonHeader(), x.errorBody(http.StatusBadGateway, "upstream_failed", end.err)
		}
		x.settleJoin(end)
		x.writeHeader(&x.d, header)
		return &reply{status: x.d.Status, body: body}
	}
	return nil
}

// canShare reports whether the hit that a flight's leader found will do for this request too.
func (x *exchange) canShare(h *hit) bool {
	if h == nil || !x.owns(h.entry) {
		return false
	}
	need := x.need
	if h.stale {
		need = x.staleNeed()
	}
	return x.router.cache.valid(h.entry, need, x.router.cache.now()) &&
		(h.outcome != account.Semantic || !x.router.verdicts.barred(string(x.question), h.question))
}

func (x *exchange) joined(f *flight, h *head) {
	d := &x.d
	d.ID, d.Outcome, d.Reason, d.OtherUser = decisionID{entry: f.stamp.ID}.issue(), account.Joined, "identical request in progress", false
	if h != nil {
		d.Status, d.Model, d.Fallback = h.status, h.decision.Model, h.decision.Fallback
	}
}

// settleJoin records a rider's decision. The landing is nil if the rider left before it.
func (x *exchange) settleJoin(end *landing) {
	switch {
	case end == nil:
		x.d.Error, x.d.Abandoned, x.d.Status = errCallerLeft.Error(), true, cmp.Or(x.d.Status, upstream.StatusCancelled)
	case end.made == nil:
		x.d.Error = end.err.Error()
	default:
		x.answered, x.d.Savings, x.d.Estimated = end.made, x.savingsOn(end.made, x.elapsed()), end.made.estimated
		x.router.cache.exact.Touch(x.key)
	}
	x.record()
}

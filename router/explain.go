package router

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
)

// Explain says what would happen to a request, as RoundTrip or ServeHTTP would get it, without
// calling a model or changing anything. The decision has no id.
func (r *Router) Explain(req *http.Request) (Decision, error) {
	defer closeBody(req)
	var x *exchange
	var err error
	if req.URL.Host == "" {
		x = r.served(req, http.Header{})
	} else if x, err = r.addressed(req); err != nil {
		return Decision{}, err
	}
	x.dry, x.header, x.query, x.dialect = true, req.Header, req.URL.RawQuery, wire.ForPath(x.path)
	body, err := x.readBody(req)
	if err = errors.Join(err, x.opt.read(req.Header), unless(x.dialect != nil, "this endpoint is not cached")); err != nil {
		return Decision{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if refusal := r.identify(x, body); refusal == nil {
		r.rehearse(x)
	} else if refusal.unread != nil {
		return Decision{}, fmt.Errorf("%w: it would be passed on uncached: %w", ErrInvalid, refusal.unread)
	}
	x.d.ID = ""
	return x.d, nil
}

// rehearse runs the steps of the pipeline that decide, and none that act.
func (r *Router) rehearse(x *exchange) {
	h := r.exactHit(x)
	if h == nil {
		r.screen(x)
		r.embed(x)
		r.classify(x)
		h = r.semanticHit(x)
	}
	if h != nil {
		x.serve(h)
		return
	}
	x.announce()
	x.record()
}

// announce enters where a miss is going, ahead of its call.
func (x *exchange) announce() {
	x.d.Outcome, x.d.Upstream = cmp.Or(account.Outcome(x.choice.Tier), account.Direct), x.places[0].replica.Name()
	if x.choice.Reason != "" {
		x.note(x.choice.Reason)
	}
}

package router

// decide is the pipeline. Each step either answers the request or leaves it to the next.
func (r *Router) decide(x *exchange, body []byte) *reply {
	if refusal := r.identify(x, body); refusal != nil {
		return refusal
	}
	if hit := r.exactHit(x); hit != nil {
		return x.replay(hit)
	}
	r.screen(x)
	if shared := r.join(x); shared != nil {
		return shared
	}
	defer x.abandonUnlaunched()

	r.embed(x)
	r.classify(x)
	if hit := r.semanticHit(x); hit != nil {
		return x.replay(hit)
	}
	if hit := r.fleetHit(x); hit != nil {
		return x.replay(hit)
	}
	return r.call(x)
}

package router

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/sooner-llm/sooner/policy"
)

// A tie binds a request to the author of an earlier answer, since no one else can read all of it.
type tie struct {
	author
	reason string    // "" if there is no tie
	kept   bool      // the provider keeps that answer; otherwise the request holds its signed reasoning
	home   *provider // set for a conversation, which was created at the default upstream
}

func (a authors) tieOf(x *exchange) (t tie) {
	handle := cmp.Or(x.req.Continues, x.req.Conversation)
	switch {
	case handle != "":
		if t.kept, t.reason = true, "continues a kept answer"; x.req.Continues == "" {
			t.home = x.home
		}
	case x.req.Seal != nil && x.route.classifier != nil:
		handle, t.reason = string(x.req.Seal), "holds signed reasoning"
	default:
		return t
	}
	t.author, _ = a.Get(x.handleKey(handle))
	return t
}

// allowed returns the places that can take the request, in order, or nil if none is known to.
func (t tie) allowed(places []place) (kept []place) {
	holds := func(p place) bool { return p.replica.id == t.replica }
	signer := slices.IndexFunc(places, func(p place) bool { return p.model == t.model && (t.replica == "" || holds(p)) })
	for _, p := range places {
		var ok bool
		switch {
		case t.model == "":
			ok = p.provider == t.home
		case t.kept:
			ok = holds(p) && (p.model == t.model || signer < 0)
		case signer >= 0:
			ok = p.provider == places[signer].provider && (p.model == t.model || p.facts.Follows(places[signer].facts))
		}
		if ok {
			kept = append(kept, p)
		}
	}
	return kept
}

// honourTie narrows a route's places to those that can take the request, and changes the choice to match.
func (r *Router) honourTie(x *exchange, c policy.Choice) policy.Choice {
	t := r.authors.tieOf(x)
	if t.reason == "" {
		return c
	}
	// The author comes last if it was passed over as unable, and is still the only one that could answer.
	places := slices.Clone(x.places)
	for _, p := range slices.Concat(r.placesIn(x, policy.Large, t.author), r.placesIn(x, policy.Small, t.author)) {
		if p.model == t.model && !slices.ContainsFunc(places, func(q place) bool { return q.id() == p.id() }) {
			places = append(places, p)
		}
	}
	switch allowed := t.allowed(places); {
	case allowed != nil:
		x.places = allowed
	case x.req.Continues != "":
		// The question may be in the part that cannot be seen. An upstream that does not know the id is passed over.
		t.reason += " whose author is not known"
		slices.SortStableFunc(x.places, func(a, b place) int { return cmp.Compare(a.tier, b.tier) }) // "large" sorts first
	}
	if tier := x.places[0].tier; tier != c.Tier || x.req.Continues != "" {
		c.Tier, c.Reason, c.Firm = tier, t.reason, true
	}
	return c
}

// noteKept remembers where an answer is kept, as soon as it has an id: its caller may ask after it or
// cancel it while it is still on its way.
func (a authors) noteKept(x *exchange, at *place, id string) {
	if id == "" || !x.keptAmongMany() {
		return
	}
	for _, handle := range []string{id, x.req.Conversation} {
		if handle != "" {
			a.Add(x.handleKey(handle), author{model: at.model, tier: at.tier, replica: at.replica.id})
		}
	}
}

// keptAmongMany reports whether the provider keeps the answer, and a later request could miss the place.
func (x *exchange) keptAmongMany() bool {
	return (x.req.Stateful || x.req.Conversation != "") && (len(x.set.routes) > 0 || len(x.home.replicas) > 1)
}

// handleKey names an id or a signature for its caller alone. Other headers than the credentials differ
// from one endpoint to the next.
func (x *exchange) handleKey(handle string) uint64 {
	chain := x.hashCredentials()
	defer chain.Close()
	chain.AddString(x.opt.Tenant, handle)
	key := chain.Link()
	return binary.LittleEndian.Uint64(key[:])
}

package router

import (
	"cmp"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/prefix"
)

// A place is a target at one replica.
type place struct {
	target
	replica   *replica
	prospect  policy.Prospect
	asksUsage bool
}

func (p *place) id() string { return p.replica.id + " " + p.model }

// classify chooses the tier, and lists the places to call: best first, the other tier last.
func (r *Router) classify(x *exchange) {
	defer x.lap(account.Classify)
	x.trail = trailOf(x)
	x.d.ChangingStart = !x.dry && r.warmth.StartKeepsChanging(x.trail)
	if x.route.classifier == nil {
		x.places = r.placesIn(x, "", author{})
		if holders := r.authors.tieOf(x).allowed(x.places); holders != nil {
			x.places = holders
		}
		return
	}
	x.demand = policy.Demand{
		Tokens: x.promptTokens() + shorter(x.req.MaxTokens, x.route.MaxTokens),
		Images: x.req.HasMedia, Tools: x.req.Tools != nil, Responses: x.dialect == wire.Responses, Param: x.send.Param,
	}
	previous := r.authors.ofLastAnswer(x)
	conversation := policy.Conversation{Turns: make([]policy.Turn, len(x.send.Turns)), Previous: previous.tier}
	for i, turn := range x.send.Turns {
		conversation.Turns[i] = policy.Turn{Role: turn.Role, Text: string(turn.Text), ToolCall: turn.ToolCall}
	}
	r.addVector(x, &conversation)
	judged := x.route.classifier.Classify(conversation)

	small, smallLacks := able(r.placesIn(x, policy.Small, previous), x.demand)
	large, largeLacks := able(r.placesIn(x, policy.Large, previous), x.demand)
	c := judged
	switch {
	case small == nil || large != nil && smallLacks != "" && (largeLacks == "" || judged.Tier == policy.Small):
		if small = nil; c.Tier == policy.Small {
			c.Tier, c.Reason = policy.Large, "not for the small model: "+cmp.Or(smallLacks, "the route has none")
		}
	case large == nil || largeLacks != "" && smallLacks == "":
		if large = nil; c.Tier == policy.Large {
			c.Tier, c.Reason = policy.Small, "not for the large model: "+cmp.Or(largeLacks, "the route has none")
		}
	default:
		c = policy.Steer(c, small[0].prospect, large[0].prospect, x.route.budget)
	}
	if x.places = append(small, large...); c.Tier == policy.Large {
		x.places = append(large, small...)
	}
	c = r.honourTie(x, c)
	x.choice, x.d.Complexity, x.d.Model = c, &c.Score, x.places[0].model
	if judged.Tier == policy.Large && c.Tier == policy.Small && large != nil {
		x.withhold("the small model stands in")
	}
}

// addVector gives the classifier the look-up's embedding, or makes one where no look-up did, so that
// a question takes the same route whether or not it is cached.
func (r *Router) addVector(x *exchange, c *policy.Conversation) {
	sem, q := r.cache.semantic.Load(), x.embedded
	if sem == nil {
		return
	}
	if q == nil && x.d.Stages[account.Embed] == 0 && x.send.Question != nil && x.set.Semantic.URL == "" {
		x.lap(account.Classify)
		q, _ = sem.Embed(x.ctx, string(x.send.Question)) // the classifier can do without
		x.lap(account.Embed)
	}
	if q != nil {
		c.Vector, c.Embedder = q.Vector(), sem.EmbedderName()
	}
}

// placesIn ranks a tier's places.
func (r *Router) placesIn(x *exchange, tier policy.Tier, previous author) (places []place) {
	for preference, t := range x.route.targets {
		if t.tier != tier {
			continue
		}
		t.model, t.provider = cmp.Or(t.model, x.req.Model), cmp.Or(t.provider, x.home)
		if previous.calledTools && t.model == previous.model {
			preference -= len(x.route.targets)
		}
		// Starting at a random replica spreads the ties.
		for i, n, start := 0, len(t.provider.replicas), rand.Int()>>1; i < n; i++ {
			places = append(places, place{target: t, replica: t.provider.replicas[(start+i)%n], prospect: policy.Prospect{Preference: preference}})
		}
	}
	if tier == "" && len(places) == 1 {
		return places
	}
	for i := range places {
		r.appraise(x, &places[i])
	}
	policy.Rank(places, func(p place) policy.Prospect { return p.prospect }, x.route.budget)
	return places
}

// usualAnswer is the length in tokens assumed for an answer that is not yet written.
const usualAnswer = 300

func (r *Router) appraise(x *exchange, at *place) {
	p := &at.prospect
	p.Down, p.Load = !at.replica.Serves(at.model, x.tenant()), at.replica.Load()
	p.FirstToken, p.Total = at.replica.Times(at.model)
	var cached float64
	p.Warm, cached = r.warmth.Share(x.trail, at.id(), x.d.Time)
	if at.tier != "" {
		prompt := x.promptTokens()
		cost := x.cost(at.model, nil, account.Tokens{Input: prompt, CachedInput: int(cached * float64(prompt)), Output: shorter(usualAnswer, x.req.MaxTokens)})
		p.Cost, p.Priced = cost.USD, !cost.Unknown
	}
}

// able keeps the places that can take the request. If none can, it keeps them all and says why not.
func able(places []place, demand policy.Demand) (kept []place, lacks string) {
	kept = slices.DeleteFunc(slices.Clone(places), func(p place) bool {
		if p.tier == policy.Small {
			p.facts = p.facts.Modest()
		}
		lacks = p.facts.Lacks(demand)
		return lacks != ""
	})
	if len(kept) == 0 {
		return places, lacks
	}
	return kept, ""
}

func trailOf(x *exchange) *prefix.Trail {
	trail := prefix.NewTrail(x.credential)
	trail.Add(x.send.Tools)
	for i := range x.send.Turns {
		switch turn := &x.send.Turns[i]; {
		case turn.Role != "user":
			trail.Add(turn.Canonical)
		case x.send.OnlyText(turn): // Canonical leaves the last such text out, and has it back in the next request
			trail.Add(turn.Text)
		default: // media tell turns apart, but their bytes are no measure of their tokens
			trail.Add(turn.Text, binary.LittleEndian.AppendUint64(nil, xxhash.Sum64(turn.Canonical)))
		}
	}
	return trail
}

// learn notes which prefix is now warm where, and who wrote the answer.
func (r *Router) learn(x *exchange, at *place, e *entry) {
	r.warmth.Learn(x.trail, at.id(), float64(e.tokens.CachedInput)/float64(max(e.tokens.Input, 1)), r.cache.now())
	r.authors.noteAt(x, e, at.replica.id)
}

// Complexity says how hard a question is and which tier the route "auto" would give it, without
// calling a model. An app can use it to skip reranking for easy questions.
func (r *Router) Complexity(ctx context.Context, question string) policy.Choice {
	conversation := policy.Conversation{Turns: []policy.Turn{{Role: "user", Text: question}}}
	if sem := r.cache.semantic.Load(); sem != nil && r.settings.Load().Semantic.URL == "" {
		if q, err := sem.Embed(ctx, question); err == nil {
			conversation.Vector, conversation.Embedder = q.Vector(), sem.EmbedderName()
		}
	}
	classifier := r.settings.Load().routeFor("auto").classifier
	if classifier == nil {
		classifier, _ = policy.NewClassifier(policy.Routing{}) // the zero value is valid
	}
	return classifier.Classify(conversation)
}

package router

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/prefix"
	"github.com/sooner-llm/sooner/semcache"
)

// identify reads the request and works out its keys. It answers only to turn the request down or to
// pass on one that it cannot read.
func (r *Router) identify(x *exchange, body []byte) *reply {
	req, err := x.dialect.Parse(body)
	if err != nil {
		return x.passUnread(body, err)
	}
	x.req, x.send, x.route, x.d.Model = req, req, x.set.routeFor(req.Model), req.Model
	if slices.ContainsFunc(x.route.targets, func(t target) bool { return x.forbidden(t.provider) }) {
		return x.refuse(http.StatusUnauthorized, "token_required", errNeedsToken)
	}
	x.hashRequest()
	x.prepare()

	switch {
	case req.Uncacheable != "":
		x.bypass(req.Uncacheable)
	case req.Varied && !x.set.CacheVaried:
		x.bypass("a temperature of 1 or more asks for variety")
	case !req.HasToolTurns && !req.HasMedia:
		x.question = req.Question
	}
	if err := x.applyGuard(); err != nil {
		return x.refuse(http.StatusBadRequest, "guardrail", err)
	}
	x.lap(account.Identify)
	return nil
}

// passUnread lets a body that the strict parser rejects go on uncached, to the upstream of its model.
// A route's name would mean nothing there.
func (x *exchange) passUnread(body []byte, cause error) *reply {
	rt := x.set.routeFor(wire.ModelOf(body))
	if rt.name != "" {
		return x.refuse(http.StatusBadRequest, "invalid_json", fmt.Errorf("a route takes only requests that it can read: %w", cause))
	}
	x.home = cmp.Or(rt.targets[0].provider, x.home)
	return &reply{unread: cause}
}

var errNeedsToken = errors.New("over TCP the daemon's own keys need its token: send it as the API key, or in Sooner-Token")

func (x *exchange) forbidden(p *provider) bool { return x.guest && cmp.Or(p, x.home).keyed() }

// hashCaller starts a chain with some kinds of header, the tenant and the request's version.
func (x *exchange) hashCaller(kinds ...headerKind) *prefix.Chain {
	var room [8]string
	keyed := room[:0]
	for name := range x.header {
		if slices.Contains(kinds, x.set.kindOf(name)) {
			keyed = append(keyed, name)
		}
	}
	slices.Sort(keyed)

	chain := prefix.NewChain()
	// A guest's key is never taken on trust, and a guest without one is not the owner.
	tenant := x.set.Tenant
	if x.guest {
		tenant = ""
		chain.AddString("guest")
	}
	chain.AddString("tenant", tenant)
	for _, name := range keyed {
		if tenant == "" || x.set.kindOf(name) != credentialHeader {
			chain.AddString(name, strings.Join(x.header[name], "\n"))
		}
	}
	chain.AddString("")
	x.credential = chain.Link()
	chain.AddString(x.opt.Tenant)
	chain.AddString(x.opt.versions...)
	chain.AddString("")
	return chain
}

// hashRequest chains everything that can change the answer.
func (x *exchange) hashRequest() {
	chain := x.hashCaller(unknownHeader, credentialHeader, accountHeader, featureHeader)
	defer chain.Close()
	chain.AddString(x.home.replicas[0].id, x.path, x.query, x.req.Model, x.route.identity, x.set.fingerprint)
	if x.home != x.set.home && slices.ContainsFunc(x.route.targets, func(t target) bool { return t.provider == x.set.home }) {
		chain.AddString(x.set.home.replicas[0].id) // which a route's identity leaves out
	}
	if x.set.ShareAcrossUsers {
		chain.Add(nil)
	} else {
		chain.Add(x.req.EndUser)
	}
	chain.Add(x.req.Params)
	for _, turn := range x.req.Turns {
		chain.Add(turn.Canonical)
	}
	x.scope = chain.Link()
	chain.Add(x.req.Question)
	x.key = chain.Link()
}

// prepare turns the options into what the request needs of an entry, and stamps its own.
func (x *exchange) prepare() {
	versions := x.opt.versions
	if x.set.Version != "" {
		versions = append(slices.Clip(versions), x.set.Version)
	}
	x.stamp = x.router.cache.ledger.Stamp(x.opt.Tags, versions, cmp.Or(x.opt.TTL, x.route.TTL))
	x.need = invalidate.Need{Tags: x.opt.Tags, MaxAge: shorter(x.opt.MaxAge, x.opt.TTL)}
	if x.req != nil { // a query's entries keep the lives that their owner gave them
		x.need.MaxAge = shorter(x.opt.MaxAge, x.stamp.TTL)
	}
	x.strictness = x.route.audits.tighten(cmp.Or(x.opt.Strictness, x.route.Strictness))
	if x.guest && x.set.Semantic.APIKey != "" {
		x.strictness = semcache.Off
	}
	x.mayHit, x.mayStore = !x.opt.NoCache, true
	if x.opt.NoCache {
		x.note("no-cache")
	}
	if x.opt.NoStore {
		x.withhold("no-store")
	}
}

// applyGuard masks the text that goes upstream. The keys are those of the text as it came, and the
// semantic layer keeps out, so requests that differ only in what was masked never share an entry.
func (x *exchange) applyGuard() error {
	if x.set.guard == nil {
		return nil
	}
	var m masker
	body := x.dialect.Rewrite(x.req, wire.Edits{Text: m.with(x.set.guard)})
	if m.refusal != nil || !m.changed {
		return m.refusal
	}
	x.question = nil
	x.note("masked by a guardrail")
	var err error
	x.send, err = x.dialect.Parse(body)
	return err
}

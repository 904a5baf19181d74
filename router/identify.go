package router

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/prefix"
)

// identify reads the request and works out its keys. It answers only to turn the request down or to
// pass on one that it cannot read.
func (r *Router) identify(x *exchange, body []byte) *reply {
	req, err := x.dialect.Parse(body)
	if err != nil {
		return &reply{unread: err}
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

var errNeedsToken = errors.New("over TCP the daemon's own keys need its token: send it as the API key, or in Sooner-Token")

func (x *exchange) forbidden(p *provider) bool { return x.guest && cmp.Or(p, x.home).key != "" }

// hashRequest chains everything that can change the answer, and who is asking.
func (x *exchange) hashRequest() {
	var room [8]string
	keyed := room[:0]
	for name := range x.header {
		if x.set.kindOf(name) < harmlessHeader {
			keyed = append(keyed, name)
		}
	}
	slices.Sort(keyed)

	chain := prefix.NewChain()
	defer chain.Close()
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

	chain.AddString(x.opt.Tenant, x.home.replicas[0].id, x.path, x.query, x.req.Model, x.route.identity, x.set.fingerprint, x.opt.Version)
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
	var versions []string
	for _, version := range [...]string{x.set.Version, x.opt.Version} {
		if version != "" {
			versions = append(versions, version)
		}
	}
	x.stamp = x.router.cache.ledger.Stamp(x.opt.Tags, versions, cmp.Or(x.opt.TTL, x.route.TTL))
	x.need = invalidate.Need{Tags: x.opt.Tags, MaxAge: shorter(x.opt.MaxAge, x.opt.TTL)}
	x.strictness = x.route.audits.tighten(cmp.Or(x.opt.Strictness, x.route.Strictness))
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

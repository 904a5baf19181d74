package router

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/internal/wire"
)

// holdKeepAlives is well within the read timeouts of common proxies.
const holdKeepAlives = 15 * time.Second

// dial calls the places in order, and returns the response with the place that it came from.
func (r *Router) dial(x *exchange) (*upstream.Response, *place, error) {
	plan := upstream.Plan{
		Transport: r.transport, Dialect: x.dialect, Stream: x.req.Stream, Tenant: x.tenant(),
		Timeouts: upstream.Timeouts(x.route.Timeouts), Retries: *x.set.Retries, Hedge: x.route.HedgeAfter, Priority: x.route.priority,
	}
	if x.req.Acts {
		plan.Hedge = 0
	}
	if x.route.Timeouts.FirstToken == 0 && plan.Hedge == 0 { // those ask to keep the choice of upstream open
		plan.Hold = holdKeepAlives
	}
	if x.opt.StatusLines {
		plan.Queued = x.flight.queued.Store
	}
	plan.Deadline, _ = x.ctx.Deadline()
	var refuser *place
	for {
		plan.Targets = make([]upstream.Target, len(x.places))
		for i := range x.places {
			plan.Targets[i] = x.targetAt(&x.places[i], refuser == nil)
		}
		res, err := upstream.Call(x.flight.ctx, plan)
		at := &x.places[0]
		if failure, ok := errors.AsType[*upstream.Error](err); ok {
			x.noteAttempts(&failure.Report, at)
			return nil, at, err
		}
		at = &x.places[res.Target]
		x.noteAttempts(&res.Report, at)
		if refuser == at && res.Status == http.StatusOK {
			at.provider.noUsageOption.Store(true)
		}
		// Some servers refuse to be asked for a stream's usage. The caller never asked for it.
		if !at.asksUsage || res.Status/100 != 4 || !wire.RefusesUsageOption(res.Body) {
			r.authors.noteKept(x, at, res.ID())
			return res, at, nil
		}
		res.Close()
		refuser = at
	}
}

// tenant is for the circuits, where a collision costs little.
func (x *exchange) tenant() uint64 {
	return xxhash.Sum64(x.credential[:]) ^ xxhash.Sum64String(x.opt.Tenant)
}

func (x *exchange) targetAt(at *place, mayAskUsage bool) upstream.Target {
	at.asksUsage = mayAskUsage && x.req.Stream && !x.req.WantsUsage && !at.provider.noUsageOption.Load()
	edits := wire.Edits{AskUsage: at.asksUsage}
	if x.route.classifier != nil {
		edits.Model, edits.CapTokens, edits.TokenField = at.model, x.route.MaxTokens, at.facts.TokenField
		if edits.TokenField == "" && edits.CapTokens > 0 {
			edits.TokenField = "max_tokens" // the spelling that Ollama reads, and other unknown servers too
		}
		edits.Drop, edits.Effort = at.facts.Translate(x.demand)
	}
	body := sync.OnceValue(func() []byte {
		edits.Marks = x.marksAt(at)
		return x.dialect.Rewrite(x.send, edits)
	})
	return upstream.Target{
		Endpoint: at.replica.Endpoint, Model: at.model, LastResort: at.tier != x.choice.Tier,
		Request: func(ctx context.Context) (*http.Request, error) { return x.newRequest(ctx, at, body()) },
	}
}

func (x *exchange) newRequest(ctx context.Context, at *place, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, x.urlAt(at.provider, at.replica), bytes.NewReader(body))
	if err == nil {
		req.Header = x.forwardHeader(at.provider)
		req.Header["Content-Type"] = []string{"application/json"}
	}
	return req, err
}

// urlAt returns the request's URL at a replica.
func (x *exchange) urlAt(p *provider, at *replica) string {
	u, path, query := *at.base, x.path, x.query
	if !x.atHome(p) {
		if path, query = belowV1(path), apiQuery(query); x.dialect != nil {
			path = x.dialect.Path()
		}
	}
	anthropic := x.fromAnthropic() || p == x.set.providers.byName[anthropicName]
	if anthropic && !p.addressed && !strings.Contains(u.Path+path, "/v1/") {
		u.Path += "/v1" // it is a base URL as Anthropic's SDKs take it
	}
	if u.Path += path; u.RawQuery != "" && query != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += query
	return u.String()
}

// apiQuery keeps the parameters that the APIs define. Any other may be a key, so it goes to the default
// upstream alone.
func apiQuery(query string) string {
	values, _ := url.ParseQuery(query) // what is malformed is left out
	maps.DeleteFunc(values, func(name string, _ []string) bool {
		return !slices.Contains([]string{"beta", "stream", "starting_after", "include[]", "include", "include_obfuscation", "after", "limit", "order"}, name)
	})
	return values.Encode()
}

// noteAttempts enters a call's times, where it ended, and what its lost attempts cost.
func (x *exchange) noteAttempts(report *upstream.Report, at *place) {
	d := &x.d
	x.spend(account.Retry, report.Retry)
	x.spend(account.Queue, report.Queue)
	x.spend(account.DNS, report.DNS)
	x.spend(account.Connect, report.Connect)
	x.spend(account.TLS, report.TLS)
	d.Calls += len(report.Attempts)
	d.Model, d.Upstream = at.model, at.replica.Name()
	if d.Outcome != account.Audit {
		d.Outcome = cmp.Or(account.Outcome(at.tier), account.Direct)
	}
	if at.tier != x.choice.Tier && !d.Fallback {
		d.Fallback = true
		x.note(fmt.Sprintf("fallback: the %s model failed", x.choice.Tier))
		x.withhold("a fallback")
	}
	hedged := slices.ContainsFunc(report.Attempts, func(a upstream.Attempt) bool { return a.Hedge })
	for i, attempt := range report.Attempts {
		if first := &x.places[attempt.Target]; i == 0 && first != at && !hedged {
			d.FailedFirst = account.Place{Upstream: first.replica.Name(), Model: first.model}
		}
		if attempt.Billable {
			x.chargeLost(&x.places[attempt.Target], attempt.Generated)
		}
	}
}

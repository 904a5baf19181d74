package router

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/sooner-llm/sooner/internal/access"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/prefix"
	"github.com/sooner-llm/sooner/semcache"
)

// An exchange is one request on its way through the pipeline. One goroutine uses it at a time: the
// caller's, and from the launch of its upstream call that call's.
type exchange struct {
	router *Router
	set    *settings
	ctx    context.Context
	opt    Options
	guest  bool
	dry    bool // a rehearsal, which must leave no trace
	origin

	// Set by identify.
	req, send  *wire.Request // as it came, and as the guardrails left it
	route      *route
	credential prefix.Key
	key, scope prefix.Key
	question   []byte // nil if the semantic layer must keep out
	need       invalidate.Need
	stamp      invalidate.Stamp // of the entry that it may store
	strictness semcache.Strictness
	reuse      policy.Reuse
	mayHit     bool
	mayStore   bool

	// Set on a miss.
	flight   *flight // the one that it leads
	launched bool
	alone    bool // its call ran on the caller's goroutine
	embedded *semcache.Question
	trail    *prefix.Trail
	demand   policy.Demand
	choice   policy.Choice
	places   []place
	held     *hit // what shadow mode did not serve

	unsound        string // why its answer is not one to build on
	body, rendered []byte // of the request, and of an answer from the cache

	answered *entry
	d        Decision
	began    time.Time
	spent    time.Duration // in the stages so far
}

// origin is where a request over HTTP came from and is going.
type origin struct {
	dialect     wire.Dialect
	header      http.Header
	home        *provider
	path, query string      // below the upstream's base URL
	out         http.Header // the response's, for the caller's goroutine alone
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// recycle saves the next request the allocations of an exchange whose answer has been sent, unless a
// call or an audit may still be using it.
func (x *exchange) recycle() {
	switch {
	case x.alone && x.held == nil && !x.d.Stored:
		x.body = nil // a transport may read it even after the response
	case x.launched || x.flight != nil || x.d.Outcome != account.Exact:
		return
	}
	x.req.Release()
	*x = exchange{body: x.body[:0], rendered: x.rendered[:0]}
	exchanges.Put(x)
}

func (r *Router) newExchange(ctx context.Context) *exchange {
	now := time.Now()
	x := exchanges.Get().(*exchange)
	x.router, x.set, x.ctx, x.began = r, r.settings.Load(), ctx, now
	x.opt, x.guest = optionsOf(ctx), access.IsGuest(ctx)
	if x.d.Time = now; r.ownClock {
		x.d.Time = r.cache.now()
	}
	return x
}

// lap charges the time since the last lap to a stage, so that the stages add up to the total.
func (x *exchange) lap(stage account.Stage) { x.spend(stage, time.Since(x.began)-x.spent) }

// spend charges a time that was measured elsewhere, ahead of the next lap.
func (x *exchange) spend(stage account.Stage, took time.Duration) {
	x.d.Stages[stage] += took
	x.spent += took
}

func (x *exchange) elapsed() time.Duration { return x.spent }

// note adds to the decision's reason.
func (x *exchange) note(reason string) {
	if x.d.Reason != "" {
		reason = x.d.Reason + "; " + reason
	}
	x.d.Reason = reason
}

// bypass keeps the request out of both caches.
func (x *exchange) bypass(reason string) {
	x.mayHit, x.mayStore, x.question = false, false, nil
	x.note("not cached: " + reason)
}

// withhold keeps the answer from being stored.
func (x *exchange) withhold(reason string) {
	if x.mayStore {
		x.mayStore = false
		x.note("not stored: " + reason)
	}
}

func (x *exchange) streams() bool { return x.req != nil && x.req.Stream }

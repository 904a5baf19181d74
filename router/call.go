package router

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/invalidate"
)

var errCallerLeft = errors.New("the caller left")

// call launches the upstream call, and answers its leader as one more rider.
func (r *Router) call(x *exchange) *reply {
	if x.opt.onlyIfCached {
		return x.refuse(http.StatusGatewayTimeout, "not_cached", errors.New("only-if-cached: no stored answer fits"))
	}
	x.announce()
	x.d.ID, x.launched = decisionID{entry: x.stamp.ID}.issue(), true
	leader := r.launch(x)
	if early := leader.startStatusLines(); early != nil {
		return early
	}
	f := leader.flight
	p, err := f.await(leader.ctx, streaming)
	if streaming(&p) {
		leader.writeHeader(&p.head.decision, p.head.header)
		return &reply{status: p.head.status, stream: leader.newRider(f, "", func(*landing) {})}
	}
	f.leave()
	if err != nil || p.head.decision.Abandoned {
		return &reply{err: context.Cause(leader.ctx)}
	}
	if leader.d = p.head.decision; p.end.hit != nil {
		return leader.render(p.end.hit.answer, p.end.hit.entry)
	}
	leader.writeHeader(&leader.d, p.head.header)
	return &reply{status: p.head.status, body: p.end.body}
}

// launch starts the call, and returns the exchange that its leader is to be answered through. A call
// that no one can join, and whose caller has nothing to read until its end, needs no goroutine.
func (r *Router) launch(x *exchange) (leader *exchange) {
	if x.alone = x.flight.board == nil && !x.req.Stream; x.alone {
		defer context.AfterFunc(x.ctx, x.flight.cancel)()
		r.fly(x)
		return x
	}
	x.header = x.header.Clone() // the call may outlive its caller
	leader = new(*x)
	go r.fly(x)
	return leader
}

// fly makes the call and feeds the flight. The answer is stored and the decision recorded before any
// rider sees the end.
func (r *Router) fly(x *exchange) {
	f, d := x.flight, &x.d
	defer f.cancel()
	defer x.survivePanic()
	if x.route.classifier != nil && d.Outcome != account.Audit {
		x.route.classifier.Count(x.choice)
	}
	callBegan := x.elapsed()
	res, at, err := r.dial(x)
	x.lap(account.Wait)

	h, end := &head{}, &landing{err: err}
	var last []wire.Event
	if err != nil {
		h.status, h.header, end.body = x.describeFailure(err)
	} else {
		defer res.Close()
		h.status, h.header, h.streamed, end.body = res.Status, relayedHeader(res.Header), res.Streamed(), res.Body
	}
	if d.Status = h.status; h.streamed {
		h.decision = *d
		last, end.err = x.relay(res, h)
	}
	if end.err == nil {
		end.made, end.err = x.conclude(res, at, callBegan)
	}
	if end.err != nil {
		x.fail(res, at, end)
	}
	x.chargeLookup()
	x.record()
	if !h.streamed {
		h.decision = *d
		f.publish(func(p *progress) { p.head = h })
	}
	f.land(end, last...)
	if end.made != nil {
		r.compareAnswers(x, end.made)
	}
}

// survivePanic fails the flight in place of the host program. No server's recovery reaches this
// goroutine, and it runs the app's OnDecision.
func (x *exchange) survivePanic() {
	p := recover()
	if p == nil {
		return
	}
	x.router.log.Error("sooner: a call panicked", "panic", p, "stack", string(debug.Stack()))
	err := errors.New("internal error")
	x.flight.publish(func(p *progress) {
		if !streaming(p) {
			p.head = &head{status: http.StatusInternalServerError, header: jsonHeader(), decision: x.d}
		}
	})
	x.flight.land(&landing{err: err, body: x.errorBody(http.StatusInternalServerError, "internal", err)})
}

// relay publishes a stream's events, all but its terminator.
func (x *exchange) relay(res *upstream.Response, h *head) (last []wire.Event, err error) {
	f, stage := x.flight, account.Wait
	defer func() { x.lap(stage) }()
	f.publish(func(p *progress) { p.head = h })
	for {
		event, err := res.Next()
		switch {
		case err == io.EOF: //nolint:errorlint // a cut stream's error may wrap it
			return nil, nil
		case err != nil:
			return nil, err
		case event.Last:
			return []wire.Event{event}, nil
		case event.Generated && stage == account.Wait:
			x.lap(stage)
			x.d.FirstToken, stage = x.elapsed(), account.Generate
		}
		f.publish(func(p *progress) { p.events = append(p.events, event) })
	}
}

// conclude bills a whole answer, stores it, and remembers who made it.
func (x *exchange) conclude(res *upstream.Response, at *place, callBegan time.Duration) (*entry, error) {
	answer, err := res.Answer()
	if err != nil {
		return nil, err
	}
	e := &entry{answer: answer, call: x.charge(at, answer, res.Generated())}
	// A hit saves the call that answered, not the queueing or the failures before it.
	callBegan += res.Retry + res.Queue
	if e.total = x.elapsed() - callBegan; x.d.FirstToken > 0 {
		e.firstToken = x.d.FirstToken - callBegan
	}
	x.router.learn(x, at, e)
	x.store(e)
	return e, nil
}

// fail notes why there is no whole answer, and stands an expired one in if the route allows that.
func (x *exchange) fail(res *upstream.Response, at *place, end *landing) {
	d, cache := &x.d, &x.router.cache
	streamed := res != nil && res.Streamed()
	if streamed {
		x.chargeLost(at, res.Generated())
	}
	if x.flight.ctx.Err() != nil {
		d.Abandoned, end.err = true, errCallerLeft
	} else if res != nil && res.Status != http.StatusOK {
		end.err = fmt.Errorf("the upstream answered %d", res.Status) // its body may quote the prompt
	}
	need := x.staleNeed()
	if e := x.stored(); need.Grace > 0 && x.mayHit && !streamed && d.Status >= 500 && cache.valid(e, need, cache.now()) {
		x.answered = e
		d.ID, d.Outcome, d.Status, d.Stale = decisionID{entry: e.stamp.ID}.issue(), account.Exact, http.StatusOK, true
		d.Reason, d.Model, d.Fallback = "stale: "+end.err.Error(), e.model, false
		*end = landing{hit: &hit{entry: e, outcome: account.Exact, reason: d.Reason, stale: true}}
		return
	}
	d.Error = end.err.Error()
}

// staleNeed forgives an entry's age, unless the request itself set a limit.
func (x *exchange) staleNeed() invalidate.Need {
	return invalidate.Need{Tags: x.need.Tags, MaxAge: shorter(x.opt.MaxAge, x.opt.TTL), Grace: x.route.StaleIfError}
}

// describeFailure makes a response of a call that got none.
func (x *exchange) describeFailure(err error) (status int, header http.Header, body []byte) {
	failure, _ := errors.AsType[*upstream.Error](err)
	header = jsonHeader()
	if failure.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int((failure.RetryAfter+time.Second-1)/time.Second)))
	}
	if len(failure.Attempts) > 1 {
		header.Set("X-Should-Retry", "false")
	}
	return failure.Status, header, x.errorBody(failure.Status, failure.Code, err)
}

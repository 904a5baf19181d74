package upstream

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/sooner-llm/sooner/internal/wait"
)

// call is the state of one Call.
type call struct {
	Plan
	ctx        context.Context
	start, end time.Time // end is when Timeouts.Total runs out

	standings []standing // by target
	attempts  []Attempt
	hedged    bool

	last       *attempt // the latest to end
	failure    *attempt // the one whose failure the caller is told of
	keyRefused bool
	queueFull  bool
}

// standing is how one target has fared in a call.
type standing struct {
	tries   int
	spent   bool // trying it again is futile
	blamed  bool // its circuit has been told of a failure
	readyAt time.Time
}

// Call carries out a plan. It returns once the outcome is committed: a whole
// plain body, a stream's first generated delta or its end, or a final failure.
// Nothing is retried after that.
//
// An upstream's error comes back as a Response if nothing better came. Any
// other failure is an *Error. ctx also governs the Response's stream, and the
// Response must be closed.
func Call(ctx context.Context, p Plan) (*Response, error) {
	if len(p.Targets) == 0 {
		return nil, &Error{Status: http.StatusBadGateway, Code: "no_upstream", Message: "there is no upstream to call"}
	}
	p.Timeouts = p.Timeouts.withDefaults()
	c := &call{Plan: p, ctx: ctx, start: time.Now(), standings: make([]standing, len(p.Targets))}
	c.end = c.start.Add(p.Timeouts.Total)

	for now := c.start; ctx.Err() == nil && now.Before(c.end); now = time.Now() {
		i, ok := c.choose(now)
		if !ok {
			break
		}
		if readyAt := c.standings[i].readyAt; readyAt.After(now) {
			if !wait.Sleep(ctx, readyAt.Sub(now), nil) {
				c.last = nil // all the time went on retrying
				break
			}
			now = time.Now()
		}
		if c.standings[i].tries > 0 {
			c.Retries--
		}
		a := c.newAttempt(i, now)
		if winner := c.settle(a, c.race(a)); winner != nil {
			winner.response.Report = c.report(winner)
			return &winner.response, nil
		}
	}
	return c.fail()
}

func (c *call) newAttempt(i int, now time.Time) *attempt {
	c.standings[i].tries++
	a := &attempt{plan: &c.Plan, index: i, target: &c.Targets[i], began: now}
	a.response.attempt, a.response.Target = a, i
	a.ctx = a.watch.start(c.ctx, c.end, c.Timeouts.Connect)
	return a
}

// settle takes note of an attempt and its hedge, if any, and returns the one
// whose response ends the call.
func (c *call) settle(first, hedge *attempt) (final *attempt) {
	for _, a := range []*attempt{first, hedge} {
		if a == nil {
			continue
		}
		c.teach(a)
		if a.started() {
			c.attempts = append(c.attempts, a.summary())
		}
		if c.last == nil || a.ended.After(c.last.ended) {
			c.last = a
		}
		if a.err == nil || c.noteFailure(a) == giveUp && final == nil && !a.target.LastResort {
			final = a
		}
	}
	return final
}

// teach tells an endpoint what an attempt showed of its health and speed.
func (c *call) teach(a *attempt) {
	endpoint, name := a.target.Endpoint, a.target.Model
	if a.err == nil {
		m := endpoint.model(name)
		m.circuit.succeeded()
		if a.response.Streamed() {
			m.firstToken.add(a.sent, a.ended)
		} else {
			m.total.add(a.sent, a.ended)
		}
		return
	}
	if !a.started() || c.ctx.Err() != nil {
		return
	}
	// It would have taken at least this long, which steers later calls away.
	if c.Stream && !a.hedge && a.cutOff() {
		endpoint.model(name).firstToken.add(a.sent, a.ended)
	}
	// One request counts once however often it fails, and a target that got
	// only the remains of the total time is not blamed for running out of it.
	shortChanged := errors.Is(a.err, totalTimeout) && a.sent.Sub(c.start) > c.Timeouts.Total/2
	if s := &c.standings[a.index]; a.outage() && !s.blamed && !shortChanged {
		s.blamed = true
		endpoint.model(name).circuit.failed(c.Tenant, a.response.Status != 0 || !a.watch.connecting(), a.ended.Sub(a.sent))
	}
}

func (c *call) noteFailure(a *attempt) remedy {
	s, remedy := &c.standings[a.index], a.remedy()
	s.spent = s.spent || remedy != tryAgain
	s.readyAt = a.ended.Add(pause(a.response.Header, s.tries))
	c.keyRefused = c.keyRefused || a.keyRefused()
	c.queueFull = c.queueFull || errors.Is(a.err, errQueueFull)
	if c.failure == nil || a.relevance() > c.failure.relevance() || a.relevance() == c.failure.relevance() && a.index <= c.failure.index {
		c.failure = a
	}
	return remedy
}

// relevance ranks failures by how much they tell the caller.
func (a *attempt) relevance() int {
	switch {
	case a.replied && a.keyRefused() && !a.target.LastResort:
		return 3
	case a.replied:
		return 2
	case errors.Is(a.err, errQueueFull):
		return 1
	}
	return 0
}

// fail returns the outcome of a call that got no answer.
func (c *call) fail() (*Response, error) {
	var err Error
	switch a, preferred := c.failure, c.Targets[0].Endpoint; {
	case c.ctx.Err() != nil:
		err = *newError(preferred, c.ctx.Err(), nil)
	case a == nil:
		err = *newError(preferred, errOpen, nil)
	case !a.replied:
		err = *a.err
	default:
		if c.standings[a.index].tries > 1 {
			a.response.Header.Set("X-Should-Retry", "false") // or the SDK would multiply our retries
		}
		a.response.Report = c.report(c.last)
		return &a.response, nil
	}
	err.Report = c.report(c.last)
	return nil, &err
}

// report divides the time so far, with a as the attempt that counts.
func (c *call) report(a *attempt) Report {
	now := time.Now()
	if a == nil {
		return Report{Attempts: c.attempts, Retry: now.Sub(c.start)}
	}
	r := Report{Attempts: c.attempts, Retry: a.began.Sub(c.start), Queue: a.sent.Sub(a.began)}
	r.DNS, r.Connect, r.TLS = a.watch.setup(a.ended)
	r.Wait = now.Sub(a.sent) - r.DNS - r.Connect - r.TLS
	return r
}

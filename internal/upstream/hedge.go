package upstream

import (
	"sync"
	"sync/atomic"
	"time"
)

// An endpoint's calls earn one hedge for every callsPerHedge, and can save up
// hedgeBurst, so that an outage does not double the load.
const (
	callsPerHedge = 10
	hedgeBurst    = 10
)

type hedgeBudget struct {
	mu   sync.Mutex
	debt int // in calls
}

func (b *hedgeBudget) repay(calls int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.debt = max(b.debt-calls, 0)
}

func (b *hedgeBudget) borrow() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.debt+callsPerHedge > hedgeBurst*callsPerHedge {
		return false
	}
	b.debt += callsPerHedge
	return true
}

// race runs an attempt, and returns the hedge that ran beside it if it was slow.
// At most one of them has an answer. A call hedges once at most.
func (c *call) race(first *attempt) *attempt {
	if c.Hedge <= 0 || c.hedged || first.target.LastResort {
		first.run()
		return nil
	}
	if c.standings[first.index].tries == 1 {
		first.target.Endpoint.hedges.repay(1)
	}
	var (
		decided atomic.Bool
		second  *attempt
		chosen  = make(chan *attempt, 1)
		done    = make(chan struct{})
	)
	// The timer's goroutine has the call's state to itself until it is done.
	timer := time.AfterFunc(c.Hedge, func() {
		defer close(done)
		second = c.newHedge(first)
		if chosen <- second; second == nil {
			return
		}
		if second.run(); second.err == nil && second.claim(&decided) {
			first.watch.cancel(errLost)
		}
	})
	first.run()
	if timer.Stop() {
		return nil
	}
	// A hedge's objection to the request may be its provider's alone, so only
	// the first attempt's ends the race.
	if (first.err == nil || first.remedy() == giveUp) && first.claim(&decided) {
		if loser := <-chosen; loser != nil {
			loser.watch.cancel(errLost)
		}
	}
	<-done
	return second
}

// claim reports whether a is the first to decide a race. An answer that comes
// second is thrown away.
func (a *attempt) claim(decided *atomic.Bool) bool {
	if !decided.Swap(true) {
		return true
	}
	if a.err == nil {
		a.response.Close()
		a.replied, a.err = false, newError(a.target.Endpoint, errLost, nil)
	}
	return false
}

// newHedge returns an attempt at the next target, or failing that at the same
// one. It returns nil rather than queue or overspend.
func (c *call) newHedge(first *attempt) *attempt {
	budget := &first.target.Endpoint.hedges
	if first.ctx.Err() != nil || !budget.borrow() {
		return nil
	}
	free := func(t *Target) bool {
		return !t.LastResort && t.Endpoint.Serves(t.Model, c.Tenant) && t.Endpoint.slots.tryAcquire()
	}
	i, ok := c.untried(free)
	if !ok {
		i, ok = first.index, free(first.target)
	}
	if !ok {
		budget.repay(callsPerHedge)
		return nil
	}
	c.hedged = true
	a := c.newAttempt(i, time.Now())
	a.hedge, a.hasSlot = true, true
	return a
}

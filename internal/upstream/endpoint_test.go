package upstream

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
)

// switchable answers for the model "m" with the status that is stored.
func switchable(t *testing.T, initial int32) (*server, *atomic.Int32) {
	status := new(atomic.Int32)
	status.Store(initial)
	return serveFunc(t, func(c sim.Call) sim.Reply {
		if c.Model != "m" {
			return sim.Reply{}
		}
		return sim.Reply{Status: int(status.Load()), Header: header("Retry-After-Ms", "0")}
	}), status
}

func TestCircuitOpensAndRecovers(t *testing.T) {
	t.Parallel()
	s, status := switchable(t, 503)
	p := plan(t, false, s)
	for range tripAfter {
		outcome(t.Context(), p)
	}
	_, err := Call(t.Context(), p)
	if failure := wantError(t, err, 503, "circuit_open"); failure.RetryAfter == 0 || s.Count() != tripAfter || s.Serves("m", 0) {
		t.Errorf("%+v after %d calls, serves %t", failure, s.Count(), s.Serves("m", 0))
	}

	sibling := s.target("sibling", false)
	sibling.LastResort = true
	both := p
	both.Targets = []Target{p.Targets[0], sibling}
	if res := mustCall(t, both); res.Status != 200 || len(res.Attempts) != 1 || !s.Serves("sibling", 0) {
		t.Errorf("the other model gave %d after %+v", res.Status, res.Attempts)
	}

	status.Store(200)
	testenv.Eventually(t, "the circuit closes", func() bool { return s.Serves("m", 0) })
	var burst sync.WaitGroup
	for range 8 {
		burst.Go(func() {
			if got, _ := outcome(t.Context(), p); got != 200 {
				t.Errorf("got %d after the recovery", got)
			}
		})
	}
	burst.Wait()
}

func TestOneTenantsErrorsShutOutNoOther(t *testing.T) {
	t.Parallel()
	s, _ := switchable(t, 500)
	p := plan(t, false, s)
	for range tripAfter - 1 {
		outcome(t.Context(), p)
	}
	const bystander = 99
	// The circuit is looked at as it opens, since its cooldown is short.
	for p.Tenant = range uint64(witnesses) {
		if !s.Serves("m", bystander) {
			t.Fatalf("%d tenants' errors shut out another", p.Tenant)
		}
		if outcome(t.Context(), p); s.Count() != tripAfter+int(p.Tenant) || s.Serves("m", p.Tenant) {
			t.Fatalf("tenant %d is still served after %d calls", p.Tenant, s.Count())
		}
	}
	if s.Serves("m", bystander) {
		t.Error("an outage that several tenants met leaves the circuit closed")
	}
}

func TestCircuitStaysClosed(t *testing.T) {
	for failure, calls := range map[int32]int{503: tripAfter - 1, 400: 15, 401: 15, 408: 15, 429: 15} {
		s, status := switchable(t, failure)
		p := plan(t, false, s)
		p.Retries = 2
		for range calls {
			outcome(t.Context(), p)
		}
		status.Store(200)
		if got, _ := outcome(t.Context(), p); got != 200 {
			t.Errorf("got %d after %d calls failed with %d", got, calls, failure)
		}
	}
}

func TestHangingUpOpensNoCircuit(t *testing.T) {
	s := serve(t, sim.Reply{FirstToken: never})
	p := plan(t, true, s)
	for range 2 * tripAfter {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		outcome(ctx, p)
		cancel()
	}
	if !s.Serves("m", 0) {
		t.Error("the circuit opened")
	}
}

func TestOutageMovesToTheOtherTarget(t *testing.T) {
	a, statusA := switchable(t, 503)
	b, statusB := switchable(t, 200)
	p := plan(t, false, a, b)
	for range 3 {
		for range 2 * tripAfter {
			if got, report := outcome(t.Context(), p); got != 200 {
				t.Fatalf("got %d after %+v", got, report.Attempts)
			}
		}
		statusA.Store(statusB.Swap(statusA.Load()))
	}
}

func TestSlowFailuresAreProbedSingly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &NewEndpoint("e", Limits{}).model("m").circuit
		for range tripAfter {
			c.failed(0, true, time.Minute)
		}
		for _, wait := range []time.Duration{cooldown, maxProbeGap} {
			time.Sleep(wait + 1)
			if first, second := c.admit(0), c.admit(0); !first || second {
				t.Errorf("after %v, admitted %t and then %t", wait, first, second)
			}
		}
		if c.succeeded(); !c.admit(0) || c.open(0) {
			t.Error("a success left the circuit open")
		}
	})
}

func TestTimesAreTypicalRecentAndBounded(t *testing.T) {
	s := serve(t, sim.Reply{Text: "one two", FirstToken: 20 * time.Millisecond, PerToken: 20 * time.Millisecond})
	outcome(t.Context(), plan(t, false, s))
	if first, total := s.Times("m"); first != 0 || total < 20*time.Millisecond {
		t.Errorf("after a plain call: %v, %v", first, total)
	}
	outcome(t.Context(), plan(t, true, s))
	if first, _ := s.Times("m"); first < 20*time.Millisecond {
		t.Errorf("after a stream: %v", first)
	}

	synctest.Test(t, func(t *testing.T) {
		e := NewEndpoint("e", Limits{})
		for _, d := range []time.Duration{2, 1000, 1} {
			e.model("m").total.add(time.Now().Add(-d), time.Now())
		}
		if _, total := e.Times("m"); total != 2 {
			t.Errorf("typical: %v", total)
		}
		time.Sleep(staleAfter + 1)
		if _, total := e.Times("m"); total != 0 {
			t.Errorf("stale: %v", total)
		}
		for i := range 2 * maxModels {
			e.model(fmt.Sprint(i))
		}
		if n := e.models.Len(); n != maxModels {
			t.Errorf("%d models are kept", n)
		}
	})
}

func TestQueueServesUrgentCallsFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &NewEndpoint("e", Limits{Concurrency: 1, Queue: 3}).slots
		s.tryAcquire()
		var served, refused []int
		for id, priority := range []int{0, 0, 1, 1, 0} {
			go func() {
				if s.acquire(t.Context(), priority) != nil {
					refused = append(refused, id)
					return
				}
				served = append(served, id)
				s.release()
			}()
			synctest.Wait()
		}
		s.release()
		synctest.Wait()
		if !slices.Equal(served, []int{2, 3, 0}) || !slices.Equal(refused, []int{1, 4}) || s.load() != 0 {
			t.Errorf("served %v, refused %v, load %d", served, refused, s.load())
		}
	})
}

func TestFullQueue(t *testing.T) {
	s, other := serve(t, sim.Reply{}), serve(t, sim.Reply{})
	s.Endpoint = NewEndpoint("small", Limits{Concurrency: 1, Queue: 1})
	p := plan(t, true, s)
	running := mustCall(t, p)
	queued := make(chan Report)
	go func() {
		_, report := outcome(t.Context(), p)
		queued <- report
	}()
	testenv.Eventually(t, "a call is queued", func() bool { return s.Load() == 2 })
	began := time.Now()

	both := plan(t, true, s, other)
	if res := mustCall(t, both); res.Target != 1 || len(res.Attempts) != 1 {
		t.Errorf("attempts: %+v", res.Attempts)
	}
	both.Targets[1].LastResort, both.Retries = true, 2
	_, err := Call(t.Context(), both)
	if failure := wantError(t, err, 429, "queue_full"); len(failure.Attempts) != 0 || failure.RetryAfter == 0 {
		t.Errorf("%+v", failure)
	}

	waited := time.Since(began)
	running.Close()
	if report := <-queued; report.Queue < waited || len(report.Attempts) != 1 {
		t.Errorf("after %v in the queue: %+v", waited, report)
	}
}

// The servers' clean-up and goleak check that nothing is left behind.
func TestChaosLeaksNothing(t *testing.T) {
	replies := []sim.Reply{{}, {}, {FirstToken: 2 * time.Millisecond}, {FirstToken: never}, {Status: 503}, {Status: 400}, {Cut: true}, {Raw: errorBody}}
	var servers []*server
	for range 2 {
		s := serveFunc(t, func(c sim.Call) sim.Reply { return replies[c.N%len(replies)] })
		s.Endpoint = NewEndpoint("small", Limits{Concurrency: 4, Queue: 2})
		servers = append(servers, s)
	}
	plans := []Plan{plan(t, false, servers...), plan(t, true, servers...)}
	var callers sync.WaitGroup
	for seed := range uint64(8) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			upTo := func(ms int64) time.Duration { return time.Duration(1 + random.Int64N(ms*1e6)) }
			for range 60 {
				p := plans[random.IntN(2)]
				p.Hedge, p.Priority, p.Timeouts = upTo(3), random.IntN(3), Timeouts{FirstToken: upTo(30), Total: upTo(60)}
				for _, s := range servers {
					s.hedges.repay(callsPerHedge)
				}
				ctx, cancel := context.WithTimeout(t.Context(), upTo(60))
				_, r := outcome(ctx, p)
				cancel()
				losers := slices.DeleteFunc(slices.Clone(r.Attempts), func(a Attempt) bool { return a.Err == nil })
				if len(r.Attempts)-len(losers) > 1 || min(r.Queue, r.DNS, r.Connect, r.TLS, r.Wait, r.Retry) < 0 {
					t.Errorf("%+v", r)
				}
			}
		})
	}
	callers.Wait()
}

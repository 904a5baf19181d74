package upstream

import (
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
)

const hedgeAfter = 20 * time.Millisecond

func TestHedgeWinsAndTheLoserIsReported(t *testing.T) {
	for _, stream := range []bool{false, true} {
		slow := serve(t, sim.Reply{FirstToken: never})
		fast := serveFunc(t, func(sim.Call) sim.Reply {
			testenv.Eventually(t, "the first call arrives", func() bool { return slow.Count() == 1 })
			return sim.Reply{}
		})
		p := plan(t, stream, slow, fast)
		p.Hedge = hedgeAfter
		res := mustCall(t, p)
		if res.Target != 1 || len(res.Attempts) != 2 || res.Retry < hedgeAfter || slow.Load() != 0 {
			t.Fatalf("target %d, %+v", res.Target, res.Report)
		}
		if loser, winner := res.Attempts[0], res.Attempts[1]; !loser.Billable || loser.Hedge || winner.Billable || !winner.Hedge || winner.Err != nil {
			t.Errorf("attempts: %+v", res.Attempts)
		}
		if first, _ := slow.Times("m"); stream && first < hedgeAfter {
			t.Errorf("the loser's time is %v", first)
		}
	}
}

func TestFirstCallOutlivesItsHedge(t *testing.T) {
	for _, reply := range []sim.Reply{{FirstToken: never}, {Status: 503}, {Status: 400}} {
		other := serve(t, reply)
		first := serveFunc(t, func(sim.Call) sim.Reply {
			testenv.Eventually(t, "the hedge arrives", func() bool { return other.Count() == 1 })
			return sim.Reply{FirstToken: hedgeAfter}
		})
		p := plan(t, true, first, other)
		p.Hedge = hedgeAfter
		if res := mustCall(t, p); res.Status != 200 || res.Target != 0 || len(res.Attempts) != 2 || other.Load() != 0 {
			t.Errorf("got %d after %+v", res.Status, res.Attempts)
		}
	}
}

func TestHedgeRepeatsATargetRatherThanUseALastResort(t *testing.T) {
	s, other := serve(t, sim.Reply{FirstToken: never}, sim.Reply{}), serve(t, sim.Reply{})
	p := plan(t, true, s, other)
	p.Hedge, p.Targets[1].LastResort = hedgeAfter, true
	if res := mustCall(t, p); res.Target != 0 || s.Count() != 2 || other.Count() != 0 {
		t.Errorf("attempts: %+v", res.Attempts)
	}
}

func TestHedgesAreRationed(t *testing.T) {
	const calls = 60
	p := plan(t, true, serve(t, sim.Reply{FirstToken: 10 * time.Millisecond}))
	p.Hedge = time.Millisecond
	hedges := 0
	for range calls {
		_, report := outcome(t.Context(), p)
		hedges += len(report.Attempts) - 1
	}
	if hedges <= hedgeBurst || hedges > hedgeBurst+calls/callsPerHedge {
		t.Errorf("%d calls made %d hedges", calls, hedges)
	}
}

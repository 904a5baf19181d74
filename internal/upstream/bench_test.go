package upstream

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
)

// BenchmarkHedging sends the same traffic with and without hedging to two
// simulated upstreams. Each gives its first token in 20 to 40 ms, but takes
// 500 ms for 4% of calls. Two runs show the slow tail alone and with outages.
func BenchmarkHedging(b *testing.B) {
	for _, name := range []string{"tail", "outages"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				plainP99, plainCalls, plainFailed := simulateTraffic(b, 0, name == "outages")
				p99, calls, failed := simulateTraffic(b, 80*time.Millisecond, name == "outages")
				b.ReportMetric(plainP99.Seconds()*1e3, "p99-ms")
				b.ReportMetric(p99.Seconds()*1e3, "hedged-p99-ms")
				b.ReportMetric(100*(float64(calls)/float64(plainCalls)-1), "more-calls-%")
				b.ReportMetric(float64(plainFailed+failed), "failed")
			}
		})
	}
}

func simulateTraffic(b *testing.B, hedge time.Duration, outages bool) (p99 time.Duration, calls int, failed int64) {
	const callers, requests = 24, 4000
	var sent, failures atomic.Int64
	// In the second tenth of the run one upstream answers 503, and in the
	// seventh the other drops its connections.
	upstream := func(seed uint64, tenth int64, outage sim.Reply) *server {
		return serveFunc(b, func(c sim.Call) sim.Reply {
			if outages && sent.Load()*10/requests == tenth {
				return outage
			}
			random := rand.New(rand.NewPCG(seed, uint64(c.N)))
			if random.Float64() < 0.04 {
				return sim.Reply{Text: "slow", FirstToken: 500 * time.Millisecond}
			}
			return sim.Reply{Text: "fast", FirstToken: time.Duration(20+random.IntN(21)) * time.Millisecond}
		})
	}
	first, second := upstream(1, 1, sim.Reply{Status: 503}), upstream(2, 6, sim.Reply{Raw: roleEvent, Cut: true})
	p := plan(b, true, first, second)
	p.Hedge, p.Retries = hedge, 2
	reversed := p
	reversed.Targets = []Target{p.Targets[1], p.Targets[0]}

	waits := make([]time.Duration, requests)
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for i := sent.Add(1) - 1; i < requests; i = sent.Add(1) - 1 {
				began := time.Now()
				res, err := Call(context.Background(), []Plan{p, reversed}[i%2])
				if waits[i] = time.Since(began); err == nil {
					_, _ = readAll(res)
					_, err = res.Answer()
					res.Close()
				}
				if err != nil {
					failures.Add(1)
				}
			}
		})
	}
	group.Wait()
	slices.Sort(waits)
	return waits[requests*99/100], first.Count() + second.Count(), failures.Load()
}

// BenchmarkOverhead alternates Call with a bare RoundTrip to a local server
// that answers at once, and compares their medians. Call also parses the reply.
func BenchmarkOverhead(b *testing.B) {
	replies := map[string]string{
		"plain": `{"id":"1","model":"m","choices":[{"index":0,"message":{"role":"assistant","content":"` +
			strings.Repeat("word ", 100) + `"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":100}}`,
		"stream": roleEvent + strings.Repeat(tokenEvent, 20) + finishEvent + doneEvent,
	}
	for _, name := range []string{"plain", "stream"} {
		b.Run(name, func(b *testing.B) {
			p := plan(b, name == "stream", serveHandler(b, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				_, _ = io.WriteString(w, replies[name])
			}))
			ctx := b.Context()
			bare := func() {
				req, _ := p.Targets[0].Request(ctx)
				res, err := p.Transport.RoundTrip(req)
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, res.Body)
				res.Body.Close()
			}
			call := func() {
				res, err := Call(ctx, p)
				if err != nil {
					b.Fatal(err)
				}
				for err == nil {
					_, err = res.Next()
				}
				if res.Close(); !errors.Is(err, io.EOF) {
					b.Fatal(err)
				}
			}
			var times [2][]time.Duration
			for b.Loop() {
				for i, f := range []func(){bare, call} {
					began := time.Now()
					f()
					times[i] = append(times[i], time.Since(began))
				}
			}
			for i, unit := range []string{"bare-µs", "call-µs"} {
				slices.Sort(times[i])
				b.ReportMetric(times[i][len(times[i])/2].Seconds()*1e6, unit)
			}
			b.ReportMetric(testing.AllocsPerRun(200, bare), "bare-allocs")
			b.ReportMetric(testing.AllocsPerRun(200, call), "call-allocs")
		})
	}
}

package bench

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/internal/verify"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

func withModel(tb testing.TB) router.Config {
	model, err := semcache.Load(tb.Context(), hubtest.Model(tb, hub.Default), nil)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { model.Close() })
	return router.Config{Upstream: "http://127.0.0.1:1/v1", Semantic: router.Semantic{Embedder: model}}
}

func TestFittedWeightsGainHitsAndKeepTheFirmRules(t *testing.T) {
	c, traffic := withModel(t), Sample()
	// Labels that say the rules are wrong must not turn them off.
	topics := []string{"return_14", "return_60", "notifications_on", "notifications_off"}
	traffic.requests = slices.DeleteFunc(traffic.requests, func(q *request) bool {
		if i := slices.Index(topics, q.class); i >= 0 {
			q.class = topics[i&^1]
		}
		return !slices.Contains(append(topics, "refund_time", "payment_methods", "shipping_cost"), q.class)
	})
	for _, q := range traffic.requests {
		q.at = traffic.requests[0].at
	}
	b := open(t, traffic, Options{})
	e, err := b.embedderFor(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	weights, err := e.Fit(b.labels.groups(traffic.requests))
	if err != nil {
		t.Fatal(err)
	}
	shipped, fitted, loosest := c, c, c
	shipped.Semantic.MinScore = 0.95
	fitted.Semantic.MinScore, fitted.Fitted.Verifier = 0.95, weights
	loosest.Semantic.MinScore, loosest.Fitted.Verifier = 1e-6, weights
	runs, err := b.runAll(t.Context(), "", traffic.requests, []trial{{config: shipped}, {config: fitted}, {config: loosest}})
	if err != nil {
		t.Fatal(err)
	}
	if before, after := len(runs[0].matches), len(runs[1].matches); after <= before {
		t.Errorf("%d hits with the shipped score, and %d with the fitted one", before, after)
	}
	for _, m := range runs[2].matches {
		if why := verify.Conflict(verify.Read(m.asked.question), verify.Read(m.stored.question)); why != "" {
			t.Errorf("%q got the answer to %q, though %s", m.asked.question, m.stored.question, why)
		}
	}
	for _, damaged := range []string{"AAAA", weights[:len(weights)/8*4], "?"} {
		fitted.Fitted.Verifier = damaged
		if _, err := router.New(fitted); err == nil || !strings.Contains(err.Error(), "fitted.verifier") {
			t.Errorf("damaged weights gave %v", err)
		}
	}
}

func readData(tb testing.TB, name string) string {
	text, err := os.ReadFile(testenv.Data(tb, name))
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

// BenchmarkSweep sets 100 settings on a whole file beside one replay. Each starts by embedding it.
func BenchmarkSweep(b *testing.B) {
	c, traffic := withModel(b), read(b, readData(b, "cache/banking77.stream.dev.jsonl"))
	for b.Loop() {
		began := time.Now()
		if _, err := open(b, traffic, Options{}).Replay(b.Context(), c); err != nil {
			b.Fatal(err)
		}
		replayed := time.Now()
		if _, err := open(b, traffic, Options{}).runAll(b.Context(), "", traffic.requests, dial(c, true, "", 100)); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(replayed.Sub(began).Seconds(), "s/replay")
		b.ReportMetric(time.Since(replayed).Seconds()/replayed.Sub(began).Seconds(), "replays/sweep")
	}
}

// BenchmarkGrowth replays a request a second. A made-up order name in each keeps the texts apart.
func BenchmarkGrowth(b *testing.B) {
	c, base := withModel(b), read(b, readData(b, "cache/banking77.stream.train.jsonl")).requests
	for _, rows := range []int{10_000, 100_000} {
		var text strings.Builder
		for i := range rows {
			q := base[i%len(base)]
			fmt.Fprintf(&text, `{"time":%d,"prompt":%q,"class":%q}`+"\n", 1_800_000_000+i, name(i/len(base))+": "+strings.Join(strings.Fields(q.question), " "), q.class)
		}
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			for b.Loop() {
				bench := open(b, read(b, text.String()), Options{})
				r, err := bench.Replay(b.Context(), c)
				if err != nil || r.Runs[0].Outcomes[account.Semantic] == 0 {
					b.Fatal(r, err)
				}
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.HeapSys)/1e6, "peak-heap-MB")
			}
		})
	}
}

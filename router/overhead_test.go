package router

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/semcache"
)

// The default model reads 32 tokens in the first. No firm rule tells them apart, so refusing one
// as an answer to the other takes the token vectors of both.
const (
	missQuestion = "What is the daily limit for cash withdrawals from a machine abroad with my debit card, and how can I raise it in the app?"
	nearQuestion = "Abroad, how can I raise cash in the app, and what daily withdrawal limit does a debit card machine have?"
)

func defaultModel(b *testing.B) *semcache.Model {
	model, err := semcache.Load(b.Context(), hubtest.Model(b, hub.Default), nil)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { model.Close() })
	return model
}

// percentile is in microseconds.
func percentile(times []time.Duration, p int) float64 {
	slices.Sort(times)
	return times[len(times)*p/100].Seconds() * 1e6
}

// BenchmarkMissOverhead times a miss that is stored, with the semantic layer and without, and the
// bare embedding of its question, in turns. The upstream answers at once and whole, so storing
// counts too. It reports the medians' difference over the embedding's.
func BenchmarkMissOverhead(b *testing.B) {
	model := defaultModel(b)
	for _, c := range []struct {
		name           string
		others         int
		near, restored bool
	}{
		{name: "empty scope"},
		{name: "large scope", others: 100_000},
		{name: "candidate", near: true},
		{name: "restored candidate", near: true, restored: true},
	} {
		b.Run(c.name, func(b *testing.B) {
			config := Config{Upstream: "http://upstream.test/v1", Transport: inMemory{&sim.Provider{}}, Semantic: Semantic{Embedder: model}}
			on := readyRouter(b, config)
			config.Semantic = Semantic{Strictness: semcache.Off}
			off, sem := readyRouter(b, config), on.cache.semantic.Load()

			timeChat(b, on, "http://sooner", "", nearQuestion, "")
			near := on.cache.exact.Values()[0]
			q, err := sem.Embed(b.Context(), nearQuestion)
			if err != nil {
				b.Fatal(err)
			}
			if !c.near {
				sem.Remove(near)
			}
			fillScope(b, sem, near, q.MarshalVector(), c.others)

			miss := func(r *Router) time.Duration {
				header, took := timeChat(b, r, "http://sooner", "", missQuestion, "")
				if header.Get("Sooner-Decision") != "direct" || r == on && strings.Contains(header.Get("Sooner-Reason"), "no similar") == c.near {
					b.Fatal("not the miss that was meant: ", header)
				}
				if err := r.InvalidateID(header.Get("Sooner-Id")); err != nil {
					b.Fatal(err)
				}
				r.Sweep()
				return took
			}
			var with, without, bare []time.Duration
			for b.Loop() {
				if c.restored {
					_ = sem.Restore(near.scope, nearQuestion, q.MarshalVector(), near)
				}
				with, without = append(with, miss(on)), append(without, miss(off))
				began := time.Now()
				_, _ = model.Embed(b.Context(), missQuestion)
				bare = append(bare, time.Since(began))
			}
			added, embedding := percentile(with, 50)-percentile(without, 50), percentile(bare, 50)
			b.ReportMetric(added, "added-µs")
			b.ReportMetric(embedding, "embedding-µs")
			b.ReportMetric(added/embedding, "ratio")
			b.ReportMetric((percentile(with, 0)-percentile(without, 0))/percentile(bare, 0), "ratio-of-least") // for a busy machine
		})
	}
}

// fillScope puts random vectors beside an entry. They are a graph's worst case: no search narrows.
func fillScope(b *testing.B, sem *semcache.Cache[*entry], beside *entry, vector []byte, n int) {
	random := rand.New(rand.NewPCG(1, 2))
	for range n {
		for i := range 384 {
			vector[len(vector)-1-i] = byte(random.IntN(255) - 127)
		}
		if err := sem.Restore(beside.scope, "", vector, &entry{}); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkOverload has 64 callers ask new questions over sockets, several times faster than they can
// be embedded, while one more repeats a stored question. It reports how long exact hits take, and
// misses beyond the upstream's own time, with the semantic layer and without. Try -cpu 1,2.
func BenchmarkOverload(b *testing.B) {
	const callers, upstreamTime = 64, 40 * time.Millisecond
	for _, semantic := range []Semantic{{Strictness: semcache.Off}, {Strictness: semcache.Balanced, Embedder: defaultModel(b)}} {
		b.Run(string(semantic.Strictness), func(b *testing.B) {
			provider := httptest.NewServer(&sim.Provider{Reply: func(sim.Call) sim.Reply { return sim.Reply{FirstToken: upstreamTime} }})
			defer provider.Close()
			server := httptest.NewServer(readyRouter(b, Config{Upstream: provider.URL + "/v1", Semantic: semantic}))
			defer server.Close()
			client := &http.Transport{MaxIdleConnsPerHost: callers + 1}
			defer client.CloseIdleConnections()
			timeChat(b, client, server.URL, "", missQuestion, "")

			var stop atomic.Bool
			var load sync.WaitGroup
			var mu sync.Mutex
			var hits, misses []time.Duration
			var shed int
			for caller := range callers {
				load.Go(func() {
					time.Sleep(upstreamTime * time.Duration(caller) / callers)
					for i := 0; i == 0 || !stop.Load(); i++ {
						header, took := timeChat(b, client, server.URL, fmt.Sprint(caller, i), missQuestion, "")
						mu.Lock()
						if misses = append(misses, took-upstreamTime); strings.Contains(header.Get("Sooner-Reason"), semcache.ErrBusy.Error()) {
							shed++
						}
						mu.Unlock()
					}
				})
			}
			for b.Loop() {
				time.Sleep(time.Millisecond)
				header, took := timeChat(b, client, server.URL, "", missQuestion, "")
				if hits = append(hits, took); header.Get("Sooner-Decision") != "exact" {
					b.Error("not an exact hit: ", header)
				}
			}
			stop.Store(true)
			load.Wait()
			for _, p := range []int{50, 99} {
				b.ReportMetric(percentile(hits, p), fmt.Sprintf("hit-p%d-µs", p))
				b.ReportMetric(percentile(misses, p), fmt.Sprintf("miss-p%d-µs", p))
			}
			b.ReportMetric(float64(len(misses))/b.Elapsed().Seconds(), "misses/s")
			b.ReportMetric(float64(shed)/b.Elapsed().Seconds(), "shed/s")
		})
	}
}

package router

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
)

// Maps double as they grow, so they are as full at this default as at a million.
var footprintEntries = flag.Int("entries", 125_000, "entries that BenchmarkFootprint stores")

// hashEmbedder makes vectors of the default model's size at next to no cost. They vary in few
// places, so that their graph is quick to build.
type hashEmbedder struct{}

func (hashEmbedder) Name() string { return "hash" }

func (hashEmbedder) Embed(_ context.Context, text string) ([]float32, error) {
	vector, random := make([]float32, 384), rand.New(rand.NewPCG(xxhash.Sum64String(text), 0))
	for i := range 6 {
		vector[i] = random.Float32() - 0.5
	}
	return vector, nil
}

// inMemory is a transport with no socket between it and its handler.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, req)
	return w.Result(), nil
}

func readyRouter(b *testing.B, c Config) *Router {
	r, err := New(c)
	if err == nil {
		b.Cleanup(func() { r.Close() })
		err = r.Ready(b.Context())
	}
	if err != nil {
		b.Fatal(err)
	}
	return r
}

// timeChat sends a question and returns the response's headers, and how long they took.
func timeChat(b *testing.B, via http.RoundTripper, base, system, question, cacheControl string) (http.Header, time.Duration) {
	body := fmt.Sprintf(`{"model":"gpt-6-luna","messages":[{"role":"system","content":%q},{"role":"user","content":%q}]}`, system, question)
	req, _ := http.NewRequest(http.MethodPost, base+"/v1/chat/completions", strings.NewReader(body))
	req.Header.Set("Cache-Control", cacheControl)
	began := time.Now()
	res, err := via.RoundTrip(req)
	took := time.Since(began)
	if err != nil {
		b.Error(err)
		return nil, took
	}
	defer res.Body.Close()
	if _, err = io.Copy(io.Discard, res.Body); err != nil || res.StatusCode != http.StatusOK {
		b.Error(res.Status, err)
	}
	return res.Header, took
}

// BenchmarkFootprint fills a router through its pipeline and reports bytes an entry, beyond the
// question and the answer's body: the live heap; its growth over the second half, which leaves out
// what is of fixed size; what max_memory is charged; and the most that the process held of the
// system's memory, with the collector's headroom.
func BenchmarkFootprint(b *testing.B) {
	n := *footprintEntries
	for _, perScope := range []int{n, 1} {
		b.Run(fmt.Sprint(perScope, " to a scope"), func(b *testing.B) {
			for b.Loop() {
				r := readyRouter(b, Config{
					Upstream: "http://upstream.test/v1", Transport: inMemory{&sim.Provider{}},
					MaxMemory: 1 << 40, MaxDisk: 1 << 42, Semantic: Semantic{Embedder: hashEmbedder{}},
				})
				base := testenv.HeapBytes()
				debug.FreeOSMemory()
				heldBefore, held, atHalf := heldBytes(), 0, 0
				for i := range n {
					if i == n/2 {
						atHalf = testenv.HeapBytes() - textBytes(r)
					}
					timeChat(b, r, "http://sooner", fmt.Sprint("Chat ", i/perScope), fmt.Sprint("Where is order ", i, "?"), "no-cache")
					if i%1000 == 0 {
						held = max(held, heldBytes()-heldBefore)
					}
				}
				text, indexed := textBytes(r), r.cache.semantic.Load().Len()
				entries, charged := r.cache.exact.Size()
				if entries != n || indexed != n {
					b.Fatalf("%d entries were stored and %d indexed, of %d", entries, indexed, n)
				}
				live := testenv.HeapBytes() - text
				b.ReportMetric(float64(live-base)/float64(n), "live-B/entry")
				b.ReportMetric(float64(live-atHalf)/float64(n-n/2), "growth-B/entry")
				b.ReportMetric(float64(int(charged)-text)/float64(n), "charged-B/entry")
				b.ReportMetric(float64(held-text)/float64(n), "held-B/entry")
				b.ReportMetric(float64(text)/float64(n), "text-B/entry")
			}
		})
	}
}

func textBytes(r *Router) (n int) {
	for _, e := range r.cache.exact.Values() {
		n += len(e.question) + len(e.answer.Body)
	}
	return n
}

func heldBytes() int {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

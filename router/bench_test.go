package router_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

// BenchmarkExactHit is the package's cost, with no socket.
func BenchmarkExactHit(b *testing.B) {
	for _, size := range []int{100, 1000, 30_000, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			r, err := router.New(router.Config{Upstream: newUpstream(b).url, Semantic: exactOnly})
			if err != nil {
				b.Fatal(err)
			}
			defer r.Close()
			body, _ := json.Marshal(chat(say("system", strings.Repeat("Be helpful. ", size/12)), easy, object{"model": "gpt-6-luna"}))
			req, _ := http.NewRequest(http.MethodPost, "http://sooner/v1/chat/completions", nil)
			req.Header.Set("Authorization", "Bearer key")
			req.ContentLength = int64(len(body))
			b.ReportAllocs()
			for b.Loop() {
				req.Body = io.NopCloser(bytes.NewReader(body))
				if res, err := r.RoundTrip(req); err != nil || res.StatusCode != http.StatusOK {
					b.Fatal(res, err)
				}
			}
			if r.Stats().Calls != 1 {
				b.Fatal("these were not hits")
			}
		})
	}
}

// cachingReplica simulates a server with a prefix cache: it reads one prompt at a time, at 4 µs for each
// byte that it does not hold, and holds 640 KB in blocks, least recently used out.
func cachingReplica() http.Handler {
	const block = 256
	held, _ := lru.New[uint64, bool](640 << 10 / block)
	var reading sync.Mutex
	return &sim.Provider{Reply: func(c sim.Call) sim.Reply {
		reading.Lock()
		defer reading.Unlock()
		prompt, cold := xxhash.New(), len(c.Body)
		for piece := range slices.Chunk(c.Body, block) {
			_, _ = prompt.Write(piece)
			if _, warm := held.Get(prompt.Sum64()); warm {
				cold -= len(piece)
			}
			held.Add(prompt.Sum64(), true)
		}
		time.Sleep(time.Duration(cold) * 4 * time.Microsecond)
		return sim.Reply{Text: strings.Repeat("word ", 10), FirstToken: 5 * time.Millisecond, PerToken: 2 * time.Millisecond}
	}}
}

// BenchmarkReplicas plays the same conversations against four simulated replicas, chosen by Sooner
// and then in turn.
func BenchmarkReplicas(b *testing.B) {
	play := func(roundRobin bool) (median float64) {
		var urls []string
		for range 4 {
			server := httptest.NewServer(cachingReplica())
			defer server.Close()
			urls = append(urls, server.URL)
		}
		g := newRig(b, router.Config{Upstreams: map[string]router.Upstream{"default": {Replicas: []string{urls[1] + "/v1", urls[2] + "/v1", urls[3] + "/v1"}}}, Upstream: urls[0] + "/v1"})
		var next atomic.Int64
		var mu sync.Mutex
		var waits []time.Duration
		var users sync.WaitGroup
		for user := range 48 {
			users.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(user)))
				turns := []any{say("system", strings.Repeat("Shared rules. ", 150)), fmt.Sprint(user, strings.Repeat(" A document.", 400+random.IntN(800))), streamed}
				for turn := range 8 {
					time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
					base := g.url
					if roundRobin {
						base = urls[next.Add(1)%4]
					}
					body, _ := json.Marshal(chat(turns...))
					began := time.Now()
					res, err := g.client.Post(base+"/v1/chat/completions", "application/json", bytes.NewReader(body))
					if err != nil {
						b.Error(err)
						return
					}
					for seen, buf := []byte{}, make([]byte, 4096); err == nil && !bytes.Contains(seen, []byte("word")); {
						var n int
						n, err = res.Body.Read(buf)
						seen = append(seen, buf[:n]...)
					}
					mu.Lock()
					waits = append(waits, time.Since(began))
					mu.Unlock()
					_, _ = io.Copy(io.Discard, res.Body)
					res.Body.Close()
					turns = append(turns, say("assistant", strings.Repeat("An answer. ", 100)), fmt.Sprint("Question ", turn))
				}
			})
		}
		users.Wait()
		slices.Sort(waits)
		return waits[len(waits)/2].Seconds() * 1000
	}
	for b.Loop() {
		sooner, inTurn := play(false), play(true)
		b.ReportMetric(sooner, "sooner-ms")
		b.ReportMetric(inTurn, "round-robin-ms")
		b.ReportMetric(sooner/inTurn, "ratio")
	}
}

//go:build unix

package router_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
)

var soakRequests = flag.Int("soak", 1000, "how many requests TestMixedTrafficLeavesNothingBehind sends")

// moody answers as the first word of the question says.
func moody(c sim.Call) sim.Reply {
	switch mood, _, _ := strings.Cut(c.Question, " "); mood {
	case "slow":
		return sim.Reply{PerToken: time.Millisecond}
	case "stalled":
		return sim.Reply{Gate: make(chan struct{})}
	case "vanishing":
		return sim.Reply{Cut: true}
	case "failing":
		return sim.Reply{Status: http.StatusServiceUnavailable}
	}
	return sim.Reply{Text: strings.Repeat("answer", 150)}
}

type soak struct {
	*router.Router
	server *httptest.Server
	client *http.Client
}

// one sends the nth request. Errors are the point of many, and the totals show that the rest worked.
func (s soak) one(ctx context.Context, n int, rng *rand.Rand) {
	question, stream, path := fmt.Sprintf("Where is parcel %d of order %d?", n, rng.Uint32()), rng.IntN(5) == 0, "/v1/chat/completions"
	leaves := false
	switch kind := rng.IntN(100); {
	case kind < 45:
		question = fmt.Sprintf("Where is parcel %d?", rng.IntN(20))
	case kind < 50:
		question = fmt.Sprintf("where is parcel %d", rng.IntN(20))
	case kind < 58:
		question = []string{"slow ", "stalled ", "vanishing ", "failing "}[kind%4] + question
	case kind < 60:
		question, stream, leaves = "stalled "+question, true, true
	case kind < 62:
		path = "/v1/other/chat"
	case kind < 63:
		if conn, err := net.Dial("tcp", s.server.Listener.Addr().String()); err == nil {
			fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: sooner\r\nContent-Length: 9999\r\n\r\n{", path)
			conn.Close()
		}
		return
	case kind < 64 && rng.IntN(10) == 0:
		_ = s.InvalidateTag(fmt.Sprint(rng.IntN(1000)))
	}
	body := fmt.Sprintf(`{"model":"m","stream":%t,"messages":[{"role":"user","content":%q}]}`, stream, question)
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.server.URL+path, strings.NewReader(body))
	if len(question) > 20 { // a new one, from a new tenant now and then
		req.Header = http.Header{"Sooner-Tags": {fmt.Sprint(n % 1000)}, "Sooner-Tenant": {fmt.Sprint(n / 100)}, "Sooner-Label": {fmt.Sprint(n)}}
	}
	res, err := s.client.Do(req)
	if err != nil {
		return
	}
	defer res.Body.Close()
	if !leaves {
		_, _ = io.Copy(io.Discard, res.Body)
	}
}

// descriptors counts the open ones.
func descriptors() int {
	open, _ := os.ReadDir("/dev/fd")
	return len(open)
}

func TestMixedTrafficLeavesNothingBehind(t *testing.T) {
	const callers = 32
	stretches := min(max(*soakRequests/1000, 4), 10)
	limit := int64(min(128**soakRequests, 32<<20)) // which the first stretch or two fill
	provider := httptest.NewServer(&sim.Provider{Reply: moody})
	defer provider.Close()
	r, err := router.New(router.Config{
		Upstream: provider.URL + "/v1", DataDir: t.TempDir(), MaxMemory: limit, Retries: new(0), Logger: slog.New(slog.DiscardHandler),
		Timeouts: router.Timeouts{Total: 200 * time.Millisecond}, Semantic: router.Semantic{Embedder: &hashed{name: "a"}},
	})
	g := &rig{t: t}
	g.ok(err)
	defer r.Close()
	g.ok(r.Ready(t.Context()))
	s := soak{r, httptest.NewServer(r), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}}
	defer s.server.Close()

	goroutines, files, settled := runtime.NumGoroutine(), descriptors(), 0
	for stretch := range stretches {
		var sending sync.WaitGroup
		for caller := range callers {
			sending.Go(func() {
				rng, each := rand.New(rand.NewPCG(uint64(stretch), uint64(caller))), *soakRequests/stretches
				for n := caller; n < each; n += callers {
					s.one(t.Context(), stretch*each+n, rng)
				}
			})
		}
		sending.Wait()
		// Only idle connections are closed from outside. One that a call still held would be counted.
		s.client.CloseIdleConnections()
		tables := func() int { return int(r.Stats().DiskBytes >> 21) } // each holds a descriptor
		g.eventually("goroutines and descriptors to be given back", func() bool {
			provider.Config.SetKeepAlivesEnabled(false)
			defer provider.Config.SetKeepAlivesEnabled(true)
			return runtime.NumGoroutine() <= goroutines+4 && descriptors() <= files+4+tables()
		})
		heap, stats := testenv.HeapBytes(), r.Stats()
		// Once it has written a table Badger keeps buffers of 16 MiB, and frees one every two idle seconds.
		for before := math.MaxInt; stats.DiskBytes > 8<<20 && heap < before-1<<20; before, heap = heap, testenv.HeapBytes() {
			time.Sleep(5 * time.Second)
		}
		t.Logf("%d requests: heap %.1f MiB, %d goroutines, %d descriptors, disk %.1f MiB, %d entries",
			(stretch+1)**soakRequests/stretches, float64(heap)/(1<<20), runtime.NumGoroutine(), descriptors(), float64(stats.DiskBytes)/(1<<20), stats.Entries)
		if stretch < stretches/2 {
			settled = max(settled, heap)
		} else if slack := 2<<20 + int(limit)/2; heap > settled+slack {
			t.Errorf("the heap grew from %d to %d bytes", settled, heap)
		}
		if stats.DiskBytes > 3*limit+96<<20 {
			t.Errorf("the store takes %d bytes", stats.DiskBytes)
		}
	}
	stats := r.Stats()
	t.Logf("%v", stats.Outcomes)
	if stored := stats.Outcomes[router.OutcomeDirect]; stats.Outcomes[router.OutcomeExact] == 0 || int64(stats.Entries) > stored/2 || stats.Degraded != nil {
		t.Errorf("want hits, evictions and health: %d entries, %v, %q", stats.Entries, stats.Outcomes, stats.Degraded)
	}
}

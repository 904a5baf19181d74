//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/internal/valkeytest"
)

var fleetRounds = flag.Int("fleet-rounds", 1, "how often the fleet goes through its failures")

// A fleetLoad asks popular and rare questions of whichever daemons are alive, and purges a tag now and
// then. An answer says when its call began, which shows whether it is older than a purge.
type fleetLoad struct {
	t     *testing.T
	nodes []atomic.Pointer[server]
	pause time.Duration

	mu       sync.Mutex
	purges   map[string][]purge
	requests int
	refused  int           // purges
	worstLag time.Duration // from a purge's return to a request that got what it had purged
}

type purge struct{ began, returned time.Time }

var askedAt = regexp.MustCompile(`asked@(\d+)`)

// run makes n requests, or fewer if told to stop, and returns the share that made no call.
func (l *fleetLoad) run(seed uint64, n int64, stop *atomic.Bool) float64 {
	const workers, questions, tags, purgeEvery = 6, 400, 8, 250
	var sent, hits atomic.Int64
	var running sync.WaitGroup
	for worker := range uint64(workers) {
		random := rand.New(rand.NewPCG(seed, worker))
		popular := rand.NewZipf(random, 1.1, 4, questions-1)
		running.Go(func() {
			for range n / workers {
				if stop.Load() {
					return
				}
				node, question := &l.nodes[random.IntN(3)%len(l.nodes)], popular.Uint64()
				if i := sent.Add(1); i%purgeEvery == 0 {
					l.purge(node, fmt.Sprint("tag-", i/purgeEvery%tags), &running)
				}
				if l.ask(node, question, fmt.Sprint("tag-", question%tags)) {
					hits.Add(1)
				}
				time.Sleep(l.pause)
			}
		})
	}
	running.Wait()
	return float64(hits.Load()) / float64(sent.Load())
}

// post fails the test if a daemon that is still alive gives no whole response.
func (l *fleetLoad) post(node *atomic.Pointer[server], path, body, tag string) (res *http.Response, text []byte) {
	s := node.Load()
	if s == nil {
		return nil, nil
	}
	req, _ := http.NewRequest(http.MethodPost, s.url+path, strings.NewReader(body))
	req.Header = http.Header{"Sooner-Tags": {tag}, "Content-Type": {"application/json"}}
	res, err := s.client.Do(req)
	if err == nil {
		defer res.Body.Close()
		text, err = io.ReadAll(res.Body)
	}
	if err == nil {
		return res, text
	} else if node.Load() == s {
		l.t.Errorf("a live daemon failed: %v", err)
	}
	return nil, nil
}

func (l *fleetLoad) purge(node *atomic.Pointer[server], tag string, running *sync.WaitGroup) {
	running.Go(func() {
		began := time.Now()
		res, _ := l.post(node, "/sooner/invalidate", `{"tag":"`+tag+`"}`, tag) //nolint:bodyclose // post has
		l.mu.Lock()
		defer l.mu.Unlock()
		if res != nil && res.StatusCode == http.StatusOK {
			l.purges[tag] = append(l.purges[tag], purge{began, time.Now()})
		} else {
			l.refused++
		}
	})
}

func (l *fleetLoad) ask(node *atomic.Pointer[server], question uint64, tag string) (hit bool) {
	began := time.Now()
	res, text := l.post(node, chatPath, chatBody("m", fmt.Sprint("Question ", question), question%2 == 0), tag) //nolint:bodyclose // post has
	if res == nil {
		return false
	}
	found := askedAt.FindSubmatch(text)
	if res.StatusCode != http.StatusOK || found == nil {
		l.t.Errorf("a live daemon answered %d: %s", res.StatusCode, text)
		return false
	}
	nanos, _ := strconv.ParseInt(string(found[1]), 10, 64)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests++
	for _, p := range l.purges[tag] {
		if time.Unix(0, nanos).Before(p.began) {
			l.worstLag = max(l.worstLag, began.Sub(p.returned))
		}
	}
	return res.Header.Get("Sooner-Decision") != "direct"
}

func TestAFleetUnderLoadOutlastsTheLossOfANodeAndOfItsStore(t *testing.T) {
	const bound = time.Second // the default
	u, store := newUser(t), valkeytest.Start(t)
	provider := httptest.NewServer(&sim.Provider{Reply: func(sim.Call) sim.Reply {
		return sim.Reply{Text: fmt.Sprint("asked@", time.Now().UnixNano()), FirstToken: 5 * time.Millisecond}
	}})
	t.Cleanup(provider.Close)
	start := func(name string, flags ...string) *server {
		return u.serve([]string{"--upstream", provider.URL + "/v1", "--socket", u.path(name + ".sock"), "--data-dir", u.path(name)}, flags)
	}
	fleet := &fleetLoad{t: t, nodes: make([]atomic.Pointer[server], 3), pause: 4 * time.Millisecond, purges: map[string][]purge{}}
	var links []*valkeytest.Link
	for i := range fleet.nodes {
		links = append(links, valkeytest.NewLink(t, store.Addr))
		fleet.nodes[i].Store(start(fmt.Sprint("node", i), "--store", links[i].URL()))
	}
	awaitRecovery := func() {
		for i := range fleet.nodes {
			if s := fleet.nodes[i].Load(); s != nil {
				testenv.Eventually(t, "recovery", func() bool { return s.post("/sooner/invalidate", `{"tag":"none"}`, jsonBody()).status == http.StatusOK })
			}
		}
	}

	var stop atomic.Bool
	var loading sync.WaitGroup
	defer loading.Wait()
	defer stop.Store(true)
	loading.Go(func() { fleet.run(1, math.MaxInt64, &stop) })
	for round := range *fleetRounds {
		victim, unlucky := round%3, (round+1)%3
		time.Sleep(bound / 2)
		store.Do("SAVE")
		fleet.nodes[victim].Swap(nil).kill()
		time.Sleep(bound / 2)
		store.Restart() // with a snapshot that lacks the latest purges
		awaitRecovery()
		time.Sleep(bound / 2)
		links[unlucky].Cut(true)
		time.Sleep(2 * bound)
		for _, link := range links {
			link.Cut(true)
		}
		time.Sleep(3 * bound / 2)
		mentions(t, fleet.nodes[unlucky].Load().get("/readyz", nil).body, "degraded", "serving no hits")
		for _, link := range links {
			link.Cut(false)
		}
		fleet.nodes[victim].Store(start(fmt.Sprint("node", victim), "--store", links[victim].URL()))
		awaitRecovery()
	}
	stop.Store(true)
	loading.Wait()

	// The same requests and purges, at the same pace: the first run leaves both caches in one state.
	alone := &fleetLoad{t: t, nodes: make([]atomic.Pointer[server], 1), pause: fleet.pause, purges: map[string][]purge{}}
	alone.nodes[0].Store(start("alone"))
	var rates [2]float64
	for i, l := range []*fleetLoad{fleet, alone} {
		loading.Go(func() {
			l.run(2, 2000, new(atomic.Bool))
			rates[i] = l.run(3, 4000*int64(*fleetRounds), new(atomic.Bool))
		})
	}
	loading.Wait()
	t.Logf("%d requests; %d purges refused; a purged answer was served up to %v after; hit rate %.1f%%, and %.1f%% alone",
		fleet.requests, fleet.refused, fleet.worstLag.Round(time.Millisecond), 100*rates[0], 100*rates[1])
	if fleet.worstLag > bound || alone.worstLag > 0 || fleet.refused == 0 || math.Abs(rates[0]-rates[1]) > 0.02 {
		t.Errorf("want no lag past %v, none alone (%v), some purges refused, and hit rates within 2 points", bound, alone.worstLag)
	}
}

func jsonBody() http.Header { return http.Header{"Content-Type": {"application/json"}} }

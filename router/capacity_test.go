package router_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
)

// hashed is an embedder that is quick enough to fill a cache with: a bag of words.
type hashed struct {
	name  string
	calls atomic.Int64
	hang  atomic.Bool
}

func (h *hashed) Name() string { return h.name }

func (h *hashed) Embed(ctx context.Context, text string) ([]float32, error) {
	if h.calls.Add(1); h.hang.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	vector := make([]float32, 128)
	for word := range strings.FieldsSeq(strings.ToLower(strings.Trim(text, "?!."))) {
		seed := uint32(len(h.name))
		for _, c := range word {
			seed = seed*16777619 ^ uint32(c)
		}
		for i := range vector {
			seed = seed*1664525 + 1013904223
			vector[i] += float32(seed>>31) - 0.5
		}
	}
	return vector, nil
}

// churn sends ten times what fits in the limit, and later lets everything expire. It calls measure
// before, between and after.
func churn(t trial, limit, capacity int, measure func(*rig)) {
	upstream := httptest.NewServer(&sim.Provider{Reply: func(sim.Call) sim.Reply { return sim.Reply{Text: strings.Repeat("x", limit/capacity)} }})
	defer upstream.Close()
	g := t.rig(router.Config{Upstream: upstream.URL + "/v1", MaxMemory: int64(limit), Semantic: router.Semantic{Embedder: &hashed{name: "a"}}})
	g.ok(g.Ready(t.Context()))
	found := func(text string, i int, h header) bool {
		res, err := g.post(t.Context(), chat(fmt.Sprint(text, i)), h)
		g.ok(err)
		defer res.Body.Close()
		_, err = io.Copy(io.Discard, res.Body)
		return err == nil && res.StatusCode == http.StatusOK
	}
	found("Where is parcel ", 0, nil)
	measure(g)
	for i := 1; i < 10*capacity; i++ {
		found("Where is parcel ", i, nil)
	}
	full, survivors := g.Stats(), 0
	onlyCached := header{"Cache-Control": "only-if-cached"}
	for i := range 10 * capacity {
		if exact := found("Where is parcel ", i, onlyCached); exact != found("where is parcel ", i, onlyCached) {
			t.Fatalf("only one layer has parcel %d", i)
		} else if exact {
			survivors++
		}
	}
	if survivors != full.Entries || survivors < capacity*8/10 || full.MemoryBytes > int64(limit) {
		t.Fatalf("found %d of %d entries, in %d bytes", survivors, full.Entries, full.MemoryBytes)
	}
	measure(g)

	g.advance(2 * time.Hour)
	g.ok(g.InvalidateTag("none")) // brings the sweep forward
	g.eventually("the sweep", func() bool { return g.Stats().MemoryBytes == 0 })
	measure(g)
}

func churnAndExpiryGiveMemoryBack(t trial) { churn(t, 64<<10, 5, func(*rig) {}) }

// The suite goes by the books, and this shows that the heap agrees with them.
func TestChurnAndExpiryGiveTheHeapBack(t *testing.T) {
	const limit = 4 << 20
	churnAndExpiryGiveMemoryBack(chatInMemory(t)) // loads what the process loads only once
	var heap []int
	churn(chatInMemory(t), limit, 50, func(g *rig) {
		g.decisions = map[string]router.Decision{}
		heap = append(heap, testenv.HeapBytes())
	})
	if full, left := heap[1]-heap[0], heap[2]-heap[0]; full > 2*limit || left > limit/4 { // the log of decisions stays
		t.Errorf("the heap grew by %d bytes, of which %d are left", full, left)
	}
}

// reopenedSmaller returns a rig that held forty entries, and has restarted with room for half.
func reopenedSmaller(t trial) *rig {
	g := t.rig(router.Config{})
	for i := range 40 {
		g.want("direct", chat(fmt.Sprint(i)))
	}
	g.config.MaxMemory = g.Stats().MemoryBytes / 2
	g.wantHalfAfterARestart()
	return g
}

func (g *rig) wantHalfAfterARestart() {
	g.config.Semantic = router.Semantic{Embedder: &hashed{name: "a"}}
	g.restart()
	g.ok(g.Ready(g.t.Context()))
	if n := g.Stats().Entries; n < 18 || n > 20 {
		g.t.Errorf("%d entries", n)
	}
}

func reopeningSmallerTrims(t trial) { reopenedSmaller(t) }

func whatIsTrimmedLeavesTheStore(t trial) {
	g := reopenedSmaller(t)
	g.config.MaxMemory = 0
	g.wantHalfAfterARestart()
}

// A reopening is a restart with an embedder, and how often that must then embed the one stored question.
type reopening struct {
	embedder   string
	embeddings int64
}

func reopen(t trial, reopenings ...reopening) {
	first := &hashed{name: "a"}
	g := t.rig(router.Config{Semantic: router.Semantic{Embedder: first}})
	g.ok(g.Ready(t.Context()))
	selfCheck := first.calls.Load()
	g.want("direct", chat(question))
	for _, r := range reopenings {
		next := &hashed{name: r.embedder}
		g.config.Semantic.Embedder = next
		g.restart()
		g.ok(g.Ready(t.Context()))
		if got := next.calls.Load() - selfCheck; got != r.embeddings {
			t.Errorf("%s: %d embeddings, want %d", r.embedder, got, r.embeddings)
		}
		g.want("semantic", chat(strings.ToLower(question)))
	}
}

func vectorsAreKeptAndNeverMixed(t trial) { reopen(t, reopening{"a", 0}, reopening{"other", 1}) }

func aNewEmbeddersVectorsReplaceTheOld(t trial) {
	reopen(t, reopening{"other", 1}, reopening{"other", 0})
}

func TestVectorsOfTwoRealModelsAreNeverMixed(t *testing.T) {
	g := newRig(t, router.Config{DataDir: t.TempDir(), Semantic: router.Semantic{Embedder: &hashed{name: "a"}}})
	g.ok(g.Ready(t.Context()))
	g.want("direct", chat(question))
	for _, name := range []string{hub.English, hub.Default} { // of one width
		g.config.Semantic = semantic(t, name)
		g.restart()
		g.want("semantic", chat(reworded))
	}
}

type constant struct{}

func (constant) Name() string { return "constant" }

func (constant) Embed(context.Context, string) ([]float32, error) { return []float32{1, 2, 3}, nil }

// wantOnlyTheSemanticLayerOff checks that routing and exact caching go on, and that the status says why.
func (g *rig) wantOnlyTheSemanticLayerOff(cause string) {
	g.want("small", chat("Hello!", auto))
	g.want("exact", chat("Hello!", auto))
	g.want("small", chat("hello!", auto))
	wantIn(g.t, fmt.Sprint(g.Health()), cause)
}

func aConstantEmbedderIsTurnedOff(t trial) {
	g := t.routed(router.Config{Semantic: router.Semantic{Embedder: constant{}}})
	wantIn(t, fmt.Sprint(g.Ready(t.Context())), "same vector")
	g.wantOnlyTheSemanticLayerOff("same vector")
}

func anEmbedderHangs(t trial) {
	embedder := &hashed{name: "a"}
	g := t.routed(router.Config{Semantic: router.Semantic{Embedder: embedder}})
	g.ok(g.Ready(t.Context()))
	embedder.hang.Store(true)
	defer embedder.hang.Store(false)
	g.wantOnlyTheSemanticLayerOff("failing")
}

func anEmbedderCannotBeDownloaded(t trial) {
	hubDown := httptest.NewServer(http.NotFoundHandler())
	defer hubDown.Close()
	t.Setenv("HF_ENDPOINT", hubDown.URL)
	t.Setenv("SOONER_CACHE_DIR", t.TempDir())
	g := t.alone().routed(router.Config{Semantic: router.Semantic{Model: "some/model"}})
	wantIn(t, fmt.Sprint(g.Ready(t.Context())), "404")
	g.wantOnlyTheSemanticLayerOff("404")
}

func TestABlankQuestionDoesNotHoldUpTheOthers(t *testing.T) {
	g := newRig(t, router.Config{DataDir: t.TempDir(), Semantic: router.Semantic{Embedder: constant{}}})
	g.want("direct", chat(" "))
	for i := range 10 {
		g.want("direct", chat(fmt.Sprint("Where is parcel ", i)))
	}
	g.config.Semantic.Embedder = &hashed{name: "a"}
	g.restart()
	g.ok(g.Ready(t.Context()))
	for i := range 10 {
		g.want("semantic", chat(fmt.Sprint("where is parcel ", i)))
	}
}

package router_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

const question, reworded = "How do I export my notes?", "How can I export my notes?"

func hitsNeverExtendATTL(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.want("direct", chat(question), header{"Sooner-TTL": "60s"})
	for range 5 {
		g.advance(10 * time.Second)
		g.want("exact", chat(question))
		g.want("semantic", chat(reworded))
	}
	g.advance(10 * time.Second)
	g.want("direct", chat(reworded), header{"Cache-Control": "no-store"})
	g.want("direct", chat(question))
	g.advance(time.Hour)
	g.want("direct", chat(question))
}

func requestsCanAskForFreshness(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.want("direct", chat(question))
	g.advance(time.Minute)
	g.want("exact", chat(question), header{"Cache-Control": "max-age=120, no-store"})
	for _, h := range []header{{"Cache-Control": "max-age=30"}, {"Sooner-TTL": "50s"}, {"Cache-Control": "no-cache"}, {"Cache-Control": "max-age=0"}} {
		fresh := g.want("direct", chat(question), h)
		if g.want("exact", chat(question)).text() != fresh.text() || g.want("semantic", chat(reworded)).text() != fresh.text() {
			t.Errorf("%v: the old answer was not replaced", h)
		}
		g.advance(51 * time.Second)
	}
	if r := g.send(chat(say("system", "New."), question), header{"Cache-Control": "only-if-cached"}); r.status != http.StatusGatewayTimeout {
		t.Errorf("only-if-cached got %d", r.status)
	}
}

func thePresentGetsAShortLife(t trial) {
	g := t.rig(router.Config{})
	for _, q := range []string{"What is today's rate?", "最新新闻"} {
		g.want("direct", chat(q))
		g.want("exact", chat(q))
		g.advance(6 * time.Minute)
		g.want("direct", chat(q), header{"Sooner-TTL": "1h"})
		g.advance(6 * time.Minute)
		g.want("exact", chat(q), header{"Sooner-TTL": "1h"})
		g.want("direct", chat(q)) // one caller's patience is not another's
	}
}

func aTaggedRequestNeedsATaggedEntry(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.want("direct", chat(question))
	g.want("direct", chat(question), header{"Sooner-Tags": "a"})
	g.ok(g.InvalidateTag("a"))
	g.want("direct", chat(reworded), header{"Sooner-Tags": "a", "Cache-Control": "no-store"})
	g.want("direct", chat(question), header{"Sooner-Tags": "a"})

	g.want("direct", chat(question), header{"Sooner-Tags": "b"})
	g.want("exact", chat(question), header{"Sooner-Tags": "a, b"})
}

func eachInvalidationDropsBothLayers(between func(*rig)) func(trial) {
	return func(t trial) {
		labels := header{"Sooner-Tags": "x,docs", "Sooner-Version": "v1"}
		for name, drop := range map[string]func(g *rig, miss, hit result) error{
			"tag":       func(g *rig, _, _ result) error { return g.InvalidateTag("docs") },
			"version":   func(g *rig, _, _ result) error { return g.InvalidateVersion("v1") },
			"miss's id": func(g *rig, miss, _ result) error { return g.InvalidateID(miss.id) },
			"hit's id":  func(g *rig, _, hit result) error { return g.InvalidateID(hit.id) },
			"all":       func(g *rig, _, _ result) error { return g.InvalidateAll() },
		} {
			t.Log("by", name)
			g := t.rig(router.Config{Semantic: remembering(t, easy)})
			miss := g.want("direct", chat(question), labels)
			hit := g.want("semantic", chat(reworded), labels)
			g.want("direct", chat(easy))
			g.ok(drop(g, miss, hit))
			for range 2 {
				noStore := header{"Cache-Control": "no-store"}
				g.want("direct", chat(question), labels, noStore)
				g.want("direct", chat(reworded), labels, noStore)
				g.want(map[bool]string{true: "direct", false: "exact"}[name == "all"], chat(easy), noStore)
				between(g)
			}
			g.want("direct", chat(question), labels)
			between(g)
			g.want("semantic", chat(reworded), labels)
		}
	}
}

func aPurgeOutlivesACrash(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t, easy)})
	docs, other := header{"Sooner-Tags": "docs"}, header{"Sooner-Tags": "other"}
	g.want("direct", chat(question), docs)
	g.want("direct", chat(easy), other)
	g.ok(g.InvalidateTag("docs"))
	g.crash()
	for range 2 {
		g.want("direct", chat(question), header{"Cache-Control": "no-store"})
		g.want("direct", chat(reworded), header{"Cache-Control": "no-store"})
		g.want("exact", chat(easy), other)
		g.restart()
	}
}

func TestAMistypedInvalidationIsAnError(t *testing.T) {
	g := newRig(t, router.Config{})
	id := g.want("direct", chat("hi")).id
	for _, err := range []error{g.InvalidateID(id[:31]), g.InvalidateID("chatcmpl-1"), g.InvalidateTag(" "), g.InvalidateTag("a,b"), g.InvalidateVersion("")} {
		if !errors.Is(err, router.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	}
}

func anAnswerInFlightIsCovered(t trial) {
	for name, change := range map[string]func(*rig) (header, error){
		"new version": func(*rig) (header, error) { return header{"Sooner-Version": "v2"}, nil },
		"old version": func(g *rig) (header, error) { return nil, g.InvalidateVersion("v1") },
		"tag":         func(g *rig) (header, error) { return nil, g.InvalidateTag("docs") },
		"regenerate":  func(*rig) (header, error) { return header{"Cache-Control": "no-cache"}, nil },
	} {
		t.Log(name)
		g := t.rig(router.Config{})
		labels := header{"Sooner-Tags": "docs", "Sooner-Version": "v1"}
		held, release := gate(t)
		g.up.always(sim.Reply{Text: "old answer", Gate: held})
		slow, err := g.post(t.Context(), chat("hi", streamed), labels)
		g.ok(err)
		g.up.always(sim.Reply{Text: "new answer"})
		changed, err := change(g)
		g.ok(err)
		g.want("direct", chat("hi"), labels, changed) // and not joined
		release()
		delete(changed, "Cache-Control")
		if old, now := g.read(slow, nil), g.want("exact", chat("hi"), labels, changed); old.text() != "old answer" || now.text() != "new answer" {
			t.Errorf("got %q, then %q", old.text(), now.text())
		}
	}
}

func theNextValidEntryIsConsidered(t trial) {
	const nearer = "how can I export my notes"
	g := t.rig(router.Config{Semantic: remembering(t, nearer)})
	further := g.want("direct", chat(question))
	g.want("direct", chat(nearer), header{"Cache-Control": "no-cache", "Sooner-TTL": "1m"})
	g.advance(2 * time.Minute)
	if got := g.want("semantic", chat(reworded)); got.text() != further.text() {
		t.Errorf("got %q", got.text())
	}
}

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
	var heap []int
	churn(chatInMemory(t), limit, 50, func(g *rig) {
		g.decisions = map[string]router.Decision{}
		heap = append(heap, testenv.HeapBytes())
	})
	if full, left := heap[1]-heap[0], heap[2]-heap[0]; full > 2*limit || left > limit/4 { // the log of decisions stays
		t.Errorf("the heap grew by %d bytes, of which %d are left", full, left)
	}
}

func reopeningSmallerTrims(t trial) {
	g := t.rig(router.Config{})
	for i := range 100 {
		g.want("direct", chat(fmt.Sprint(i)))
	}
	g.config.MaxMemory = g.Stats().MemoryBytes / 2
	for range 2 { // what was trimmed is gone from the disk too
		g.config.Semantic = router.Semantic{Embedder: &hashed{name: "a"}}
		g.restart()
		g.ok(g.Ready(t.Context()))
		if n := g.Stats().Entries; n < 45 || n > 51 {
			t.Errorf("%d entries", n)
		}
		g.config.MaxMemory = 0
	}
}

func vectorsAreKeptAndNeverMixed(t trial) {
	first := &hashed{name: "a"}
	g := t.rig(router.Config{Semantic: router.Semantic{Embedder: first}})
	g.ok(g.Ready(t.Context()))
	selfCheck := first.calls.Load()
	g.want("direct", chat(question))
	for _, c := range []struct {
		name       string
		embeddings int64
	}{{"a", 0}, {"other", 1}, {"other", 0}} {
		next := &hashed{name: c.name}
		g.config.Semantic.Embedder = next
		g.restart()
		g.ok(g.Ready(t.Context()))
		if got := next.calls.Load() - selfCheck; got != c.embeddings {
			t.Errorf("%s: %d embeddings, want %d", c.name, got, c.embeddings)
		}
		g.want("semantic", chat(strings.ToLower(question)))
	}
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

func (constant) Name() string                                     { return "constant" }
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

func TestWithoutItsDiskItServesButCannotInvalidate(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	g := newRig(t, router.Config{DataDir: file})
	g.want("direct", chat("hi"))
	g.want("exact", chat("hi"))
	wantIn(t, fmt.Sprint(g.Health()), "memory only")
	wantIn(t, fmt.Sprint(g.InvalidateAll()), "could not be recorded")
	g.want("direct", chat("hi"))
}

func TestNoCredentialReachesTheDisk(t *testing.T) {
	dir := t.TempDir()
	g := newRig(t, router.Config{DataDir: dir, APIKey: "configured-key"})
	g.up.always(sim.Reply{Text: "a findable answer"})
	g.want("direct", chat("hi"))
	g.ok(g.InvalidateTag("sync"))
	var all string
	g.ok(filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			data, _ := os.ReadFile(path)
			all += strings.Trim(string(data), "\x00")
		}
		return err
	}))
	if !strings.Contains(all, "a findable answer") || strings.Contains(all, "caller-key") || strings.Contains(all, "configured-key") {
		t.Error("want the answer on disk, and neither key")
	}
}

func aBadSettingIsNamed(t trial) {
	for text, want := range map[string]string{
		`tll = "1h"`:                            "tll",
		`ttl = 60`:                              "ttl: \"60\" is not a duration with a unit",
		`ttl = "60"`:                            "with a unit",
		`ttl = 1h`:                              `line 1, "ttl"`,
		`max_memory = "lots"`:                   "max_memory",
		`small = "s"`:                           "small and large",
		`upstream = "localhost:11434"`:          "base URL",
		"[semantic]\nstrictnes = 'strict'":      "semantic.strictnes",
		"[semantic]\nstrictness = 'tight'":      "tight",
		"[routes.r]\nlarge = 'l'\npreset='x'":   "routes.r: preset",
		"[routes.r]\nhedge_after = 5":           "hedge_after",
		"[[routes.r.large]]\nupstream = 'no'":   `"no"`,
		"[[guardrails]]\ndetect = 'everything'": "guardrail 1",
	} {
		path := filepath.Join(t.TempDir(), "sooner.toml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := router.LoadConfig(path)
		if err == nil {
			_, err = router.New(c)
		}
		wantIn(t, fmt.Sprint(err), want)
	}
}

func TestConfigAsNotepadSavesIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sooner.toml")
	text := "\ufeffTTL = \"7d\"\r\nmax_memory = \"1 GB\"\r\nlisten = \":8080\"\r\n[audit]\r\nshare = \"5%\"\r\n" +
		"[routes.chat]\r\nsmall = \"s\"\r\nlarge = [\"l\", {model = \"k\", upstream = \"u\"}]\r\nprefer = \"cost\"\r\nstrictness = \"strict\"\r\n" +
		"[models.\"qwen2.5\"]\r\nprice = {input = 0, output = 1}\r\nimages = false\r\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := router.LoadConfig(path)
	route := c.Routes["chat"]
	if err != nil || c.TTL != 7*24*time.Hour || c.MaxMemory != 1e9 || c.Audit.Share != 0.05 || route.Prefer != "cost" || route.Strictness != semcache.Strict ||
		fmt.Sprint(route.Small, route.Large) != "[{s }] [{l } {k u}]" || c.Models["qwen2.5"].Price.Output != 1 || *c.Models["qwen2.5"].Images {
		t.Errorf("got %+v, %v", c, err)
	}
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

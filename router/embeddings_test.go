package router_test

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/access"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
)

const embeddingModel = "text-embedding-3-small"

var inBase64 = object{"encoding_format": "base64"}

// batchOf returns a request for the embeddings of some words.
func batchOf(words string, fields ...object) object {
	request := object{"model": embeddingModel, "input": strings.Split(words, " ")}
	for _, f := range fields {
		maps.Copy(request, f)
	}
	return request
}

func (g *rig) embed(body any, headers ...header) result {
	return read(g.open(g.t.Context(), "/v1/embeddings", body, headers...))
}

// vectors reads an answer as Node's SDK does: by position, and in the encoding that was asked for.
func (g *rig) vectors(r result, packed bool) (vectors [][]float32) {
	g.t.Helper()
	var answer struct {
		Data []struct {
			Index     int
			Embedding json.RawMessage
		}
	}
	g.ok(json.Unmarshal([]byte(r.raw), &answer))
	for i, d := range answer.Data {
		var vector []float32
		if d.Index != i {
			g.t.Fatalf("result %d has the index %d", i, d.Index)
		} else if !packed {
			g.ok(json.Unmarshal(d.Embedding, &vector))
		} else {
			raw, err := base64.StdEncoding.DecodeString(strings.Trim(string(d.Embedding), `"`))
			g.ok(err)
			vector = make([]float32, len(raw)/4)
			g.ok(binary.Read(bytes.NewReader(raw), binary.LittleEndian, vector))
		}
		vectors = append(vectors, vector)
	}
	return vectors
}

// wantSent sends a batch of words, which must get the provider's vectors after one call with the
// words in sent, or after none.
func (g *rig) wantSent(sent string, request object, headers ...header) result {
	g.t.Helper()
	before := g.up.Count()
	r := g.embed(request, headers...)
	outcome, got := "exact", ""
	if g.up.Count() > before {
		outcome, got = "direct", strings.Join(g.up.last().Inputs, " ")
	}
	if r.status != http.StatusOK || r.outcome != outcome || got != sent || g.up.Count() > before+1 {
		g.t.Fatalf("%v: sent %q, want %q: %d %s (%s)\n%.300s", request, got, sent, r.status, r.outcome, r.reason, r.raw)
	}
	dimensions, _ := request["dimensions"].(int)
	if !slices.EqualFunc(g.vectors(r, request["encoding_format"] == "base64"), request["input"].([]string), func(vector []float32, word string) bool {
		return slices.Equal(vector, sim.Vector(request["model"].(string), word, dimensions))
	}) {
		g.t.Fatalf("%v: these are not the provider's vectors: %.300s", request, r.raw)
	}
	return r
}

func TestABatchSendsOnlyItsMisses(t *testing.T) {
	g := newRig(t, router.Config{DataDir: t.TempDir()})
	g.wantSent("a b", batchOf("a b"))
	wantIn(t, g.wantSent("c d", batchOf("c b d c a b", inBase64)).reason, "3 of 6 inputs hit", "1 repeated")
	g.restart()
	g.wantSent("", batchOf("d c b a"))
	g.advance(time.Minute)
	hit := g.wantSent("", batchOf("d c b a", inBase64))
	wantIn(t, hit.raw, `"model":"`+embeddingModel+`"`, `"object":"list"`)
	if age := hit.header.Get("Age"); len(age) < 2 || hit.header.Get("Cache-Status") != "sooner; hit" {
		t.Errorf("headers: %v", hit.header)
	}

	for _, c := range []struct{ input, sent string }{
		{`"\u0061"`, ""}, {`[1, 2]`, "[1,2]"}, {`[[3], [1,2]]`, "[3]"}, {`[3]`, ""}, {`"[3]"`, "[3]"}, {`[[12]]`, "[12]"},
	} {
		r := g.embed(`{"input":` + c.input + `,"model":"` + embeddingModel + `"}`)
		if (r.outcome == "exact") != (c.sent == "") || c.sent != "" && strings.Join(g.up.last().Inputs, " ") != c.sent {
			t.Errorf("%s: %s, and the last call was %s", c.input, r.reason, g.up.last().Body)
		}
	}
}

func TestWhatKeepsVectorsApart(t *testing.T) {
	g := newRig(t, router.Config{})
	for _, sent := range []string{"a", ""} {
		for _, fields := range []object{
			{}, {"model": "other"}, {"dimensions": 8}, {"user": "kim"}, {"input_type": "query"},
			{"input_type": "query", "encoding_format": "base64"}, // an unknown field may change what base64 holds
		} {
			g.wantSent(sent, batchOf("a", fields))
		}
		for _, h := range []header{{"Authorization": "Bearer other"}, {"Sooner-Tenant": "acme"}, {"Sooner-Version": "2"}, {"X-Unknown": "1"}} {
			g.wantSent(sent, batchOf("a"), h)
		}
		g.wantSent("a b", batchOf("a b", object{"late_chunking": true}))
	}
}

func TestVectorsGoStale(t *testing.T) {
	g := newRig(t, router.Config{DataDir: t.TempDir()})
	tagged, ab := header{"Sooner-Tags": "docs", "Sooner-Version": "v1"}, batchOf("a b")
	g.wantSent("a b", ab, tagged)
	for _, drop := range []func(hit result) error{
		func(result) error { return g.InvalidateTag("docs") },
		func(result) error { return g.InvalidateVersion("v1") },
		func(hit result) error { return g.InvalidateID(hit.id) },
		func(result) error { g.advance(time.Hour); return nil },
	} {
		g.ok(drop(g.wantSent("", ab, tagged)))
		g.wantSent("a b", ab, tagged)
	}

	g.wantSent("a b", ab, header{"Cache-Control": "no-store"})
	if r := g.embed(ab, header{"Cache-Control": "only-if-cached"}); r.status != http.StatusGatewayTimeout {
		t.Errorf("only-if-cached: %d", r.status)
	}
	g.wantSent("a", batchOf("a"))
	g.advance(time.Minute)
	g.wantSent("b", ab)
	g.wantSent("a", ab, header{"Cache-Control": "max-age=30"})
	g.wantSent("a b", ab, header{"Cache-Control": "no-cache"})

	// An id names the call that made its vectors or, if several did, all of the caller's for that model.
	first := g.wantSent("c", batchOf("c"))
	g.ok(g.InvalidateID(first.id))
	g.wantSent("a", batchOf("a", object{"model": "other"}))
	g.ok(g.InvalidateID(g.wantSent("c", batchOf("a b c")).id))
	g.restart()
	g.wantSent("a b c", batchOf("a b c"))
	g.wantSent("", batchOf("a", object{"model": "other"}))

	held, open := gate(t)
	g.up.always(sim.Reply{Gate: held})
	calls, done := g.up.Count(), make(chan result)
	go func() { done <- g.embed(batchOf("d"), tagged) }()
	g.eventually("the call", func() bool { return g.up.Count() > calls })
	g.ok(g.InvalidateTag("docs"))
	open()
	<-done
	g.wantSent("d", batchOf("d"), tagged)
}

func TestNodesShareVectors(t *testing.T) {
	f := newFleet(t)
	a, b := f.join(router.Config{}), f.join(router.Config{})
	a.wantSent("a b", batchOf("a b"))
	b.awaitEntries(2)
	mixed := b.wantSent("c", batchOf("c b a", inBase64))
	a.awaitEntries(3)
	a.wantSent("", batchOf("a c"))
	b.ok(b.InvalidateID(mixed.id))
	a.catchUp()
	a.wantSent("a b c", batchOf("a b c"))
}

func TestAProviderThatIgnoresOrderAndEncoding(t *testing.T) {
	g := newRig(t, router.Config{})
	g.up.always(sim.Reply{Raw: `{"id": "x", "data": [{"index": 1, "embedding": [0.5, 2], "note": "b"}, {"embedding": [0.10000000000000002, -1], "index": 0}]}`})
	miss := g.embed(batchOf("a b", inBase64))
	if got := fmt.Sprint(g.vectors(miss, true)); got != "[[0.1 -1] [0.5 2]]" {
		t.Errorf("got %s", got)
	}
	wantIn(t, miss.raw, `"id":"x"`)
	wantIn(t, g.embed(batchOf("b a")).raw, `"index":0,"note":"b","embedding":[0.5,2]`, `[0.10000000000000002,-1]`)
	g.wantCalls(1)
	if d := g.decision(miss); !d.Estimated || d.Tokens.Input == 0 {
		t.Errorf("with no usage: %+v", d)
	}
}

func TestFaultyEmbeddingsArePassedOnWhole(t *testing.T) {
	g := newRig(t, router.Config{})
	g.wantSent("a b", batchOf("a b"))
	refused := g.embed(batchOf("a b  c"))
	wantIn(t, refused.raw, "input[2]")
	g.wantCalls(3)

	const short = `{"data":[{"index":1,"embedding":[1]}]}`
	for _, reply := range []sim.Reply{{Raw: short}, {Raw: "<html>"}, {Raw: `{"error":{"message":"no"}}`}} {
		g.up.always(reply)
		if r := g.embed(batchOf("a c d")); r.raw != reply.Raw || len(g.up.last().Inputs) != 3 || g.decision(r).Error == "" {
			t.Errorf("got %s (%s) for %s", r.raw, r.reason, g.up.last().Body)
		}
	}
	for reply, status := range map[*sim.Reply]int{{Status: 429}: 429, {Status: 401}: 401, {Cut: true}: 502} {
		g.up.always(*reply)
		if r := g.embed(batchOf("a c d")); r.status != status || len(g.up.last().Inputs) != 2 {
			t.Errorf("got %d for %s, want %d", r.status, g.up.last().Body, status)
		}
	}
	g.up.play(nil)
	g.wantSent("c d", batchOf("a b c d"))

	g = newRig(t, router.Config{Retries: new(1)})
	g.up.play(func(c sim.Call) sim.Reply { return sim.Reply{Status: map[int]int{1: 503}[c.N]} })
	if r := g.embed(batchOf("a")); r.status != http.StatusOK || g.decision(r).Calls != 2 {
		t.Errorf("after a 503: %+v", g.decision(r))
	}
}

func TestABatchNeverMixesTwoModels(t *testing.T) {
	g := newRig(t, router.Config{})
	become := func(model, vector string) {
		g.up.play(func(c sim.Call) sim.Reply {
			results := slices.Repeat([]string{`{"embedding":` + vector + `}`}, len(c.Inputs))
			return sim.Reply{Raw: `{"model":"` + model + `","data":[` + strings.Join(results, ",") + `]}`}
		})
	}
	want := func(words, vectors string) {
		t.Helper()
		if got := fmt.Sprint(g.vectors(g.embed(batchOf(words)), false)); got != vectors {
			t.Errorf("%s: got %s, want %s", words, got, vectors)
		}
	}
	become("old", "[1]")
	want("a b", "[[1] [1]]")
	become("new", "[2]")
	want("a c", "[[2] [2]]")
	want("a b", "[[2] [2]]")
	become("new", "[3,3]")
	want("a d", "[[3 3] [3 3]]")
}

func TestVectorsAndPrivacy(t *testing.T) {
	const secret = "AKIAIOSFODNN7EXAMPLE"
	g := newRig(t, router.Config{APIKey: "own", Guardrails: []policy.Guardrail{{Detect: "personal"}, {Pattern: `ACME-\d+`, Action: "refuse"}}})
	g.wantSent("a "+secret, batchOf("a "+secret))
	g.wantSent(secret, batchOf("a "+secret))
	for _, address := range []string{"kim@example.com", "lee@example.com"} {
		if g.embed(batchOf("a " + address)); !slices.Equal(g.up.last().Inputs, []string{"[EMAIL]"}) {
			t.Errorf("sent %s", g.up.last().Body)
		}
	}
	wantIn(t, g.embed(batchOf("a ACME-7")).raw, "guardrail")
	wantIn(t, g.read(g.open(t.Context(), "/v1/embeddings", `{"model":"m","input":[[64,220]]}`)).raw, "cannot read an array of tokens")

	guest := httptest.NewRecorder()
	body := strings.NewReader(`{"model":"` + embeddingModel + `","input":"a"}`)
	g.ServeHTTP(guest, httptest.NewRequestWithContext(access.AsGuest(t.Context()), http.MethodPost, "/v1/embeddings", body))
	wantIn(t, guest.Body.String(), "token_required")
	g.wantCalls(4)
}

func TestEmbeddingsAreAccountedApart(t *testing.T) {
	g := newRig(t, router.Config{})
	g.want("direct", chat("hi", object{"model": "gpt-6-sol"}))
	before := g.Stats()
	billed, _ := g.up.Billed()
	g.up.always(sim.Reply{FirstToken: 20 * time.Millisecond})
	words := "a a-rather-longer-input " + strings.Repeat("长", 40)
	miss := g.wantSent(words, batchOf(words))
	whole, _ := g.up.Billed()
	whole -= billed
	hit := g.wantSent("", batchOf(words))
	wantIn(t, miss.raw, fmt.Sprintf(`"prompt_tokens":%d,`, whole))
	wantIn(t, hit.raw, fmt.Sprintf(`"prompt_tokens":%d,`, whole))
	wantIn(t, hit.reason, "3 of 3 inputs hit", "an estimate")
	paid, saved := g.decision(miss), g.decision(hit)
	if paid.Estimated || paid.Tokens.Input != whole || paid.Cost.USD == 0 || paid.LatencySaved > 0 || !saved.Estimated || saved.Tokens.Input != 0 ||
		saved.TokensSaved != paid.Tokens || saved.CostSaved != paid.Cost || saved.LatencySaved+saved.Total < 19*time.Millisecond || saved.LatencySaved > paid.Total {
		t.Errorf("paid %+v\nsaved %+v", paid, saved)
	}
	g.embed(`{"model":"` + embeddingModel + `","input":[[1,2,3],[4]]}`)
	part := g.embed(`{"model":"` + embeddingModel + `","input":[[5,6],[1,2,3]]}`)
	wantIn(t, part.raw, `"prompt_tokens":5,`)
	if d := g.decision(part); d.Estimated || d.Tokens.Input != 2 || d.TokensSaved.Input != 3 || d.LatencySaved > 0 {
		t.Errorf("a partial hit on tokens: %+v", d)
	}

	s := g.Stats()
	billed, _ = g.up.Billed()
	if s.Requests != before.Requests || s.HitRate != 0 || s.FirstTokenSaved != before.FirstTokenSaved || s.Passed != 0 ||
		s.Inputs != 10 || s.InputHits != 4 || s.Tokens.Input != billed || s.TokensSaved.Input != whole+3 {
		t.Errorf("%+v", s.Totals)
	}
}

func TestShadowModeSendsTheWholeBatch(t *testing.T) {
	g := newRig(t, router.Config{Shadow: true})
	first := g.wantSent("a a", batchOf("a a"))
	d := g.decision(g.wantSent("a b", batchOf("a b")))
	if d.Shadow == nil || d.Shadow.TokensSaved.Input != 1 || d.TokensSaved.Input != 0 {
		t.Errorf("%+v", d)
	}
	g.ok(g.InvalidateID(first.id)) // which still names the entry, since a held hit is not replaced
	wantIn(t, g.wantSent("a b", batchOf("a b")).reason, "held back hits on 1 of 2")
}

func TestAFloodOfVectorsSparesAnswers(t *testing.T) {
	const answers = 40
	g := newRig(t, router.Config{MaxMemory: 256 << 10})
	for i := range answers {
		g.want("direct", chat(fmt.Sprint("question ", i), object{"model": "gpt-6-sol"}))
	}
	for i := range 20 { // five times the cache
		g.embed(batchOf(numbered(80, i), inBase64))
	}
	for i := range answers {
		g.want("exact", chat(fmt.Sprint("question ", i), object{"model": "gpt-6-sol"}))
	}
	if s := g.Stats(); s.MemoryBytes > 256<<10 || s.Entries < 4*answers {
		t.Errorf("%d entries in %d bytes", s.Entries, s.MemoryBytes)
	}
}

// numbered returns n words, which no other series has.
func numbered(n, series int) string {
	words := make([]string, n)
	for i := range words {
		words[i] = fmt.Sprintf("input-%d-%d", series, i)
	}
	return strings.Join(words, " ")
}

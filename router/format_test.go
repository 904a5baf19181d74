package router_test

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
)

var writeFixture = flag.String("write-fixture", "", "write a data folder in the current format here, for a new format version")

// inProcess serves a fixed URL, which is part of every key, without a socket.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, req)
	return w.Result(), nil
}

// fixtureRig opens a data folder at the time when the fixtures were written.
func fixtureRig(t *testing.T, dir string, embedder *hashed) *rig {
	g := newRig(t, router.Config{
		Upstream: "http://provider.invalid/v1", Transport: inProcess{&sim.Provider{}}, Version: "app-1", Small: "s", Large: "l",
		Routes:     map[string]router.Route{"auto": {Routing: policy.Routing{Rules: []policy.Rule{{Match: "Kenya", Tier: policy.Small}}}}},
		Guardrails: []policy.Guardrail{{Detect: "urls"}},
	})
	g.advance(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
	g.config.DataDir, g.config.Semantic = dir, router.Semantic{Embedder: embedder}
	g.restart()
	g.ok(g.Ready(t.Context()))
	return g
}

var (
	fixtureRequest = chat(say("system", "Be brief."), "你好", say("assistant", "你好！"), question, tools(1), object{"user": "u", "seed": 1})
	fixtureHeader  = header{"Sooner-Tags": "kept", "Sooner-Version": "v1", "Sooner-Tenant": "acme"}
	fixtureQuery   = router.Query{Scope: "public", Question: "Can I work abroad?"}
)

func TestDataFoldersOfEveryFormatOpenWhole(t *testing.T) {
	if *writeFixture != "" {
		g := fixtureRig(t, *writeFixture, &hashed{name: "a"})
		g.want("direct", fixtureRequest, fixtureHeader)
		g.want("small", chat(easy, auto))
		g.want("direct", chat("Who painted Guernica?"), header{"Sooner-Tags": "purged"})
		g.want("direct", chat("Where is my parcel?"))
		g.ok(g.Feedback(g.want("semantic", chat("where is my parcel")).id, false))
		_, err := g.Store(t.Context(), fixtureQuery, "Yes.", "")
		g.ok(err)
		g.ok(g.InvalidateTag("purged"))
		g.ok(g.Close())
	}
	fixtures, _ := filepath.Glob("testdata/v*")
	if len(fixtures) == 0 {
		t.Fatal("no fixtures")
	}
	for _, fixture := range fixtures {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(fixture)); err != nil {
			t.Fatal(err)
		}
		fresh, embedder := &hashed{name: "a"}, &hashed{name: "a"}
		fixtureRig(t, "", fresh)
		g := fixtureRig(t, dir, embedder)
		if s := g.Stats(); s.Degraded != nil || s.Requests != 5 || embedder.calls.Load() != fresh.calls.Load() {
			t.Errorf("%s: %d embeddings more than with no data, %+v", fixture, embedder.calls.Load()-fresh.calls.Load(), s.Totals)
		}
		g.advance(time.Minute)
		g.want("exact", fixtureRequest, fixtureHeader)
		g.want("exact", chat(easy, auto))
		g.want("semantic", chat("what is the capital of Kenya", auto))
		g.want("direct", chat("Who painted Guernica?"))
		wantIn(t, g.want("direct", chat("where is my parcel")).reason, "reported wrong")
		if answer, _, _, err := g.Lookup(t.Context(), fixtureQuery); answer != "Yes." {
			t.Errorf("%s: got %q, %v", fixture, answer, err)
		}
	}
}

package router_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/valkeytest"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/router/valkey"
)

var writeFixture = flag.String("write-fixture", "", "write a data folder here, and a fleet's keys beside it, for a release that adds to the format")

// inProcess serves a fixed URL, which is part of every key, without a socket.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, req)
	return w.Result(), nil
}

// fixtureRig opens a data folder or a shared store at the time when the fixtures were written.
func fixtureRig(t *testing.T, embedder *hashed, dir string, store router.SharedStore) *rig {
	provider := &sim.Provider{Reply: func(c sim.Call) sim.Reply {
		if c.Question == "Think." {
			return sim.Reply{Reasoning: "Hm.", Text: "Done."}
		}
		return sim.Reply{}
	}}
	g := newRig(t, router.Config{
		Upstream: "http://provider.invalid/v1", Transport: inProcess{provider}, Version: "app-1", Small: "s", Large: "l",
		Routes:     map[string]router.Route{"auto": {Routing: policy.Routing{Rules: []policy.Rule{{Match: "Kenya", Tier: policy.Small}}}}},
		Guardrails: []policy.Guardrail{{Detect: "urls"}},
	})
	g.advance(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
	g.config.DataDir, g.config.Store, g.config.MaxLag, g.config.Semantic = dir, store, time.Minute, router.Semantic{Embedder: embedder}
	g.restart()
	g.ok(g.Ready(t.Context()))
	return g
}

var (
	fixtureRequest = chat(say("system", "Be brief."), "你好", say("assistant", "你好！"), question, tools(1), object{"user": "u", "seed": 1})
	fixtureHeader  = header{"Sooner-Tags": "kept", "Sooner-Version": "v1", "Sooner-Tenant": "acme"}
	fixtureQuery   = router.Query{Scope: "public", Question: "Can I work abroad?"}
)

// fixtureBodies are spelt out, so that they pin the keys of the other APIs whatever the tests' helpers do.
var fixtureBodies = []struct{ path, body string }{
	{"/v1/responses", `{"model":"m","store":false,"instructions":"Be brief.","user":"u","include":["reasoning.encrypted_content"],
		"tools":[{"type":"function","name":"f","parameters":{"type":"object"}}],
		"input":[{"role":"user","content":"你好"},{"type":"function_call","id":"fc_1","call_id":"c","name":"f","arguments":"{}"},
		{"type":"function_call_output","call_id":"c","output":"1"},{"role":"user","content":[{"type":"input_text","text":"Think."}]}]}`},
	{"/v1/messages", `{"model":"m","max_tokens":2000,"system":[{"type":"text","text":"Be brief.","cache_control":{"type":"ephemeral"}}],
		"metadata":{"user_id":"u"},"tools":[{"name":"f","input_schema":{"type":"object"}}],
		"messages":[{"role":"user","content":"你好"},{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"f","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"1"}]},{"role":"assistant","content":"One."},{"role":"user","content":"Think."}]}`},
	{"/v1/embeddings", `{"model":"e","input":["你好","hello"],"dimensions":4}`},
	{"/v1/embeddings", `{"model":"e","input":"alone","dimensions":4,"encoding_format":"base64"}`},
}

func (g *rig) wantOtherAPIs(outcome string) {
	g.t.Helper()
	for _, f := range fixtureBodies {
		r := read(g.open(g.t.Context(), f.path, f.body, header{"Anthropic-Version": "2023-06-01"}))
		if r.status != http.StatusOK || r.outcome != outcome {
			g.t.Errorf("%s: want %s, got %d %s (%s): %.200s", f.path, outcome, r.status, r.outcome, r.reason, r.raw)
		}
	}
}

func (g *rig) fillFixture() {
	g.want("direct", fixtureRequest, fixtureHeader)
	g.want("small", chat(easy, auto))
	g.want("direct", chat("Who painted Guernica?"), header{"Sooner-Tags": "purged"})
	g.want("direct", chat("Where is my parcel?"))
	g.ok(g.Feedback(g.want("semantic", chat("where is my parcel")).id, false))
	g.wantOtherAPIs("direct")
	_, err := g.Store(g.t.Context(), fixtureQuery, "Yes.", "")
	g.ok(err)
	g.ok(g.InvalidateTag("purged"))
	g.ok(g.Close())
}

func (g *rig) wantFixture() {
	g.t.Helper()
	g.advance(time.Minute)
	g.want("exact", fixtureRequest, fixtureHeader)
	g.want("exact", chat(easy, auto))
	g.want("semantic", chat("what is the capital of Kenya", auto))
	g.want("direct", chat("Who painted Guernica?"))
	wantIn(g.t, g.want("direct", chat("where is my parcel")).reason, "reported wrong")
	if answer, _, _, err := g.Lookup(g.t.Context(), fixtureQuery); answer != "Yes." {
		g.t.Errorf("got %q, %v", answer, err)
	}
}

func TestDataFoldersOfEveryReleaseOpenWhole(t *testing.T) {
	if *writeFixture != "" {
		fixtureRig(t, &hashed{name: "a"}, *writeFixture, nil).fillFixture()
	}
	for fixture, requests := range map[string]int64{"v1": 5, "v1-all-apis": 7} {
		t.Run(fixture, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.CopyFS(dir, os.DirFS(filepath.Join("testdata", fixture))); err != nil {
				t.Fatal(err)
			}
			fresh, embedder := &hashed{name: "a"}, &hashed{name: "a"}
			fixtureRig(t, fresh, "", nil)
			g := fixtureRig(t, embedder, dir, nil)
			if s := g.Stats(); s.Degraded != nil || s.Requests != requests || embedder.calls.Load() != fresh.calls.Load() {
				t.Errorf("%d embeddings more than with no data, %+v", embedder.calls.Load()-fresh.calls.Load(), s.Totals)
			}
			if g.wantFixture(); fixture != "v1" {
				g.wantOtherAPIs("exact")
			}
		})
	}
}

// The fixture is the commands that put the keys back, since a dump suits only one server's version.
func TestAFleetsKeysOfEveryReleaseOpenWhole(t *testing.T) {
	join := func(server *valkeytest.Server) *rig {
		store, _ := valkey.Open(server.URL() + "?durable=true")
		return fixtureRig(t, &hashed{name: "a"}, "", store)
	}
	if *writeFixture != "" {
		server := valkeytest.Start(t)
		join(server).fillFixture()
		text, _ := json.Marshal(restoring(server))
		if err := os.WriteFile(*writeFixture+".json", append(text, '\n'), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var commands [][][]byte
	text, err := os.ReadFile("testdata/v1-all-apis.json")
	if err = cmp.Or(err, json.Unmarshal(text, &commands)); err != nil {
		t.Fatal(err)
	}
	server := valkeytest.Start(t)
	for _, command := range commands {
		var words []string
		for _, word := range command {
			words = append(words, string(word))
		}
		server.Do(words...)
	}
	g := join(server)
	g.wantFixture()
	g.wantOtherAPIs("exact")
}

func restoring(server *valkeytest.Server) (commands [][][]byte) {
	add := func(words ...string) {
		var command [][]byte
		for _, word := range words {
			command = append(command, []byte(word))
		}
		commands = append(commands, command)
	}
	head, _ := server.Do("HGETALL", "{sooner}:head").AsStrMap()
	for field, value := range head {
		add("HSET", "{sooner}:head", field, value)
	}
	for _, journal := range []string{"{sooner}:invalidations", "{sooner}:feedback"} {
		members, _ := server.Do("ZRANGE", journal, "0", "-1", "WITHSCORES").AsZScores()
		for _, m := range members {
			add("ZADD", journal, strconv.FormatFloat(m.Score, 'f', 0, 64), m.Member)
		}
	}
	entries, _ := server.Do("KEYS", "sooner:entry:*").AsStrSlice()
	for _, key := range entries {
		value, _ := server.Do("GET", key).ToString()
		add("SET", key, value, "EX", "3600")
	}
	return commands
}

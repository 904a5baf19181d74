package router_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
)

func TestBadRequestsAreRefusedWithTheCause(t *testing.T) {
	g := newRig(t, router.Config{})
	for cause, h := range map[string]header{
		"with a unit":    {"Sooner-TTL": "60"},
		"no such header": {"Sooner-Tag": "a"},
		"256 bytes":      {"Sooner-Tags": strings.Repeat("x", 257)},
		"whole seconds":  {"Cache-Control": "max-age=soon"},
		"strictness":     {"Sooner-Strictness": "tight"},
	} {
		r := g.send(chat("hi"), h)
		if wantIn(t, r.raw, cause); r.status != http.StatusBadRequest {
			t.Errorf("%v: status %d", h, r.status)
		}
	}
	if r := read(g.open(t.Context(), "/v1/../admin", "{}")); r.status != http.StatusBadRequest {
		t.Errorf("a path above the base got %d", r.status)
	}
	g.wantCalls(0)
}

func TestOptionsAddUpAndNeverUndoATenant(t *testing.T) {
	g := newRig(t, router.Config{})
	g.client = &http.Client{Transport: g.Router}
	as := func(tenant string) context.Context {
		return router.With(router.With(t.Context(), router.Options{Tenant: tenant, Tags: []string{"outer"}, Version: "v1"}), router.Options{Version: "v2"})
	}
	outcomes := func() (all string) {
		for _, tenant := range []string{"a", "b", "a"} {
			all += read(g.open(as(tenant), "/v1/chat/completions", chat("hi"))).outcome + " "
			_, d, err := g.Answer(as("org"), router.Query{Scope: "s", Question: "hi", Options: router.Options{Tenant: tenant}},
				func(context.Context) (string, error) { return tenant, nil })
			g.ok(err)
			all += string(d.Outcome) + " "
		}
		return all
	}
	for _, drop := range []func() error{g.InvalidateAll, func() error { return g.InvalidateTag("outer") }, func() error { return g.InvalidateVersion("v1") }} {
		g.ok(drop())
		wantIn(t, outcomes(), "direct computed direct computed exact exact")
	}
}

func TestAKeyWithoutAnUpstreamGoesNowhereElse(t *testing.T) {
	g, other := newRig(t, router.Config{APIKey: "configured"}), newUpstream(t)
	t.Setenv("OPENAI_BASE_URL", g.up.url)
	g.config.Upstream = ""
	g.restart()
	g.client, g.url = &http.Client{Transport: g.Router}, strings.TrimSuffix(other.url, "/v1")
	wantIn(t, fmt.Sprint(g.send(chat("hi")).err), "Config.Upstream")
	g.wantCalls(0)
}

func theTransportGoesWhereRequestsAreAddressed(t trial) {
	g := t.rig(router.Config{})
	g.config.Upstream = ""
	g.restart()
	g.client = &http.Client{Transport: g.Router}
	for _, u := range []*upstream{g.up, newUpstream(t)} {
		g.url = strings.TrimSuffix(u.url, "/v1")
		g.want("direct", chat("hi"))
		g.want("exact", chat("hi"))
		if u.Count() != 1 || u.last().Path != t.api.path {
			t.Errorf("%d calls", u.Count())
		}
	}
}

func TestOtherEndpointsPassThrough(t *testing.T) {
	bothWays(t, router.Config{Small: "s", Large: "l"}, func(t *testing.T, g *rig) {
		g.up.always(sim.Reply{Raw: `{"flagged":false}`, Header: http.Header{"X-Request-Id": {"theirs"}}})
		r := read(g.open(t.Context(), "/v1/moderations", `{"input": "hi"}`))
		if call := g.up.last(); r.raw != `{"flagged":false}` || r.header.Get("X-Request-Id") != "theirs" || call.Path != "/v1/moderations" || string(call.Body) != `{"input": "hi"}` {
			t.Errorf("got %s for %+v", r.raw, call)
		}
		wantIn(t, read(g.client.Get(g.url+"/v1/models")).raw, `"auto"`)
		if s := g.Stats(); s.Requests != 0 || s.Passed != 2 {
			t.Errorf("they count as %+v", s.Totals)
		}
	})
}

func TestAPanicInAHookFailsOnlyItsRequest(t *testing.T) {
	g := newRig(t, router.Config{})
	g.client = &http.Client{Transport: g.Router}
	ctx := router.With(t.Context(), router.Options{OnDecision: func(router.Decision) { panic("the app's own") }})
	if r := read(g.open(ctx, "/v1/chat/completions", chat("hi"))); r.status != http.StatusInternalServerError {
		t.Errorf("got %d", r.status)
	}
}

var maskAndRefuse = []policy.Guardrail{{Detect: "personal"}, {Pattern: `ACME-\d+`, Action: "refuse"}}

func guardrailsMaskAndRefuse(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t), Guardrails: maskAndRefuse})
	for _, address := range []string{"kim@example.com", "lee@example.com", "[EMAIL]"} {
		g.want("direct", chat("Write a greeting for "+address))
		g.want("exact", chat("Write a greeting for "+address))
		if got := g.up.last().Question; got != "Write a greeting for [EMAIL]" {
			t.Errorf("sent %q", got)
		}
	}

	g.up.always(sim.Reply{ToolCalls: []sim.ToolCall{{ID: "call_1", Name: "mail", Arguments: `{"to":"kim@example.com"}`}}})
	first := g.want("direct", chat(question)).heard
	g.want("direct", chat(say("system", "You are max@example.com."), question, first.turn, toolResult(first.calls[0], "Sent to lee@example.com")))
	if body := string(g.up.last().Body); strings.Count(body, "[EMAIL]") != 3 || strings.Contains(body, "@") {
		t.Errorf("sent %s", body)
	}
	if r := g.send(chat(say("system", "See ACME-7."), "hi")); r.status != http.StatusBadRequest || !strings.Contains(r.raw, "guardrail") {
		t.Errorf("%d %s", r.status, r.raw)
	}
	g.wantCalls(5)
}

func TestGuardrailsCoverWhatIsNotCached(t *testing.T) {
	g := newRig(t, router.Config{Guardrails: maskAndRefuse})
	g.up.always(sim.Reply{Raw: "{}"})
	read(g.open(t.Context(), "/v1/embeddings", `{"input":["kim\u0040example.com"]}`))
	wantIn(t, string(g.up.last().Body), "[EMAIL]")
	g.send(`{"model":"m","messages":[],"messages":[{"role":"user","content":"kim@example.com"}]}`) // which the strict parser rejects
	wantIn(t, string(g.up.last().Body), "[EMAIL]")

	for path, body := range map[string]any{
		"/v1/responses": `{"input":"ACME-7"}`,
		"/v1/files":     "kim@example.com",
	} {
		if r := read(g.open(t.Context(), path, body)); r.status != http.StatusBadRequest || !strings.Contains(r.raw, "guardrail") {
			t.Errorf("%s: %d %s", path, r.status, r.raw)
		}
	}
	g.wantCalls(2)
}

func TestItRefusesItselfAsAnUpstream(t *testing.T) {
	var g *rig
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.ServeHTTP(w, r) }))
	defer front.Close()
	g = newRig(t, router.Config{Upstream: front.URL + "/v1"})
	r := g.send(chat("hi"))
	if wantIn(t, r.raw, "Sooner itself"); r.status != http.StatusLoopDetected {
		t.Errorf("got %d", r.status)
	}
}

func FuzzControlHeaders(f *testing.F) {
	names := []string{"Cache-Control", "Sooner-Ttl", "Sooner-Tags", "Sooner-Version", "Sooner-Tenant", "Sooner-Strictness", "Sooner-Label", "Sooner-Steps"}
	for i, value := range []string{`max-age="99999999999", no-store`, "1e9d", "a,,\xff", "版本", "\x00", "OFF", "a b", "a;dur=NaN,;dur=1"} {
		f.Add(uint8(i), value)
	}
	r, err := router.New(router.Config{Upstream: "http://provider.invalid/v1", Transport: inProcess{&sim.Provider{}}, Semantic: exactOnly})
	if err != nil {
		f.Fatal(err)
	}
	defer r.Close()
	f.Fuzz(func(t *testing.T, name uint8, value string) {
		req := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"hi"}]}`))
		req.Header.Set(names[int(name)%len(names)], value)
		w := httptest.NewRecorder()
		r.ServeHTTP(w, req)
		unfit := strings.ContainsFunc(w.Header().Get("Sooner-Reason"), func(c rune) bool { return c < ' ' || c > '~' })
		if unfit || w.Code != http.StatusOK && w.Code != http.StatusBadRequest && w.Code != http.StatusGatewayTimeout {
			t.Errorf("%q: %d, %v", value, w.Code, w.Header())
		}
	})
}

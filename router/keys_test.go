package router_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

func image(data string) object {
	return say("user", []object{{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": object{"url": "data:image/png;base64," + data}}})
}

func TestWhateverCanChangeTheAnswerMisses(t *testing.T) {
	g := newRig(t, router.Config{Semantic: semantic(t)})
	const q = "Why is the sky blue?"
	schema := func(fields string) string {
		return `{"model":"m","messages":[{"role":"user","content":"` + q + `"}],"tools":[{"type":"function","function":{"name":"f","parameters":{` + fields + `}}}]}`
	}
	for _, body := range []any{
		chat(q),
		chat(say("system", "Reply in German."), q), chat(say("system", "Reply in Greek."), q), chat(say("developer", "Reply in Greek."), q),
		chat(q, object{"reasoning_effort": "low"}), chat(q, object{"reasoning_effort": "high"}),
		chat(q, object{"max_tokens": 100}), chat(q, object{"max_tokens": 101}),
		chat(q, object{"seed": 9007199254740992}), chat(q, object{"seed": 9007199254740993}),
		chat(q, object{"tool_choice": "none"}), chat(q, object{"model": "other"}), chat(q, object{"unheard_of": 1}),
		chat(image("AAAA")), chat(image("BBBB")),
		schema(`"a":1,"b":2`), schema(`"b":2,"a":1`),
	} {
		first := g.want("direct", body)
		if again := g.want("exact", body); again.text() != first.text() {
			t.Errorf("%v: got %q, then %q", body, first.text(), again.text())
		}
	}
	g.want("direct", chat(q), header{"X-Unheard-Of": "1"})
	g.want("direct", chat(q), header{"OpenAI-Beta": "x"})
	if r := read(g.open(t.Context(), "/v1/chat/completions?api-version=2", chat(q))); r.outcome != "direct" {
		t.Errorf("another query: %s", r.outcome)
	}
}

func TestTheCallersBytesAreForwarded(t *testing.T) {
	g := newRig(t, router.Config{})
	body := `{ "unheard_of": {"z": 1.0, "a": "\u00e9"},  "model": "m", "temperature": 0, "messages": [{"content": "hi", "role": "user"}] }`
	g.want("direct", body, header{"X-Custom": "kept", "Sooner-Tags": "a", "Cookie": "session=1"})
	call := g.up.last()
	if string(call.Body) != body || call.Header.Get("X-Custom") != "kept" || call.Header.Get("Sooner-Tags")+call.Header.Get("Cookie") != "" {
		t.Errorf("forwarded %s with %v", call.Body, call.Header)
	}
}

func TestSpellingOfJSONDoesNotMatterAcrossARestart(t *testing.T) {
	g := newRig(t, router.Config{DataDir: t.TempDir()})
	g.want("direct", `{"model":"m","seed":1,"messages":[{"role":"user","content":"café"}]}`, header{"X-Request-Id": "1"})
	g.restart()
	g.want("exact", `{ "messages": [ {"content":"caf\u00e9", "role":"user"} ], "seed": 1, "model": "m", "metadata": {"a":"b"} }`,
		header{"X-Request-Id": "2", "X-Stainless-Retry-Count": "1", "Traceparent": "00-1-2-01"})
	g.wantCalls(1)
}

func TestNothingCrossesATenant(t *testing.T) {
	g := newRig(t, router.Config{Semantic: semantic(t)})
	const q, reworded = "How do I export my notes?", "How can I export my notes?"
	first := g.want("direct", chat(q))
	for _, name := range []string{"Authorization", "Api-Key", "X-Api-Key", "OpenAI-Organization", "OpenAI-Project", "Sooner-Tenant"} {
		for tenant, question := range map[string]string{"two": q, "three": reworded} {
			other := g.want("direct", chat(question), header{name: tenant})
			if other.reason != first.reason || other.header.Get("Cache-Status") != first.header.Get("Cache-Status") {
				t.Errorf("%s: the second tenant can tell: %q", name, other.reason)
			}
		}
	}
	for _, field := range []string{"user", "safety_identifier", "prompt_cache_key", "user_id", "cache_salt"} {
		g.want("direct", chat(q, object{field: "one"}))
		if other := g.want("direct", chat(q, object{field: "two"})); other.reason != first.reason {
			t.Errorf("%s: the second user can tell: %q", field, other.reason)
		}
	}
	stats := g.Stats()
	wantIn(t, strings.Join(stats.Advice(), " "), "share_across_users")

	g.up.always(sim.Reply{Raw: `{"data":[]}`})
	calls := g.up.Count()
	for _, key := range []string{"Bearer one", "Bearer two"} {
		read(g.open(t.Context(), "/v1/embeddings", `{"model":"e","input":"hi"}`, header{"Authorization": key}))
		if got := g.up.last().Header.Get("Authorization"); got != key {
			t.Errorf("sent under %q, want %q", got, key)
		}
	}
	g.wantCalls(calls + 2)
}

func TestSettingsThatShare(t *testing.T) {
	g := newRig(t, router.Config{ShareAcrossUsers: true, Tenant: "acme", IgnoreHeaders: []string{"x-session"}})
	g.want("direct", chat("hi", object{"user": "a"}), header{"X-Session": "1"})
	g.want("exact", chat("hi", object{"user": "b"}), header{"Authorization": "Bearer rotated", "X-Session": "2"})
	g.want("direct", chat("hi"), header{"Sooner-Tenant": "other"})
}

func TestChangingTheSmallModelDropsItsAnswers(t *testing.T) {
	g := newRig(t, router.Config{Small: "s1", Large: "l", DataDir: t.TempDir(), Semantic: semantic(t)})
	g.want("small", chat("What is the capital of Peru?", auto))
	g.config.Small = "s2"
	g.restart()
	wantIn(t, g.want("small", chat("What is the capital of Peru?", auto)).text(), "s2")
}

func TestCallersKeysStayWithTheDefaultUpstream(t *testing.T) {
	second, keyless := newUpstream(t), newUpstream(t)
	g := newRig(t, router.Config{
		Upstreams: map[string]router.Upstream{"second": {URL: second.url, APIKey: "second-key"}, "keyless": {URL: keyless.url}},
		Routes:    map[string]router.Route{"r": {Large: []router.Target{{Model: "l"}, {Model: "l", Upstream: "second"}, {Model: "l", Upstream: "keyless"}}}},
	})
	g.up.always(sim.Reply{Status: 503})
	second.always(sim.Reply{Status: 503})
	secrets := header{"Api-Key": "caller-key", "X-Api-Key": "caller-key", "X-Gateway-Auth": "caller-key", "OpenAI-Organization": "caller-key"}
	if r := read(g.open(t.Context(), "/v1/chat/completions?key=caller-key", chat("hi", object{"model": "r"}), secrets)); r.status != 200 {
		t.Fatal(r.raw)
	}
	for u, want := range map[*upstream]string{g.up: "Bearer caller-key", second: "Bearer second-key", keyless: ""} {
		var all strings.Builder
		g.ok(u.last().Header.Write(&all))
		if got := u.last().Header.Get("Authorization"); got != want || u != g.up && strings.Contains(all.String(), "caller-key") {
			t.Errorf("want %q alone, got\n%s", want, &all)
		}
	}
}

func TestAKeyIsNeverLentToAnotherCaller(t *testing.T) {
	g := newRig(t, router.Config{})
	g.want("direct", chat("one"), header{"Authorization": "Bearer private"})
	g.want("direct", chat("two"), header{"Authorization": ""})
	if got := g.up.last().Header.Get("Authorization"); got != "" {
		t.Errorf("sent under %q", got)
	}

	g = newRig(t, router.Config{APIKey: "configured"})
	g.want("direct", chat("one"), header{"X-Api-Key": "private"})
	if h := g.up.last().Header; h.Get("Authorization") != "Bearer configured" || h.Get("X-Api-Key") != "" {
		t.Errorf("the configured key did not win: %v", h)
	}
}

func TestWhatIsNeverCached(t *testing.T) {
	g := newRig(t, router.Config{})
	key := "sk-" + strings.Repeat("aB3", 12)
	for reason, body := range map[string]any{
		"variety":       chat("hi", object{"temperature": 1}),
		"store":         chat("hi", object{"store": true}),
		"search":        chat("hi", object{"web_search_options": object{}}),
		"something new": chat("Give me a random word."),
		"secret":        chat(say("system", "Use "+key), "hi"),
		"repeats":       `{"model":"m","model":"n","messages":[{"role":"user","content":"hi"}]}`,
	} {
		g.want("direct", body)
		wantIn(t, g.want("direct", body).reason, "not cached", reason)
	}
	g.up.always(sim.Reply{Text: "Your key is " + key})
	g.want("direct", chat("hi"))
	wantIn(t, g.want("direct", chat("hi")).reason, "the answer holds a secret")

	g.up.play(nil)
	g.want("direct", chat("hi", object{"temperature": 1, "seed": 1}))
	g.want("exact", chat("hi", object{"temperature": 1, "seed": 1}))
}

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

func TestAnUnreadableBodyStaysWithItsModelsUpstream(t *testing.T) {
	local := newUpstream(t)
	g := routed(t, router.Config{SmallUpstream: local.url})
	const body = `{"model":"%s","messages":[{"role":"user","content":"cut \ud83d"}]}`
	g.want("direct", fmt.Sprintf(body, "s"))
	if r := g.send(fmt.Sprintf(body, "auto")); r.status != http.StatusBadRequest || local.Count() != 1 || local.last().Header.Get("Authorization") != "" {
		t.Errorf("got %d, and %d local calls", r.status, local.Count())
	}
	g.wantCalls(0)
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

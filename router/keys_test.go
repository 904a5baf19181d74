package router_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

func image(data string) object {
	return say("user", []object{{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": object{"url": "data:image/png;base64," + data}}})
}

// wantApart checks that each request has an entry of its own.
func (g *rig) wantApart(requests ...object) {
	g.t.Helper()
	for _, body := range requests {
		first := g.want("direct", body)
		if again := g.want("exact", body); again.text() != first.text() {
			g.t.Errorf("%v: got %q, then %q", body, first.text(), again.text())
		}
	}
}

func whateverCanChangeTheAnswerMisses(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	const q = question
	schema := func(fields string) object {
		return object{"tools": []object{{"type": "function", "function": object{"name": "f", "parameters": json.RawMessage(fields)}}}}
	}
	g.wantApart(
		chat(q), chat(say("system", "Reply in German."), q), chat(say("system", "Reply in Greek."), q),
		chat(q, object{"reasoning_effort": "low"}), chat(q, object{"reasoning_effort": "high"}),
		chat(q, object{"max_tokens": 100}), chat(q, object{"max_tokens": 101}),
		chat(q, object{"tool_choice": "none"}), chat(q, object{"model": "other"}), chat(q, object{"unheard_of": 1}),
		chat(image("AAAA")), chat(image("BBBB")),
		chat(q, schema(`{"a":1,"b":2}`)), chat(q, schema(`{"b":2,"a":1}`)),
	)
	for _, name := range []string{"X-Unheard-Of", "OpenAI-Beta", "Anthropic-Beta", "Anthropic-Version"} {
		g.want("direct", chat(q), header{name: "1"})
	}
	if r := g.read(g.open(t.Context(), t.api.path+"?api-version=2", t.api.encode(chat(q)), t.api.keyed("caller-key"))); r.outcome != "direct" {
		t.Errorf("another query: %s", r.outcome)
	}
}

func anotherSeedMisses(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.wantApart(chat(question), chat(question, object{"seed": 9007199254740992}), chat(question, object{"seed": 9007199254740993}))
	g.wantApart(chat(question, object{"temperature": 1, "seed": 1})) // with a seed, it does not ask for variety
}

func aDeveloperIsNotTheSystem(t trial) {
	t.rig(router.Config{Semantic: remembering(t)}).wantApart(
		chat(say("system", "Reply in Greek."), question), chat(say("developer", "Reply in Greek."), question))
}

func theCallersBytesAreForwarded(t trial) {
	g := t.rig(router.Config{})
	body := `{ "unheard_of": {"z": 1.0, "a": "\u00e9"},  "temperature": 0, ` + respelt(t.api.spell(chat("hi")))[1:]
	g.want("direct", body, header{"X-Custom": "kept", "Sooner-Tags": "a", "Cookie": "session=1"})
	call := g.up.last()
	if string(call.Body) != body || call.Header.Get("X-Custom") != "kept" || call.Header.Get("Sooner-Tags")+call.Header.Get("Cookie") != "" {
		t.Errorf("forwarded %s with %v", call.Body, call.Header)
	}
}

// respelt returns a request's JSON with other spacing and escapes, and its own and its messages' keys in
// the reverse of their usual order.
func respelt(v any) string {
	var parts []string
	switch v := v.(type) {
	case object:
		for _, key := range slices.Backward(slices.Sorted(maps.Keys(v))) {
			parts = append(parts, fmt.Sprintf("%q: %s", key, respelt(v[key])))
		}
		return "{ " + strings.Join(parts, ",\n") + " }"
	case []object:
		for _, element := range v {
			parts = append(parts, respelt(element))
		}
		return "[ " + strings.Join(parts, ", ") + " ]"
	case string:
		return strconv.QuoteToASCII(v)
	}
	return fmt.Sprint(v)
}

func spellingDoesNotMatter(between func(*rig)) func(trial) {
	return func(t trial) {
		g := t.rig(router.Config{})
		request := chat("café", object{"top_p": 0.5})
		g.want("direct", request, header{"X-Request-Id": "1"})
		between(g)
		if t.api != messagesAPI { // whose metadata names the end user
			request["metadata"] = object{"a": "b"}
		}
		g.want("exact", respelt(t.api.spell(request)), header{"X-Request-Id": "2", "X-Stainless-Retry-Count": "1", "Traceparent": "00-1-2-01"})
		g.wantCalls(1)
	}
}

func nothingCrossesATenant(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	const q = question
	first := g.want("direct", chat(q))
	for _, name := range []string{"Authorization", "Api-Key", "X-Api-Key", "OpenAI-Organization", "OpenAI-Project", "Sooner-Tenant"} {
		for tenant, question := range map[string]string{"two": q, "three": reworded} {
			other := g.want("direct", chat(question), header{name: tenant})
			if other.reason != first.reason || other.header.Get("Cache-Status") != first.header.Get("Cache-Status") {
				t.Errorf("%s: the second tenant can tell: %q", name, other.reason)
			}
		}
	}
	for _, field := range map[*api][]string{
		chatAPI: {"user", "safety_identifier", "prompt_cache_key", "user_id", "cache_salt"}, responsesAPI: {"user", "safety_identifier", "prompt_cache_key"}, messagesAPI: {"user"},
	}[t.api] {
		g.want("direct", chat(q, object{field: "one"}))
		if other := g.want("direct", chat(q, object{field: "two"})); other.reason != first.reason {
			t.Errorf("%s: the second user can tell: %q", field, other.reason)
		}
	}
	stats := g.Stats()
	wantIn(t, strings.Join(stats.Advice(), " "), "share_across_users")

	calls := g.up.Count()
	for _, key := range []string{"Bearer one", "Bearer two"} {
		read(g.open(t.Context(), "/v1/embeddings", `{"model":"e","input":"hi"}`, header{"Authorization": key}))
		if got := g.up.last().Header.Get("Authorization"); got != key {
			t.Errorf("sent under %q, want %q", got, key)
		}
	}
	g.wantCalls(calls + 2)
}

func settingsCanShare(t trial) {
	g := t.rig(router.Config{ShareAcrossUsers: true, Tenant: "acme", IgnoreHeaders: []string{"x-session"}})
	g.want("direct", chat("hi", object{"user": "a"}), header{"X-Session": "1"})
	g.want("exact", chat("hi", object{"user": "b"}), t.api.keyed("rotated"), header{"X-Session": "2"})
	g.want("direct", chat("hi"), header{"Sooner-Tenant": "other"})
}

func aNewSmallModelDropsTheOldAnswers(apply func(*rig)) func(trial) {
	return func(t trial) {
		g := t.rig(router.Config{Small: "s1", Large: "l", Semantic: remembering(t, easy)})
		g.want("small", chat(easy, auto))
		g.config.Small = "s2"
		apply(g)
		wantIn(t, g.want("small", chat(easy, auto)).text(), "s2")
	}
}

func callersKeysStayWithTheDefaultUpstream(t trial) {
	second, keyless := newUpstream(t), newUpstream(t)
	g := t.rig(router.Config{
		Upstreams: map[string]router.Upstream{"second": {URL: second.url, APIKey: "second-key"}, "keyless": {URL: keyless.url}},
		Routes:    map[string]router.Route{"r": {Large: []router.Target{{Model: "l"}, {Model: "l", Upstream: "second"}, {Model: "l", Upstream: "keyless"}}}},
	})
	g.up.always(sim.Reply{Status: 503})
	second.always(sim.Reply{Status: 503})
	keyless.always(sim.Reply{Status: 200})
	secrets := header{"Authorization": "Bearer caller-key", "Api-Key": "caller-key", "X-Api-Key": "caller-key", "X-Gateway-Auth": "caller-key", "OpenAI-Organization": "caller-key"}
	if r := g.read(g.open(t.Context(), t.api.path+"?key=caller-key", t.api.encode(chat("hi", object{"model": "r"})), t.api.keyed("caller-key"), secrets)); r.status != 200 {
		t.Fatal(r.raw)
	}
	if h := g.up.last().Header; h.Get("Authorization") != "Bearer caller-key" || h.Get("X-Api-Key") != "caller-key" {
		t.Errorf("the default upstream got %v", h)
	}
	for u, want := range map[*upstream]string{second: "second-key", keyless: ""} {
		var all strings.Builder
		g.ok(u.last().Header.Write(&all))
		if !t.api.carries(u.last().Header, want) || strings.Contains(all.String(), "caller-key") {
			t.Errorf("want %q alone, got\n%s", want, &all)
		}
	}
}

func aKeyIsNeverLent(t trial) {
	g := t.rig(router.Config{})
	g.up.always(sim.Reply{Status: 200})
	for _, key := range []string{"private", ""} {
		if g.want("direct", chat("hi"), t.api.keyed(key)); !t.api.carries(g.up.last().Header, key) {
			t.Errorf("%q: sent with %v", key, g.up.last().Header)
		}
	}

	g = t.rig(router.Config{APIKey: "configured"})
	g.want("direct", chat("one"), header{"Authorization": "Bearer private", "X-Api-Key": "private"})
	if h := g.up.last().Header; !t.api.carries(h, "configured") {
		t.Errorf("the configured key did not win: %v", h)
	}
}

func whatIsNeverCached(t trial) {
	g := t.rig(router.Config{})
	key := "sk-" + strings.Repeat("aB3", 12)
	search := map[*api]object{
		chatAPI:      {"web_search_options": object{}},
		responsesAPI: {"tools": json.RawMessage(`[{"type":"web_search"}]`)},
		messagesAPI:  {"tools": json.RawMessage(`[{"type":"web_search_20250305","name":"web_search"}]`)},
	}
	state, field := object{"store": true}, "store"
	if t.api == messagesAPI {
		state, field = object{"container": "c1"}, "container"
	}
	for reason, body := range map[string]any{
		"variety":       chat("hi", object{"temperature": 1}),
		field:           chat("hi", state),
		"search":        chat("hi", search[t.api]),
		"something new": chat("Give me a random word."),
		"secret":        chat(say("system", "Use "+key), "hi"),
		"repeats":       `{"model":"n",` + t.api.encode(chat("hi"))[1:],
	} {
		g.want("direct", body)
		wantIn(t, g.want("direct", body).reason, "not cached", reason)
	}
	g.up.always(sim.Reply{Text: "Your key is " + key})
	g.want("direct", chat("hi"))
	wantIn(t, g.want("direct", chat("hi")).reason, "the answer holds a secret")
}

// The provider refuses an id that it did not issue, and one id for two callers would join their conversations.
func aStoredResponseIsNeverShared(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.want("direct", chat(question)) // with store: false, and so in the cache
	ids := map[string]bool{}
	for _, form := range []string{``, ``, `,"store":true`, `,"stream":true`} {
		first := g.want("direct", `{"model":"m","input":"`+question+`"`+form+`}`)
		wantIn(t, first.reason, "store")
		for range 2 {
			g.want("direct", chat("Go on.", object{"previous_response_id": first.heard.responseID}))
		}
		ids[first.heard.responseID] = true
	}
	if len(ids) != 4 {
		t.Errorf("four conversations have the ids %v", ids)
	}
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

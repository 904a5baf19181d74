package router_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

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
	requests := map[string]any{
		"variety":       chat("hi", object{"temperature": 1}),
		"something new": chat("Give me a random word."),
		"secret":        chat(say("system", "Use "+key), "hi"),
		"repeats":       `{"model":"n",` + t.api.encode(chat("hi"))[1:],
	}
	for reason, fields := range map[*api]map[string]object{
		chatAPI:      {"store": {"store": true}, "search": {"web_search_options": object{}}},
		responsesAPI: {"store": {"store": true}, "hosted tool": {"tools": json.RawMessage(`[{"type":"web_search"}]`)}},
		messagesAPI:  {"container": {"container": "c1"}, "hosted tool": {"tools": json.RawMessage(`[{"type":"web_search_20250305","name":"web_search"}]`)}},
	}[t.api] {
		requests[reason] = chat("hi", fields)
	}
	for reason, body := range requests {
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

func anUnreadableBodyStaysWithItsModelsUpstream(t trial) {
	local := newUpstream(t)
	g := t.routed(router.Config{SmallUpstream: local.url})
	local.always(sim.Reply{Status: 200})
	body := t.api.encode(chat(say("user", json.RawMessage(`"cut \ud83d"`)), object{"model": "%s"}))
	g.want("direct", fmt.Sprintf(body, "s"))
	if r := g.send(fmt.Sprintf(body, "auto")); r.status != http.StatusBadRequest || local.Count() != 1 || !t.api.carries(local.last().Header, "") {
		t.Errorf("got %d, and %d local calls", r.status, local.Count())
	}
	g.wantCalls(0)
}

package router_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// An upstream is a simulated provider on a real socket, whose script can change during a test.
type upstream struct {
	*sim.Provider
	url    string
	mu     sync.Mutex
	script func(sim.Call) sim.Reply
	calls  []sim.Call
}

func newUpstream(t testing.TB) *upstream {
	u := &upstream{}
	u.Provider = &sim.Provider{Reply: func(c sim.Call) sim.Reply {
		u.mu.Lock()
		script := u.script
		u.calls = append(u.calls, c)
		u.mu.Unlock()
		if script == nil {
			return sim.Reply{}
		}
		return script(c)
	}}
	server := httptest.NewServer(u)
	t.Cleanup(server.Close)
	u.url = server.URL + "/v1"
	return u
}

func (u *upstream) play(script func(sim.Call) sim.Reply) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.script = script
}

func (u *upstream) always(reply sim.Reply) { u.play(func(sim.Call) sim.Reply { return reply }) }

func (u *upstream) last() sim.Call {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.calls[len(u.calls)-1]
}

// A rig is a router behind a real server, with its own upstream and clock.
type rig struct {
	*router.Router
	t      testing.TB
	api    *api // in which send, post and want speak
	up     *upstream
	config router.Config
	url    string
	client *http.Client
	skew   atomic.Int64

	mu        sync.Mutex
	decisions map[string]router.Decision
}

// newRig starts a router. Its semantic layer is off unless the config has an embedder.
func newRig(t testing.TB, c router.Config) *rig {
	g := prepareRig(t, c)
	g.restart()
	return g
}

func prepareRig(t testing.TB, c router.Config) *rig {
	g := &rig{t: t, api: chatAPI, up: newUpstream(t), decisions: map[string]router.Decision{}}
	c.Upstream, c.Logger, c.Retries = cmp.Or(c.Upstream, g.up.url), slog.New(slog.DiscardHandler), cmp.Or(c.Retries, new(0))
	c.Now = func() time.Time { return time.Now().Add(time.Duration(g.skew.Load())) }
	c.OnDecision = func(d router.Decision) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.decisions[d.ID] = d
	}
	if c.Semantic.Embedder == nil && c.Semantic.Model == "" {
		c.Semantic.Strictness = semcache.Off
	}
	g.config = c
	return g
}

// restart starts a new router with g.config.
func (g *rig) restart() {
	g.t.Helper()
	if g.Router != nil {
		g.ok(g.Close())
	}
	r, err := router.New(g.config)
	g.ok(err)
	server := httptest.NewServer(r)
	g.t.Cleanup(func() { server.Close(); r.Close() })
	g.Router, g.url, g.client = r, server.URL, server.Client()
	switch g.config.Semantic.Embedder.(type) {
	case *semcache.Model, *semcache.Memo:
		g.ok(r.Ready(g.t.Context()))
	}
}

func (g *rig) reload() { g.ok(g.Reload(g.config)) }

// asTransport has requests go through the router's RoundTrip, in place of its handler.
func (g *rig) asTransport() *rig {
	g.client, g.url = &http.Client{Transport: g.Router}, strings.TrimSuffix(g.up.url, "/v1")
	return g
}

func (g *rig) ok(err error) {
	g.t.Helper()
	testenv.Must(g.t, err)
}

func (g *rig) advance(d time.Duration) { g.skew.Add(int64(d)) }

// eventually waits for something that happens in the background.
func (g *rig) eventually(what string, happened func() bool) {
	g.t.Helper()
	testenv.Eventually(g.t, what, happened)
}

var models sync.Map

// semantic returns settings with a real embedding model, loaded once for all tests.
func semantic(t testing.TB, name ...string) router.Semantic {
	dir := hubtest.Model(t, append(name, hub.Default)[0])
	load, _ := models.LoadOrStore(dir, sync.OnceValues(func() (*semcache.Model, error) { return semcache.Load(context.Background(), dir, nil) }))
	model, err := load.(func() (*semcache.Model, error))()
	if err != nil {
		t.Fatal(err)
	}
	return router.Semantic{Embedder: model}
}

type (
	object = map[string]any
	header = map[string]string
)

func say(role string, content any) object { return object{"role": role, "content": content} }

// chat returns a request. Strings are user messages; an object with a role is a message, and any
// other holds fields of the request.
func chat(parts ...any) object {
	request, messages := object{"model": "m"}, []object{}
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			messages = append(messages, say("user", part))
		case object:
			if part["role"] != nil {
				messages = append(messages, part)
			} else {
				maps.Copy(request, part)
			}
		}
	}
	request["messages"] = messages
	return request
}

var (
	streamed = object{"stream": true}
	auto     = object{"model": "auto"}
)

// A result is a response as the official SDK reads it.
type result struct {
	openai.ChatCompletion // of that API only
	heard                 heard
	status                int
	header                http.Header
	raw                   string
	err                   error // reading it
	outcome               string
	reason                string
	id                    string
}

func (r result) text() string { return r.heard.content }

func (g *rig) decision(r result) router.Decision {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.decisions[r.id]
}

// open sends a body, a string or an object, and returns once the headers have come.
func (g *rig) open(ctx context.Context, path string, body any, headers ...header) (*http.Response, error) {
	text, isText := body.(string)
	if !isText {
		data, _ := json.Marshal(body)
		text = string(data)
	}
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, g.url+path, strings.NewReader(text))
	setHeaders(req, bearer("caller-key"))
	setHeaders(req, headers...)
	return g.client.Do(req)
}

// setHeaders sets each header in turn, and removes one with no value.
func setHeaders(req *http.Request, headers ...header) {
	for _, h := range headers {
		for name, value := range h {
			if req.Header.Set(name, value); value == "" {
				req.Header.Del(name)
			}
		}
	}
}

// post is open for a request from [chat], which goes in the rig's API.
func (g *rig) post(ctx context.Context, body any, headers ...header) (*http.Response, error) {
	return g.open(ctx, g.api.path, g.api.encode(body), append([]header{g.api.keyed("caller-key")}, headers...)...)
}

func (g *rig) send(body any, headers ...header) result {
	ctx, cancel := context.WithTimeout(g.t.Context(), time.Minute) // so that a hang fails only its own test
	defer cancel()
	return g.read(g.post(ctx, body, headers...))
}

func (g *rig) read(res *http.Response, err error) result { return g.api.read(res, err) }

func read(res *http.Response, err error) result { return chatAPI.read(res, err) }

func (a *api) read(res *http.Response, err error) result {
	if err != nil {
		return result{err: err}
	}
	defer res.Body.Close()
	r := result{status: res.StatusCode, header: res.Header, outcome: res.Header.Get("Sooner-Decision"), id: res.Header.Get("Sooner-Id")}
	r.reason, _ = url.PathUnescape(res.Header.Get("Sooner-Reason"))
	data, err := io.ReadAll(res.Body)
	r.raw = string(data)
	r.err = errors.Join(err, a.hear(&r, data, strings.HasPrefix(res.Header.Get("Content-Type"), "text/event-stream")))
	return r
}

// want sends a request that must succeed with the outcome.
func (g *rig) want(outcome string, body any, headers ...header) result {
	g.t.Helper()
	r := g.send(body, headers...)
	if r.err != nil || r.status != http.StatusOK || r.outcome != outcome {
		g.t.Fatalf("want %s, got %d %s (%s), %v\n%.300s", outcome, r.status, r.outcome, r.reason, r.err, r.raw)
	}
	return r
}

func (g *rig) wantCalls(n int) {
	g.t.Helper()
	if got := g.up.Count(); got != n {
		g.t.Fatalf("%d upstream calls, want %d", got, n)
	}
}

func wantIn(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.600s", part, text)
		}
	}
}

// gate returns a channel for sim.Reply.Gate, and the function that opens it.
func gate(t testing.TB) (chan struct{}, func()) {
	c := make(chan struct{})
	open := sync.OnceFunc(func() { close(c) })
	t.Cleanup(open)
	return c, open
}

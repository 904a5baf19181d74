package router_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

// slowEmbedder takes a known time.
type slowEmbedder struct {
	hashed
	delay time.Duration
}

func (s *slowEmbedder) Embed(ctx context.Context, text string) ([]float32, error) {
	time.Sleep(s.delay)
	return s.hashed.Embed(ctx, text)
}

// slowListener holds each TLS handshake up.
type slowListener struct {
	net.Listener
	delay time.Duration
}

func (l slowListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	time.Sleep(l.delay)
	return conn, err
}

// planted holds a different delay for each stage that waits, so that no two can be taken for each other.
var planted = map[account.Stage]time.Duration{
	account.Embed: 100 * time.Millisecond, account.Retry: 140 * time.Millisecond, account.Queue: 400 * time.Millisecond,
	account.DNS: 180 * time.Millisecond, account.Connect: 220 * time.Millisecond, account.TLS: 260 * time.Millisecond,
	account.Wait: 300 * time.Millisecond, account.Generate: 340 * time.Millisecond,
}

// injectDelays sends streams through a router with those delays, and returns their decisions and what
// they report of each stage. A loopback connection cannot be slowed, so the dialer sleeps within its
// DNS and TCP stages; the other delays are the upstream's and the embedder's own.
func injectDelays(t testing.TB) (decisions []router.Decision, reported account.Stages) {
	busy := make(chan struct{})
	server := httptest.NewUnstartedServer(&sim.Provider{Reply: func(c sim.Call) sim.Reply {
		switch c.N {
		case 2:
			return sim.Reply{Status: 429, Header: http.Header{"Retry-After-Ms": {fmt.Sprint(planted[account.Retry].Milliseconds())}}}
		case 4:
			close(busy)
			return sim.Reply{FirstToken: planted[account.Queue]}
		}
		return sim.Reply{Text: "one two", FirstToken: planted[account.Wait], PerToken: planted[account.Generate]}
	}})
	server.Listener = slowListener{server.Listener, planted[account.TLS]}
	server.TLS = &tls.Config{CurvePreferences: []tls.CurveID{tls.X25519}}
	server.StartTLS()
	defer server.Close()
	transport := server.Client().Transport.(*http.Transport)
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		time.Sleep(planted[account.DNS])
		httptrace.ContextClientTrace(ctx).DNSDone(httptrace.DNSDoneInfo{})
		time.Sleep(planted[account.Connect])
		return net.Dial(network, address)
	}
	embedder := &slowEmbedder{hashed: hashed{name: "slow"}}
	g := newRig(t, router.Config{
		Upstream: server.URL + "/v1", Transport: transport, Retries: new(1),
		Upstreams: map[string]router.Upstream{"default": {Concurrency: 1}}, Semantic: router.Semantic{Embedder: embedder},
	})
	g.ok(g.Ready(t.Context()))
	embedder.delay = planted[account.Embed]
	off := header{"Sooner-Strictness": "off"}
	cold := g.decision(g.want("direct", chat(question, streamed)))
	retried := g.decision(g.want("direct", chat("retried", streamed), off))
	go g.send(chat("ahead in the queue"), off)
	<-busy
	queued := g.decision(g.want("direct", chat("queued", streamed), off))

	reported = cold.Stages
	reported[account.Retry], reported[account.Queue] = retried.Stages[account.Retry], queued.Stages[account.Queue]
	return []router.Decision{cold, retried, queued}, reported
}

// The test checks only what a busy machine cannot upset. BenchmarkStageError has the precision.
func TestDelaysShowInTheirOwnStages(t *testing.T) {
	decisions, reported := injectDelays(t)
	for stage, delay := range planted {
		if stage == account.Queue || stage == account.Generate || stage == account.TLS { // their delays start a moment before they do
			delay /= 2
		}
		if reported[stage] < delay {
			t.Errorf("%v took %v", stage, reported[stage])
		}
	}
	for _, d := range decisions {
		var sum time.Duration
		for _, took := range d.Stages {
			sum += took
		}
		if sum != d.Total || d.FirstToken != d.Total-d.Stages[account.Generate] {
			t.Errorf("the stages make %v of %v, with the first token at %v", sum, d.Total, d.FirstToken)
		}
	}
}

func BenchmarkStageError(b *testing.B) {
	worst := map[account.Stage]float64{}
	for b.Loop() {
		_, reported := injectDelays(b)
		for stage, delay := range planted {
			worst[stage] = max(worst[stage], 100*float64((reported[stage]-delay).Abs())/float64(delay))
		}
	}
	for stage, percent := range worst {
		b.ReportMetric(percent, stage.String()+"-worst-%")
	}
}

func (g *rig) misses(by account.Dimension, name string) account.Group {
	g.t.Helper()
	for _, group := range g.Stats().Latency.Groups {
		if group.By == by && group.Name == name && !group.Hit {
			return group
		}
	}
	g.t.Fatalf("no group for %s %s", by, name)
	return account.Group{}
}

func TestTheFiguresPointAtWhatIsReallySlowOrFailing(t *testing.T) {
	g := routed(t, router.Config{})
	g.up.play(func(c sim.Call) sim.Reply {
		return map[string]sim.Reply{"s": {Status: 503}, "hung": {FirstToken: time.Hour}}[c.Model]
	})
	g.want("large", chat(easy, auto))
	if small, large := g.misses(account.ByModel, "s"), g.misses(account.ByModel, "l"); small.Failures != 1 || large.Failures != 0 {
		t.Errorf("the failure went to %+v, and not %+v", large, small)
	}

	impatient, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	read(g.open(impatient, "/v1/chat/completions", chat("hi", streamed, object{"model": "hung"})))
	g.eventually("the decision", func() bool { return g.Stats().Abandoned == 1 })
	for range 10 {
		_, _, _, err := g.Lookup(t.Context(), router.Query{Scope: "s", Question: question})
		g.ok(err)
		g.send(chat("new"), header{"Cache-Control": "only-if-cached"})
	}
	if all := g.misses(account.Overall, "all"); all.FirstToken.Count != 2 || g.Stats().Failures != 0 {
		t.Errorf("want the fallback and the wait that was given up, and no look-up or refusal: %+v", all)
	}

	r := g.send(`{"model":"auto","messages":[{"role":"user","content":"hi","private words":1,"private words":2}]}`)
	if logged, err := g.Decision(r.id); err != nil || strings.Contains(logged.Error+logged.Reason, "private") {
		t.Errorf("logged %+v, %v", logged, err)
	}
}

func TestBilledTokensEqualTheUpstreamsCount(t *testing.T) {
	g := newRig(t, router.Config{Retries: new(2)})
	g.up.play(func(c sim.Call) sim.Reply {
		if c.N%7 == 0 {
			return sim.Reply{Status: 429, Header: http.Header{"Retry-After-Ms": {"1"}}}
		}
		return sim.Reply{FirstToken: time.Millisecond}
	})
	var callers sync.WaitGroup
	for caller := range 16 {
		callers.Go(func() {
			for i := range 30 {
				g.send(chat(fmt.Sprint(i*(1+caller%3)), object{"stream": caller%2 == 0}))
			}
		})
	}
	callers.Wait()
	var sum account.Tokens
	for _, d := range g.decisions {
		sum.Add(d.Tokens)
	}
	input, output := g.up.Billed()
	if s := g.Stats(); s.Requests != 480 || len(g.decisions) != 480 || s.Tokens != sum || sum.Input != input || sum.Output != output || s.Calls != int64(g.up.Count()) {
		t.Errorf("the upstream billed %d and %d, the decisions %+v, the totals %+v", input, output, sum, s.Totals)
	}
}

func TestAppsAddTheirOwnSteps(t *testing.T) {
	g := newRig(t, router.Config{})
	var id string
	ctx := router.Trace(router.With(t.Context(), router.Options{Label: "pro", OnDecision: func(d router.Decision) { id = d.ID }}))
	end := router.StartStep(ctx, "retrieval")
	time.Sleep(10 * time.Millisecond)
	end()
	_, err := g.Client().CreateChatCompletion(ctx, openai.ChatCompletionRequest{Model: "m", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "hi"}}})
	g.ok(err)
	router.StartStep(ctx, "validation")()
	g.ok(g.ReportTiming(id, time.Second, router.Step{Name: "render", Took: time.Millisecond}))
	d, _ := g.Decision(id)
	if s := d.Steps; len(s) != 3 || s[0].Start > -10*time.Millisecond || s[1].Name != "validation" || s[1].Start < d.Total || s[2].Start < s[1].Start ||
		d.UserFirstToken != time.Second || d.Label != "pro" {
		t.Errorf("got %+v", d)
	}

	r := g.want("direct", chat("over HTTP"), header{"Sooner-Steps": `search;dur=120, rerank; dur=0.5; desc=x`})
	if got := fmt.Sprint(g.decision(r).Steps); got != "[{search -120.5ms 120ms} {rerank -500µs 500µs}]" {
		t.Errorf("got %s", got)
	}
	if r := g.send(chat("hi"), header{"Sooner-Steps": "search=120"}); r.status != http.StatusBadRequest {
		t.Errorf("a malformed step got %d", r.status)
	}
}

func TestToolsRunAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(_ context.Context, arguments string) (string, error) {
			time.Sleep(800 * time.Millisecond)
			return arguments, nil
		}
		tools := map[string]router.Tool{
			"slow": {Run: slow}, "late": {Run: slow, Timeout: 100 * time.Millisecond},
			"broken": {Run: func(context.Context, string) (string, error) { panic("private detail") }},
		}
		var calls []openai.ToolCall
		for i, name := range []string{"slow", "slow", "slow", "late", "broken", "absent"} {
			calls = append(calls, openai.ToolCall{ID: fmt.Sprint("c", i), Function: openai.FunctionCall{Name: name, Arguments: fmt.Sprint(i)}})
		}
		began := time.Now()
		messages, err := router.RunTools(t.Context(), calls, tools)
		var got []string
		for _, m := range messages {
			got = append(got, m.ToolCallID+"="+m.Content)
		}
		if took := time.Since(began); took != 800*time.Millisecond ||
			strings.Join(got, " ") != "c0=0 c1=1 c2=2 c3=Error: the tool timed out. c4=Error: the tool failed. c5=Error: the tool failed." {
			t.Errorf("got %q in %v", got, took)
		}
		wantIn(t, fmt.Sprint(err), "tool late", "private detail", "no such tool")
	})
}

func TestProbeCallsEachPlaceColdAndWarm(t *testing.T) {
	local := newUpstream(t)
	g := routed(t, router.Config{SmallUpstream: local.url, APIKey: "key"})
	local.always(sim.Reply{FirstToken: 20 * time.Millisecond})
	results, err := g.Probe(t.Context(), "", 2)
	g.ok(err)
	if len(results) != 2 || local.Count() != 4 || g.up.Count() != 4 || local.last().Header.Get("Authorization") != "" {
		t.Fatalf("got %+v", results)
	}
	if s := results[0]; s.Model != "s" || s.Cold.TCP == 0 || s.Warm.TCP != 0 || s.Warm.FirstToken < 20*time.Millisecond || s.Warm.Calls != 2 {
		t.Errorf("got %+v", s)
	}
}

func TestPromptsAreLoggedOnlyWhenAskedFor(t *testing.T) {
	for _, asked := range []bool{false, true} {
		g := newRig(t, router.Config{LogPrompts: asked, Semantic: semantic(t)})
		var log bytes.Buffer
		g.config.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		g.restart()
		g.want("direct", chat("Where is order 1234567?"))
		g.want("direct", chat("Where is order 7654321?"))
		g.ok(g.Close())
		if wantIn(t, log.String(), "outcome=direct", "stages.wait="); strings.Contains(log.String(), "7654321") != asked || strings.Contains(log.String(), "caller-key") {
			t.Errorf("asked %v:\n%s", asked, &log)
		}
	}
}

func TestRecordingHoldsNoCredentialOrSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "traffic.jsonl")
	g := newRig(t, router.Config{Record: path})
	g.want("direct", "{\n\"model\": \"m\", \"stream\": true,\n\"messages\": [{\"role\": \"user\", \"content\": \"你好\"}]}", header{"Sooner-Tags": "a"})
	g.want("exact", chat("你好"))
	g.want("direct", chat("Use sk-"+strings.Repeat("aB3", 12)))
	g.want("direct", chat("private"), header{"Cache-Control": "no-store"})
	data, err := os.ReadFile(path)
	g.ok(err)
	if wantIn(t, string(data), `"Sooner-Tags":"a"`, "你好", `"finish_reason":"stop"`, `"outcome":"exact"`); bytes.Count(data, []byte("\n")) != 2 || bytes.Contains(data, []byte("caller-key")) {
		t.Errorf("recorded\n%s", data)
	}
}

func TestReload(t *testing.T) {
	g := newRig(t, router.Config{Semantic: router.Semantic{Embedder: &hashed{name: "a"}, Strictness: "off"}})
	for i := range 20 {
		g.want("direct", chat(fmt.Sprint(i)))
	}
	bad := g.config
	bad.Small = "alone"
	wantIn(t, fmt.Sprint(g.Reload(bad)), "small and large")
	g.want("exact", chat("0"))

	next := g.config
	next.Small, next.Large, next.Semantic.Strictness, next.MaxMemory = "s", "l", "balanced", g.Stats().MemoryBytes/2
	g.ok(g.Reload(next))
	if n := g.Stats().Entries; n > 10 {
		t.Errorf("%d entries are left", n)
	}
	g.want("small", chat(easy, auto))
	g.eventually("a semantic hit", func() bool {
		return g.send(chat(strings.ToLower(easy), auto), header{"Cache-Control": "only-if-cached"}).outcome == "semantic"
	})
}

package dashboard_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/dashboard"
	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

func newRouter(t *testing.T, semantic, logPrompts bool) *router.Router {
	upstream := httptest.NewServer(&sim.Provider{})
	t.Cleanup(upstream.Close)
	c := router.Config{Upstream: upstream.URL + "/v1", Small: "mini", Large: "maxi", LogPrompts: logPrompts, Logger: slog.New(slog.DiscardHandler)}
	if semantic {
		c.Semantic.Model = hubtest.Model(t, hub.Default)
	} else {
		c.Semantic.Strictness = semcache.Off
	}
	r, err := router.New(c)
	testenv.Must(t, err)
	t.Cleanup(func() { r.Close() })
	testenv.Must(t, r.Ready(t.Context()))
	return r
}

func ask(t *testing.T, ctx context.Context, r *router.Router, label, question string) router.Decision {
	t.Helper()
	res, err := r.Client().CreateChatCompletion(router.With(ctx, router.Options{Label: label}),
		openai.ChatCompletionRequest{Model: "auto", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: question}}})
	testenv.Must(t, err)
	d, err := r.Decision(res.Header().Get("Sooner-Id"))
	testenv.Must(t, err)
	return d
}

// background runs a server until the test ends, or stop is called.
func background(t *testing.T, serve func(context.Context) error) (stop func()) {
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- serve(ctx) }()
	t.Cleanup(func() { testenv.Must(t, <-ended) })
	return stop
}

func newBridge(t *testing.T, r *router.Router) (b *dashboard.Bridge, stop func()) {
	b, err := dashboard.NewBridge(daemon.Handler(r))
	testenv.Must(t, err)
	t.Cleanup(b.Close)
	return b, background(t, b.Serve)
}

// overTCP starts a daemon and returns the address of its page.
func overTCP(t *testing.T, r *router.Router, token string) string {
	dir, err := os.MkdirTemp("", "sooner") // short enough for a socket
	testenv.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	d, err := daemon.Listen(filepath.Join(dir, "s"), "127.0.0.1:0", token)
	testenv.Must(t, err)
	background(t, func(ctx context.Context) error { return d.Serve(ctx, r, slog.New(slog.DiscardHandler)) })
	return "http://" + d.TCPAddress().String() + dashboard.Path
}

func call(t *testing.T, method, url, token, body string) (status int, text string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	testenv.Must(t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	res, err := http.DefaultClient.Do(req)
	testenv.Must(t, err)
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	testenv.Must(t, err)
	return res.StatusCode, string(data)
}

func TestDataNeedsTheSecret(t *testing.T) {
	r := newRouter(t, false, true)
	id := ask(t, t.Context(), r, "", "Is Zelda ill?").ID
	bridge, _ := newBridge(t, r)
	bridged, secret, _ := strings.Cut(bridge.Link(), "#token=")
	direct := overTCP(t, r, "sooner-token-x")

	for page, token := range map[string]string{bridged: secret, direct: "sooner-token-x"} {
		for _, c := range [][3]string{
			{"GET", "stats"}, {"GET", "history"}, {"GET", "decisions"}, {"GET", "decisions/" + id}, {"POST", "feedback", `{"right":true,"id":"` + id + `"}`},
		} {
			for offered, want := range map[string]int{"": 401, token + "x": 401, token: 200} {
				if status, text := call(t, c[0], page+c[1], offered, c[2]); status != want {
					t.Errorf("%s%s with %q: %d %s", page, c[1], offered, status, text)
				}
			}
		}
		if _, text := call(t, "GET", page, "", ""); !strings.Contains(text, "<title>Sooner") || strings.Contains(text, token) || strings.Contains(text, "Zelda") {
			t.Errorf("the page at %s is %.200s", page, text)
		}
		for _, query := range []string{"history?last=soon", "history?last=0", "decisions?limit=0", "decisions?limit=1001", "decisions?only=x"} {
			if status, text := call(t, "GET", page+query, token, ""); status != 400 || !strings.Contains(text, "must be") {
				t.Errorf("%s: %d %s", query, status, text)
			}
		}
	}
	if status, _ := call(t, "GET", direct, "", ""); status != 401 {
		t.Errorf("over TCP the page without a token has status %d", status)
	}
	for _, path := range []string{"/sooner/invalidate", "/v1/chat/completions"} {
		if status, _ := call(t, "POST", strings.TrimSuffix(bridged, dashboard.Path)+path, secret, `{"all":true}`); status != 404 {
			t.Errorf("the bridge answered %s with %d", path, status)
		}
	}
}

package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/sooner-llm/sooner/internal/access"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/router"
)

// Handler serves the provider's API, the health checks, the metrics and the admin API.
func Handler(r *router.Router) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.Collector())
	prometheus.WrapRegistererWithPrefix("sooner_", registry).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, req *http.Request) {
		now, cancel := context.WithCancel(req.Context())
		cancel()
		tell := func(err error) string {
			if gist, _, _ := strings.Cut(err.Error(), ":"); access.IsGuest(now) { // the rest may hold paths and addresses
				return gist
			}
			return err.Error()
		}
		if err := r.Ready(now); err != nil {
			http.Error(w, tell(err), http.StatusServiceUnavailable)
		} else if err := r.Health(); err != nil {
			fmt.Fprintln(w, "ready, but degraded:", tell(err))
		} else {
			fmt.Fprintln(w, "ready")
		}
	})
	addAdmin(mux, r)
	addInsight(mux, r)
	addPreload(mux, r)

	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch path := req.URL.Path; {
		case strings.HasPrefix(path, "/v1/"):
			r.ServeHTTP(w, req)
		case path == "/metrics" || path == "/healthz" || path == "/readyz" || strings.HasPrefix(path, "/sooner/"):
			mux.ServeHTTP(w, req.WithContext(access.WithHeader(req.Context(), req.Header)))
		default:
			writeErrorIn(wire.ErrorsFor(path, req.Header), w, http.StatusNotFound,
				errors.New("no such path: an OpenAI client's base URL must end in /v1, and an Anthropic client's must have no path"))
		}
	})
}

func writeError(w http.ResponseWriter, status int, err error) {
	writeErrorIn(wire.Chat, w, status, err)
}

func writeErrorIn(dialect wire.Dialect, w http.ResponseWriter, status int, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	code := strings.ToLower(strings.ReplaceAll(http.StatusText(status), " ", "_"))
	_, _ = w.Write(dialect.AppendError(nil, status, code, err.Error())) // the caller has left
}

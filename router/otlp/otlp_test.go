package otlp_test

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/router/otlp"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
)

func TestSpansContinueTheCallersTrace(t *testing.T) {
	const traceID, parentID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	received := make(chan []byte, 8)
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.URL.Path == "/v1/traces" {
			received <- body
		}
	}))
	defer sink.Close()
	provider := httptest.NewServer(&sim.Provider{})
	defer provider.Close()

	traces, err := otlp.New(t.Context(), sink.URL)
	if err != nil {
		t.Fatal(err)
	}
	r, err := router.New(router.Config{Upstream: provider.URL + "/v1", OnDecision: traces.Export, LogPrompts: true, Semantic: router.Semantic{Strictness: "off"}})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	req := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(string(wire.ChatRequest("m", "", "a private question"))))
	req.Header.Set("Traceparent", "00-"+traceID+"-"+parentID+"-01")
	req.Header.Set("Sooner-Steps", "retrieval;dur=5")
	r.ServeHTTP(httptest.NewRecorder(), req)
	if err := traces.Close(); err != nil || len(received) == 0 {
		t.Fatalf("%d batches, %v", len(received), err)
	}

	body := <-received
	var batch collector.ExportTraceServiceRequest
	if err := proto.Unmarshal(body, &batch); err != nil || strings.Contains(string(body), "private") {
		t.Fatalf("got %q, %v", body, err)
	}
	ids, parents := map[string]string{}, map[string]string{}
	for _, span := range batch.ResourceSpans[0].ScopeSpans[0].Spans {
		if hex.EncodeToString(span.TraceId) == traceID {
			ids[span.Name], parents[span.Name] = hex.EncodeToString(span.SpanId), hex.EncodeToString(span.ParentSpanId)
		}
	}
	if parents["chat m"] != parentID || parents["wait"] != ids["chat m"] || parents["retrieval"] != ids["chat m"] {
		t.Errorf("spans %v have parents %v", ids, parents)
	}
}

func TestRouterLinksNoOptionalPart(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", "github.com/sooner-llm/sooner/router").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range []string{"otlp", "valkey", "grpc", "kong", "internal/daemon", "internal/dashboard", "sooner/bench", "internal/sim"} {
		if strings.Contains(string(deps), part) {
			t.Errorf("importing router links %s", part)
		}
	}
}

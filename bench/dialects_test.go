package bench

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/router"
)

func TestARecordingOfEveryAPIReplays(t *testing.T) {
	upstream, url := serve(t, nil)
	c := withoutSemantic(byWords())
	c.Upstream, c.APIKey, c.Record = url, "key", filepath.Join(t.TempDir(), "traffic.jsonl")
	var recorded []account.Outcome
	c.OnDecision = func(d router.Decision) { recorded = append(recorded, d.Outcome) }
	r, err := router.New(c)
	if err != nil {
		t.Fatal(err)
	}
	const ask = `"model":"m","max_tokens":99,"messages":[{"role":"user","content":"hi"}]}`
	for _, call := range [][2]string{
		{"/chat/completions", `{` + ask}, {"/messages", `{"stream":true,` + ask}, {"/messages", `{` + ask},
		{"/responses", `{"model":"m","store":false,"input":"hi"}`}, {"/responses", `{"model":"m","store":false,"input":"hi","stream":true}`},
		{"/responses", `{"model":"m","input":"hi","conversation":"conv_1"}`},
	} {
		req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1"+call[0], strings.NewReader(call[1]))
		req.Header.Set("Anthropic-Version", "2023-06-01")
		r.ServeHTTP(httptest.NewRecorder(), req)
	}
	text, err := os.ReadFile(c.Record)
	if closed := r.Close(); err != nil || closed != nil {
		t.Fatal(err, closed)
	}
	if want := []account.Outcome{"direct", "direct", "exact", "direct", "exact", "direct"}; !slices.Equal(recorded, want) {
		t.Fatalf("recorded %v", recorded)
	}

	for _, live := range []bool{false, true} {
		var outcomes []account.Outcome
		before := upstream.Count()
		report := replay(t, string(text), c, Options{Live: live, OnDecision: func(_ int, d router.Decision) {
			if outcomes = append(outcomes, d.Outcome); d.Error != "" && len(outcomes) < len(recorded) {
				t.Errorf("row %d failed: %s", len(outcomes), d.Error)
			}
		}})
		// Live, each row but the conversation's is paid for once, by the run without a cache if not before.
		if paid := upstream.Count() - before; !slices.Equal(outcomes, recorded) || paid != map[bool]int{true: 5}[live] || !strings.Contains(report.String(), "line 6") {
			t.Errorf("live %t: %v after %d calls\n%s", live, outcomes, paid, report)
		}
	}
}

package account

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/sooner-llm/sooner/internal/testenv"
)

// scrape registers the collector before it has seen these books, as the daemon does.
func scrape(t *testing.T, b *Books) string {
	t.Helper()
	registry, current := prometheus.NewRegistry(), NewBooks(atNoon, nil, false)
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		current.Collector(func() Stats { return Stats{Totals: current.Totals()} }).Collect(out)
	}))
	current = b
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if w.Code != http.StatusOK {
		t.Fatal(w.Body)
	}
	return w.Body.String()
}

func busyMetrics(t *testing.T) string {
	b := NewBooks(atNoon, nil, false)
	b.Record(hit())
	b.Record(miss(400 * ms))
	b.Record(with(miss(4*time.Second), func(d *Decision) { d.Steps, d.UserFirstToken = []Step{{"检索", 0, 30 * ms}}, 5*time.Second }))
	return scrape(t, b)
}

func TestHistograms(t *testing.T) {
	metrics := busyMetrics(t)
	for _, line := range []string{
		`sooner_first_token_seconds_bucket{cache="hit",outcome="exact",le="0.0001"} 1`,
		`sooner_first_token_seconds_bucket{cache="miss",outcome="small",le="0.25"} 0`,
		`sooner_first_token_seconds_bucket{cache="miss",outcome="small",le="3"} 1`,
		`sooner_first_token_seconds_bucket{cache="miss",outcome="small",le="5"} 2`,
		`sooner_first_token_seconds_sum{cache="miss",outcome="small"} 4.4`,
		`sooner_model_request_seconds_count{cache="miss",model="mini"} 2`,
		`sooner_upstream_output_tokens_per_second_sum{cache="miss",upstream="default"} 100`,
		`sooner_label_requests_total{cache="hit",label="free"} 1`,
		`sooner_stage_seconds_sum{cache="miss",stage="generate"} 2`,
		`sooner_step_seconds_bucket{cache="miss",step="检索",le="0.05"} 1`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("missing: %s", line)
		}
	}
}

func TestEmbeddingsAreCountedByInput(t *testing.T) {
	b := NewBooks(atNoon, nil, false)
	batch := with(miss(ms), func(d *Decision) { d.Inputs, d.InputHits = 5, 2 })
	b.Record(batch)
	b.Record(batch)
	decision, err := json.Marshal(batch)
	testenv.Must(t, err)
	shown := scrape(t, b) + string(decision)
	for _, want := range []string{
		"\nsooner_embedding_inputs_total 10\n", "\nsooner_embedding_input_hits_total 4\n", `sooner_requests_total{outcome="small"} 0`,
		`"inputs":5,`, `"input_hits":2,`,
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("missing: %s", want)
		}
	}
}

func TestTheManualNamesEveryCounterAndField(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "observability.md"))
	testenv.Must(t, err)
	var names []string
	for _, m := range regexp.MustCompile(`# TYPE (\w+) (counter|gauge)`).FindAllStringSubmatch(scrape(t, NewBooks(atNoon, nil, false)), -1) {
		names = append(names, m[1])
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Decision]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names = append(names, name)
		}
	}
	for _, name := range names {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("the manual does not name %s", name)
		}
	}
}

var alerts = filepath.Join(testenv.Root(), "deploy", "alerts.yml")

func TestAlertsAndManualNameRealMetrics(t *testing.T) {
	metrics := busyMetrics(t)
	for _, path := range []string{alerts, filepath.Join(testenv.Root(), "docs", "observability.md")} {
		text, err := os.ReadFile(path)
		names := regexp.MustCompile(`sooner_[a-z_]*[a-z]\b(\{[a-z]+="[a-z]+")?`).FindAllString(string(text), -1)
		if err != nil || len(names) == 0 {
			t.Fatalf("no metrics in %s: %v", path, err)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + regexp.QuoteMeta(name) + `[ {},]`).MatchString(metrics) {
				t.Errorf("%s names %s, which is not exported", path, name)
			}
		}
	}
}

func TestPromtool(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		testenv.Missing(t, "install Prometheus: %v", err)
	}
	for _, args := range [][]string{{"check", "rules", alerts}, {"test", "rules", "testdata/alerts_test.yml"}, {"check", "metrics"}} {
		promtool := exec.CommandContext(t.Context(), "promtool", args...)
		promtool.Stdin = strings.NewReader(busyMetrics(t))
		if out, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}

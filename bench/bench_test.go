package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// words is a user's embedder, which sums a random vector for each word.
type words struct{ calls atomic.Int64 }

func (*words) Name() string { return "words" }

func (w *words) Embed(_ context.Context, text string) ([]float32, error) {
	w.calls.Add(1)
	vector := make([]float32, 128)
	for word := range strings.FieldsSeq(strings.ToLower(strings.TrimRight(text, "?"))) {
		random := rand.New(rand.NewPCG(xxhash.Sum64String(word), 0))
		for i := range vector {
			vector[i] += random.Float32() - 0.5
		}
	}
	return vector, nil
}

func byWords() router.Config {
	return router.Config{Upstream: "http://127.0.0.1:1/v1", Semantic: router.Semantic{Embedder: new(words), Threshold: 0.8}}
}

func name(i int) string {
	return "zo" + strings.Map(func(r rune) rune { return r - '0' + 'a' }, fmt.Sprint(i))
}

// pairs are rewordings, but for every nth, which is further off and differs.
func pairs(n, nth int, labelled bool) string {
	text := "a,b,same\n"
	for i := range n {
		a := "where is the nearest shop that sells the " + name(i)
		b, label := "please "+a, "yes"
		if i%nth == 0 {
			b, label = a+" spare wheel cover", "no"
		}
		if !labelled {
			label = ""
		}
		text += fmt.Sprintf("%s,%s,%s\n", a, b, label)
	}
	return text
}

func judgeByWheel(call sim.Call) sim.Reply {
	if strings.Contains(call.Question, "wheel") {
		return sim.Reply{Text: "<think>Are they the same?</think>Different."}
	}
	return sim.Reply{Text: "SAME"}
}

func open(tb testing.TB, t *Traffic, o Options) *Bench {
	tb.Helper()
	b, err := New(t, o)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { b.Close() })
	return b
}

func replay(tb testing.TB, text string, c router.Config, o Options) *Report {
	tb.Helper()
	r, err := open(tb, read(tb, text), o).Replay(tb.Context(), c)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func serve(tb testing.TB, reply func(sim.Call) sim.Reply) (*sim.Provider, string) {
	p := &sim.Provider{Reply: reply}
	server := httptest.NewServer(p)
	tb.Cleanup(server.Close)
	return p, server.URL + "/v1"
}

func TestReplayRunsOnRecordedTimeCostAndFailures(t *testing.T) {
	row := func(clock, rest string) string {
		return `{"time":"2027-01-02T` + clock + `:00Z","request":` + requestJSON + rest + "}\n"
	}
	answered := `,"response":` + answerJSON + `,"first_token":1000000000,"total":3000000000`
	var outcomes []account.Outcome
	r := replay(t, row("10:30", answered)+row("09:00", `,"status":503`)+row("10:00", answered)+row("11:01", answered)+row("11:02", answered+`,"tenant":"other"`),
		byWords(), Options{OnDecision: func(_ int, d router.Decision) { outcomes = append(outcomes, d.Outcome) }})
	if want := []account.Outcome{"direct", "direct", "exact", "direct", "direct"}; !slices.Equal(outcomes, want) {
		t.Errorf("got %v, want %v", outcomes, want)
	}
	const call = (1000*2 + 100*10) / 1e6
	own, uncached := r.Runs[0], r.Runs[1]
	if math.Abs(own.Cost.USD-3*call) > 1e-9 || math.Abs(uncached.Cost.USD-4*call) > 1e-9 || own.FailureRate.Value != 0.2 || own.Quality.Value != 0.8 ||
		own.Total.P50 < 3*time.Second || own.FirstToken.P50 < time.Second || own.FirstToken.P50 >= 3*time.Second {
		t.Errorf("got\n%s", r)
	}
}

func TestCapacityEvicts(t *testing.T) {
	text := "prompt\n"
	for i := range 100 {
		text += name(i%50) + "\n"
	}
	c := withoutSemantic(byWords())
	roomy := replay(t, text, c, Options{}).Runs[0].HitRate.Value
	c.MaxMemory = 20_000
	if tight := replay(t, text, c, Options{}).Runs[0].HitRate.Value; roomy != 0.5 || tight > 0.2 {
		t.Errorf("hit rates %v and %v", roomy, tight)
	}
}

func TestWrongShareAndCases(t *testing.T) {
	r := replay(t, pairs(40, 4, true), byWords(), Options{})
	if f := r.Runs[0]; f.Requests != 40 || f.Judged != 40 || f.Wrong != 10 || f.Quality.Value != 0.75 || len(r.WrongHits) != 10 {
		t.Errorf("got\n%s", r)
	}
}

func TestARepeatedHitIsOnePieceOfEvidence(t *testing.T) {
	f := replay(t, "prompt,class\nwhere is the shop,x\n"+strings.Repeat("please where is the shop,x\n", 200), byWords(), Options{}).Runs[0]
	if f.Judged != 200 || f.WrongShare.High < 0.5 {
		t.Errorf("%d judged, %s", f.Judged, f.WrongShare.withInterval())
	}
}

func TestUnlabelledIsUnknown(t *testing.T) {
	r := replay(t, pairs(20, 4, false), byWords(), Options{})
	saved, _ := json.Marshal(r.Runs[0])
	if !strings.Contains(r.String(), "Wrong share  unknown") || !bytes.Contains(saved, []byte(`"wrong_share":null`)) || r.Runs[0].Quality != nil {
		t.Errorf("got\n%s", r)
	}
	if _, err := open(t, read(t, pairs(20, 4, false)), Options{}).Tune(t.Context(), byWords(), Limits{MaxWrong: 0.1}); err == nil || !strings.Contains(err.Error(), "--judge") {
		t.Errorf("tuning gave %v", err)
	}
}

func TestJudgeStatesItsCostAndNoVerdictIsLost(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	c := byWords()
	var judge *sim.Provider
	judge, c.Upstream = serve(t, func(call sim.Call) sim.Reply {
		if call.N == 10 {
			interrupt()
		}
		return judgeByWheel(call)
	})
	traffic, refused := read(t, pairs(40, 4, false)), errors.New("refused")
	o := Options{Judge: "gpt-6-luna", Verdicts: filepath.Join(t.TempDir(), "verdicts.jsonl"), Confirm: func(_ context.Context, notice string) error {
		if !strings.Contains(notice, "40 pairs") || !strings.Contains(notice, "$0.000") {
			t.Errorf("the notice is %q", notice)
		}
		return refused
	}}
	if _, err := open(t, traffic, o).Replay(ctx, c); !errors.Is(err, refused) || judge.Count() != 0 {
		t.Fatalf("%v, after %d calls", err, judge.Count())
	}
	o.Confirm = nil
	if _, err := open(t, traffic, o).Replay(ctx, c); !errors.Is(err, context.Canceled) || judge.Count() == 40 {
		t.Fatalf("%v, after %d calls", err, judge.Count())
	}
	r, err := open(t, traffic, o).Replay(t.Context(), c)
	if err != nil || judge.Count() != 40 || r.Runs[0].Wrong != 10 || r.Runs[0].Judged != 40 {
		t.Fatalf("%v, after %d calls:\n%s", err, judge.Count(), r)
	}
}

func TestVerdictsOnStrictHitsDoNotVouchForLooseOnes(t *testing.T) {
	o := Options{Verdicts: filepath.Join(t.TempDir(), "verdicts.jsonl"), Terminal: struct {
		io.Reader
		io.Writer
	}{strings.NewReader("what?\n" + strings.Repeat("y\n", 20)), io.Discard}}
	strict := byWords()
	strict.Semantic.Threshold = 0.935
	if f := replay(t, pairs(40, 2, false), strict, o).Runs[0]; f.Judged != 20 || f.Wrong != 0 {
		t.Fatalf("%d judged, %d wrong", f.Judged, f.Wrong)
	}
	o.Terminal = nil
	if f := replay(t, pairs(40, 2, false), byWords(), o).Runs[0]; f.Outcomes[account.Semantic] != 40 || f.Judged > 5 {
		t.Errorf("%d of %v count as judged", f.Judged, f.Outcomes)
	}
}

func TestLivePaysOnceForEachRequestAndModel(t *testing.T) {
	c := byWords()
	var provider *sim.Provider
	provider, c.Upstream = serve(t, func(sim.Call) sim.Reply { return sim.Reply{FirstToken: 5 * time.Millisecond} })
	c.Small, c.Large = "gpt-6-luna", "gpt-6-sol"
	row := `{"model":"auto","stream":true,"messages":[{"role":"user","content":"hello"}]}` + "\n"
	var notice string
	r := replay(t, row+row, c, Options{Live: true, Confirm: func(_ context.Context, text string) error { notice = text; return nil }})
	if large := r.Runs[4]; provider.Count() != 4 || !strings.Contains(notice, "4 calls") || r.Runs[0].HitRate.Value != 0.5 || large.FirstToken.P50 < 5*time.Millisecond || large.Cost.USD == 0 {
		t.Errorf("%d calls, after %q:\n%s", provider.Count(), notice, r)
	}
}

func TestTuneKeepsTheLimitOnTheHeldBackPart(t *testing.T) {
	t.Parallel()
	c, embedder := byWords(), new(words)
	c.Semantic.Embedder = embedder
	_, c.Upstream = serve(t, judgeByWheel)
	r, err := open(t, read(t, pairs(160, 4, false)), Options{Judge: "gpt-6-luna"}).Tune(t.Context(), c, Limits{MaxWrong: 0.1})
	if err != nil {
		t.Fatal(err)
	}
	tuned, before := r.Runs[0], r.Runs[1]
	if !r.Tuning.Supported || tuned.Requests != 80 || tuned.WrongShare.Value > 0.1 || tuned.HitRate.Value < 0.6 || before.WrongShare.Value < 0.15 {
		t.Errorf("got\n%s", r)
	}
	if calls := embedder.calls.Load(); calls > 320+4 { // the self-check makes four
		t.Errorf("320 texts took %d calls of the embedder", calls)
	}
}

func TestTuneSaysWhenTheDataIsThin(t *testing.T) {
	t.Parallel()
	r, err := open(t, read(t, pairs(20, 4, true)), Options{}).Tune(t.Context(), byWords(), Limits{MaxWrong: 0.01})
	if err != nil || r.Tuning.Supported || !strings.Contains(r.String(), "too thin") || r.Tuning.Config.Semantic.Strictness != semcache.Off {
		t.Errorf("got %v\n%s", err, r)
	}
}

func TestTuneLengthensTheTTLOnlyWithLeave(t *testing.T) {
	t.Parallel()
	text := "time,prompt,class\n"
	for i := range 24 {
		text += fmt.Sprintf("%d,hello,x\n", 1_800_000_000+i*7200)
	}
	b := open(t, read(t, text), Options{})
	r, err := b.Tune(t.Context(), byWords(), Limits{MaxWrong: 0.1})
	if err != nil || r.Tuning.Config.TTL != 0 || !strings.Contains(r.String(), "With --max-ttl 24h") {
		t.Errorf("got %v\n%s", err, r)
	}
	if r, err = b.Tune(t.Context(), byWords(), Limits{MaxWrong: 0.1, MaxTTL: 8 * time.Hour}); err != nil || r.Tuning.Config.TTL != 8*time.Hour {
		t.Errorf("got %v\n%s", err, r)
	}
}

func TestTuneFitsTheClassifier(t *testing.T) {
	t.Parallel()
	text := "prompt,small_ok\n"
	for i := range 600 {
		// Only this user's labels can tell that the small model knows nothing of quokkas.
		text += fmt.Sprintf("tell me about the %s %s,%t\n", []string{"quokka", "wombat", "numbat", "dingo"}[i%4], name(i), i%4 != 0)
	}
	c := withoutSemantic(byWords())
	c.Small, c.Large = "gpt-6-luna", "gpt-6-sol"
	r, err := open(t, read(t, text), Options{}).Tune(t.Context(), c, Limits{MaxWrong: 0.1, MinQuality: 0.95})
	if err != nil || r.Tuning.Config.Fitted.Classifier == "" || r.Runs[0].Quality.Value < 0.95 || r.Runs[0].Outcomes[account.Large] > 100 {
		t.Fatalf("got %v\n%s", err, r)
	}
	path := filepath.Join(t.TempDir(), "sooner.toml")
	if err := r.Tuning.Save(path, ""); err != nil {
		t.Fatal(err)
	}
	if loaded, err := router.LoadConfig(path); err != nil || loaded.Fitted != r.Tuning.Config.Fitted {
		t.Errorf("the weights did not come back: %v", err)
	}
}

func TestSaveKeepsTheRestOfTheFile(t *testing.T) {
	for before, want := range map[string]string{
		"": "ttl = \"3h\"\n\n[semantic]\nmin_score = 0.9\n",
		"# Ours\nlisten = ':1'\nttl  = '1h' # why\n\n[semantic] # care\nthreshold = 0.8\n# end": "# Ours\nlisten = ':1'\nttl  = \"3h\" # why\n\n[semantic] # care\nthreshold = 0\nmin_score = 0.9\n# end\n",
		"\ufeffTTL = '3h'\r\nsemantic.api_key = 'k'\r\n[audit]\r\n":                             "TTL = '3h'\r\nsemantic.api_key = 'k'\r\nsemantic.min_score = 0.9\r\n[audit]\r\n",
		"ttl = '3h'\nsemantic = { threshold = 0.8 }\n":                                          "ttl = '3h'\nsemantic = { min_score = 0.9, threshold = 0 }\n",
		"[routes.fast]\nttl = '1m'\n":                                                           "ttl = \"3h\"\n[routes.fast]\nttl = '1m'\n\n[semantic]\nmin_score = 0.9\n",
	} {
		path := filepath.Join(t.TempDir(), "sooner.toml")
		if err := os.WriteFile(path, []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		tuning := Tuning{Config: router.Config{TTL: 3 * time.Hour, Semantic: router.Semantic{MinScore: 0.9}}}
		err := tuning.Save(path, path)
		if got, _ := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("%q became %q, %v", before, got, err)
		}
	}
}

func TestCompare(t *testing.T) {
	strict := byWords()
	strict.Semantic.Threshold = 0.935
	text := pairs(20, 4, true)
	saved, _ := json.Marshal(replay(t, text, strict, Options{}))
	a, err := ReadReport(bytes.NewReader(saved))
	if err != nil {
		t.Fatal(err)
	}
	loose := replay(t, text, byWords(), Options{})
	for _, c := range []struct {
		a, b  *Report
		worse []string
	}{{a, a, nil}, {a, loose, []string{"quality", "wrong-share"}}, {loose, a, []string{"hit-rate", "cost", "latency"}},
		{a, replay(t, pairs(20, 4, false), byWords(), Options{}), []string{"quality", "wrong-share"}}} {
		if got, err := Compare(c.a, c.b, 0.01); err != nil || !slices.Equal(got.Worse, c.worse) {
			t.Errorf("got %v, %v; want %v", got, err, c.worse)
		}
	}
	if _, err := Compare(a, replay(t, pairs(21, 4, true), strict, Options{}), 0.01); err == nil {
		t.Error("runs of different requests were compared")
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const prompt = "where is the shop that sells the <script>alert</script> \x1b[2J"
	r := replay(t, "a,b,same\n"+prompt+",please "+prompt+",no", byWords(), Options{Curve: true})
	if page := string(r.HTML()); strings.Contains(page, "<script") || !strings.Contains(page, "&lt;script&gt;") || strings.Contains(page, "NaN") {
		t.Errorf("got %s", page)
	}
	if text := r.String(); strings.Contains(text, "\x1b") || !strings.Contains(text, "<script>") {
		t.Errorf("got %q", text)
	}
}

func TestLoadCountsTheWaitBehindAStall(t *testing.T) {
	const stall = 400 * time.Millisecond
	_, url := serve(t, func(call sim.Call) sim.Reply {
		if call.N == 1 {
			return sim.Reply{FirstToken: stall}
		}
		return sim.Reply{}
	})
	load := Load{Client: new(http.Client), BaseURL: url, Model: "m", Stream: true, Rate: 100, Concurrency: 1, Duration: stall}
	r, err := load.Run(t.Context(), Sample())
	if err != nil || r.Requests != 40 || r.Failures != 0 || r.FirstToken.P50 < stall/2 {
		t.Errorf("got %v, %v", r, err)
	}

	times := append(slices.Repeat([]time.Duration{time.Millisecond}, 999), time.Second)
	if _, totals := withOmitted(slices.Clone(times), times); percentiles(totals).P95 < 500*time.Millisecond {
		t.Errorf("half the run was a stall, and p95 is %v", percentiles(totals).P95)
	}
}

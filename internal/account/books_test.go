package account

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const ms = time.Millisecond

var (
	noon   = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	serial atomic.Int64
)

func atNoon() time.Time { return noon }

func newID() string { return fmt.Sprintf("%032d", serial.Add(1)) }

func miss(wait time.Duration) *Decision {
	d := &Decision{
		ID: newID(), Time: noon.Add(-time.Minute), Outcome: Small, Reason: "no similar question; short question", Status: 200, Calls: 1, Streamed: true,
		Route: "auto", Model: "mini", Upstream: "default", Label: "free", PromptTokens: 200,
		Stages: Stages{Identify: ms, Wait: wait - ms, Generate: time.Second}, FirstToken: wait, Total: wait + time.Second,
		Tokens: Tokens{Input: 200, Output: 51}, Cost: Money{USD: 0.25},
	}
	d.LatencySaved = -ms
	return d
}

func hit() *Decision {
	return &Decision{
		ID: newID(), Time: noon.Add(-time.Minute), Outcome: Exact, Reason: "identical request", Status: 200,
		Route: "auto", Model: "mini", Label: "free", PromptTokens: 200,
		Stages: Stages{Identify: 3000, ExactLookup: 500}, FirstToken: 3500, Total: 3500,
		Savings: Savings{TokensSaved: Tokens{Input: 200, Output: 51}, CostSaved: Money{USD: 0.25}, LatencySaved: time.Second},
	}
}

func with(d *Decision, change func(*Decision)) *Decision {
	change(d)
	return d
}

func group(t *testing.T, l Latency, by Dimension, name string, hit bool) Group {
	t.Helper()
	i := slices.IndexFunc(l.Groups, func(g Group) bool { return g.By == by && g.Name == name && g.Hit == hit })
	if i < 0 {
		t.Fatalf("no group %s %q with hit = %v", by, name, hit)
	}
	return l.Groups[i]
}

func near[N time.Duration | float64 | int64](got, want N) bool {
	return math.Abs(float64(got-want)) <= 0.01*float64(want)
}

func TestPercentilesOfAMillion(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, draw := range map[string]func() float64{
		"log-normal": func() float64 { return 4e8 * math.Exp(random.NormFloat64()) },
		"heavy tail": func() float64 { return 1e3 / math.Pow(1-random.Float64(), 1.5) },
		"two humps":  func() float64 { return []float64{5e3, 2e9}[random.IntN(100)/96] * (1 + random.Float64()) },
	} {
		var s sketch
		values := make([]int64, 1_000_000)
		for i := range values {
			values[i] = int64(draw())
			s.add(values[i])
		}
		slices.Sort(values)
		for _, percent := range []int{1, 50, 95, 99} {
			got, exact := s.quantile(float64(percent)/100), values[len(values)*percent/100-1]
			t.Logf("%s p%d: off by %.2f%%", name, percent, 100*float64(got-exact)/float64(exact))
			if !near(got, exact) {
				t.Errorf("%s p%d: got %d, want %d", name, percent, got, exact)
			}
		}
	}
}

func TestEveryValueIsWithinItsBucket(t *testing.T) {
	for bit := range valueBits - 1 {
		for _, v := range []int64{1<<bit - 1, 1 << bit, 1<<bit + 1, 3 << bit / 2} {
			var s sketch
			if s.add(v); math.Abs(float64(s.quantile(0.5)-v)) > float64(v)/128 {
				t.Errorf("%d came back as %d", v, s.quantile(0.5))
			}
		}
	}
	var s sketch
	s.add(math.MinInt64)
	s.add(math.MaxInt64)
	if s.quantile(0.5) != 0 || !near(s.quantile(1), 1<<valueBits) {
		t.Errorf("the extremes came back as %d and %d", s.quantile(0.5), s.quantile(1))
	}
}

func TestFullBooksStopAllocating(t *testing.T) {
	b, decisions := NewBooks(atNoon, nil, false), []*Decision{hit(), miss(300 * ms), miss(9 * time.Second)}
	fill := func() {
		for range 2 * shelfSizes[missShelf] {
			for _, d := range decisions {
				b.Record(d)
			}
		}
	}
	if allocations := testing.AllocsPerRun(1, fill); allocations > 10 { // after one run to warm up
		t.Errorf("%v allocations", allocations)
	}
}

func TestHitsAndFailuresDoNotHideSlowMisses(t *testing.T) {
	b := NewBooks(atNoon, nil, false)
	slow := with(miss(4*time.Second), func(d *Decision) { d.OverBudget = true })
	b.Record(slow)
	b.Record(with(hit(), func(d *Decision) { d.Stale, d.FirstToken, d.Total = true, 5*time.Second, 5*time.Second }))
	for range 2 {
		b.Record(with(miss(2*ms), func(d *Decision) { d.Error, d.Total = "the upstream answered 500", d.FirstToken }))
	}
	for range 3 * shelfSizes[missShelf] {
		b.Record(hit())
	}
	for _, l := range []Latency{b.Latency(), b.History(time.Hour).Latency} {
		for by, name := range map[Dimension]string{Overall: "all", ByModel: "mini", ByRoute: "auto", ByLabel: "free", ByContext: "0-1k"} {
			g := group(t, l, by, name, false)
			if !near(g.FirstToken.P50, 4*time.Second) || g.Requests != 4 || g.FailureRate != 0.5 || g.OverBudget != 1 || !near(g.TokensPerSecond.P50, 50) {
				t.Errorf("misses: %+v", g)
			}
			if g := group(t, l, by, name, true); !near(g.FirstToken.P99, 3500) {
				t.Errorf("hits: %+v", g)
			}
		}
		if g := group(t, l, ByUpstream, "default", false); g.Stages[1].Name != "wait" || !near(g.Stages[1].P50, 4*time.Second) {
			t.Errorf("stages: %+v", g.Stages)
		}
	}
	if _, err := b.Decision(slow.ID); err != nil {
		t.Errorf("hits pushed the miss out of the log: %v", err)
	}
}

func TestCallersNamesAreBounded(t *testing.T) {
	b := NewBooks(atNoon, nil, true)
	named := func(i int) *Decision {
		name := fmt.Sprint(i, "\x1b\xff\"", strings.Repeat("长", 3000))
		return with(miss(time.Second), func(d *Decision) {
			d.Model, d.Label, d.Question, d.Steps = name, name, name, []Step{{Name: name, Took: ms}}
		})
	}
	for i := range 100 {
		b.Record(with(named(i), func(d *Decision) { d.Error = "the upstream answered 404" }))
	}
	b.Record(miss(time.Second))
	for i := range 100 {
		b.Record(named(i))
	}
	l := b.Latency()
	group(t, l, ByModel, "mini", false) // the mistyped ones left it a place
	var requests int64
	for _, g := range l.In(ByModel) {
		if requests += g.Requests; len(g.Name) > maxNameBytes || strings.ContainsAny(g.Name, "\x1b\ufffd\"") {
			t.Errorf("a group is named %q", g.Name)
		}
	}
	if steps := group(t, l, Overall, "all", false).Steps; requests != 201 || len(l.In(ByModel)) > maxNames+1 || len(l.In(ByLabel)) > maxNames+1 || len(steps) != maxNames+1 {
		t.Errorf("%d requests in %d groups, with %d steps", requests, len(l.In(ByModel)), len(steps))
	}
	if d := b.Decisions(1, nil)[0]; len(d.Model)+len(d.Label)+len(d.Question)+len(d.Steps[0].Name) > 2400 {
		t.Errorf("the log holds %+v", d)
	}
	scrape(t, b)
}

func TestTotalsAreTheSumOfDecisions(t *testing.T) {
	b := NewBooks(atNoon, nil, false)
	var writers sync.WaitGroup
	for seed := range uint64(8) {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for i := range 200 {
				d := []*Decision{
					hit(), miss(time.Duration(2+random.IntN(900)) * ms),
					with(hit(), func(d *Decision) { d.Outcome = Semantic }),
					with(miss(5*ms), func(d *Decision) { d.Error, d.Calls = "cut", 3 }),
					with(miss(5*ms), func(d *Decision) { d.Outcome, d.CostSaved.USD = Audit, -0.25 }),
				}[random.IntN(5)]
				if b.Record(d); i%50 == 0 {
					b.Mark(d.ID, false)
					b.Latency()
				}
			}
		})
	}
	writers.Wait()

	type sums struct {
		Requests, Hits, Failures, Calls, Tokens, TokensSaved, Wrong int64
		Cost, CostSaved                                             float64
		LatencySaved                                                time.Duration
	}
	var want sums
	for _, d := range b.Decisions(2000, nil) {
		count(&want.Requests, d.Outcome != Audit)
		count(&want.Hits, d.Outcome == Exact || d.Outcome == Semantic)
		count(&want.Failures, d.Error != "")
		count(&want.Wrong, d.Right != nil)
		want.Calls, want.Tokens, want.TokensSaved = want.Calls+int64(d.Calls), want.Tokens+int64(d.Tokens.Input), want.TokensSaved+int64(d.TokensSaved.Output)
		want.Cost, want.CostSaved, want.LatencySaved = want.Cost+d.Cost.USD, want.CostSaved+d.CostSaved.USD, want.LatencySaved+d.LatencySaved
	}
	s := b.Totals()
	got := sums{s.Requests, s.Hits, s.Failures, s.Calls, int64(s.Tokens.Input), int64(s.TokensSaved.Output), s.MarkedWrong, s.Cost.USD, s.CostSaved.USD, s.LatencySaved}
	if got != want || want.Requests < 1000 {
		t.Errorf("totals are %+v, want %+v", got, want)
	}
	for _, period := range []time.Duration{15 * time.Minute, 24 * time.Hour, 999 * time.Hour} {
		got.Requests, got.Hits, got.Failures, got.CostSaved, got.LatencySaved = 0, 0, 0, 0, 0
		for _, p := range b.History(period).Points {
			got.Requests, got.Hits, got.Failures = got.Requests+p.Requests, got.Hits+p.Hits, got.Failures+p.Failures
			got.CostSaved, got.LatencySaved = got.CostSaved+p.CostSaved, got.LatencySaved+p.LatencySaved
		}
		if got != want {
			t.Errorf("the timeline of %v adds up to %+v, want %+v", period, got, want)
		}
	}
	if l := b.Latency(); group(t, l, Overall, "all", false).Requests+group(t, l, Overall, "all", true).Requests != want.Requests {
		t.Errorf("the groups do not add up to %d: %+v", want.Requests, l.In(Overall))
	}
}

func TestTimeSavedDoesNotWrap(t *testing.T) {
	var totals Totals
	for range 3 {
		totals.Add(with(hit(), func(d *Decision) { d.LatencySaved = math.MaxInt64 / 2 }))
	}
	if totals.LatencySaved != math.MaxInt64 {
		t.Errorf("saved %v", totals.LatencySaved)
	}
}

func TestAmendAndMark(t *testing.T) {
	b, d := NewBooks(atNoon, nil, false), with(miss(time.Second), func(d *Decision) { d.Steps = []Step{{"retrieval", -80 * ms, 80 * ms}} })
	b.Record(d)
	later := []Step{{"validation", 2 * time.Second, 30 * ms}}
	if err := errors.Join(b.Amend(d.ID, later, 1200*ms), b.Amend(" "+d.ID, nil, 9*time.Second)); err != nil {
		t.Fatal(err)
	}
	for _, right := range []bool{true, true, false, false} {
		b.Mark(d.ID, right)
	}
	b.Mark("unknown", true)

	got, _ := b.Decision(d.ID)
	if !cmp.Equal(got.Steps, append(d.Steps, later...)) || got.UserFirstToken != 1200*ms || got.Right == nil || *got.Right {
		t.Errorf("logged %+v", got)
	}
	if s := b.Totals(); s.MarkedRight != 0 || s.MarkedWrong != 1 {
		t.Errorf("%d right and %d wrong", s.MarkedRight, s.MarkedWrong)
	}
	g := group(t, b.Latency(), ByLabel, "free", false)
	if g.UserFirstToken.Count != 1 || !near(g.UserFirstToken.P99, 1200*ms) || len(g.Steps) != 2 || !near(g.Steps[0].P50, 80*ms) || !near(g.Steps[1].P50, 30*ms) {
		t.Errorf("the percentiles are %+v", g)
	}
	if err := b.Amend(d.ID, make([]Step, MaxSteps), 0); !errors.Is(err, ErrTooManySteps) {
		t.Errorf("too many steps gave %v", err)
	}
	for range shelfSizes[missShelf] {
		b.Record(miss(time.Second))
	}
	for _, id := range []string{d.ID, ""} {
		if err := b.Amend(id, later, 0); !errors.Is(err, ErrUnknownDecision) {
			t.Errorf("amending %q gave %v", id, err)
		}
	}
}

func TestHistoryCoversItsPeriodOnly(t *testing.T) {
	b := NewBooks(atNoon, nil, false)
	for _, ago := range []time.Duration{16 * time.Minute, 5 * time.Minute, time.Minute} { // the first and last share a slot
		b.Record(with(miss(ago/1000), func(d *Decision) { d.Time = noon.Add(-ago) }))
	}
	h := b.History(15 * time.Minute)
	busy := slices.DeleteFunc(slices.Clone(h.Points), func(p Point) bool { return p.Requests == 0 })
	if len(h.Points) != 90 || len(busy) != 2 || !busy[0].Time.Equal(noon.Add(-5*time.Minute)) || !near(busy[0].MissFirstToken.P95, 300*ms) || busy[1].Requests != 1 {
		t.Errorf("%d points, with %+v", len(h.Points), busy)
	}
	if g := group(t, h.Latency, Overall, "all", false); g.Requests != 2 || !near(g.FirstToken.P99, 300*ms) {
		t.Errorf("got %+v", g)
	}
}

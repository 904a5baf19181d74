package account

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var seeds = flag.Uint64("seeds", 10, "how many logs the tests of the slow tail try")

// booksOf logs calls whose times have nothing to do with their traits, except as plant makes it so.
func booksOf(seed uint64, calls int, plant func(*Decision, *rand.Rand)) *Books {
	random := rand.New(rand.NewPCG(seed, 5))
	around := func(median, spread float64) float64 { return median * math.Exp(spread*random.NormFloat64()) }
	pick := func(names ...string) string { return names[random.IntN(len(names))] }
	b := NewBooks(atNoon, nil, false)
	for range calls {
		d := miss(time.Duration(around(4e8, 0.4)))
		d.Time = noon.Add(-time.Duration(random.Int64N(int64(24 * time.Hour))))
		d.Upstream, d.Model, d.Label = pick("east", "west", "north"), pick("mini", "midi", "maxi"), pick("free", "free", "pro", "")
		d.PromptTokens, d.Tokens.Output = int(around(800, 1)), int(around(150, 0.8))
		d.Stages[Queue], d.Stages[Generate] = time.Duration(around(1e6, 1)), time.Duration(around(1e9, 0.4))
		if plant != nil {
			plant(d, random)
		}
		d.FirstToken, d.Total = d.Stages.sum(Identify, Wait), d.Stages.sum(Identify, Generate)
		b.Record(d)
	}
	return b
}

func TestAPlantedCauseIsNamed(t *testing.T) {
	delay := func(stage Stage, hit func(*Decision, *rand.Rand) bool) func(*Decision, *rand.Rand) {
		return func(d *Decision, random *rand.Rand) {
			if hit(d, random) {
				d.Stages[stage] += 1500 * ms
			}
		}
	}
	sometimes := func(_ *Decision, random *rand.Rand) bool { return random.IntN(15) == 0 }
	for _, c := range []struct {
		kind, value, measure, stage string
		plant                       func(*Decision, *rand.Rand)
	}{
		{"long_prompts", "", "first_token", "wait", func(d *Decision, _ *rand.Rand) { d.Stages[Wait] += time.Duration(d.PromptTokens) * ms / 5 }},
		{"long_answers", "", "total", "generate", func(d *Decision, _ *rand.Rand) { d.Stages[Generate] = time.Duration(d.Tokens.Output) * 10 * ms }},
		{"queueing", "", "first_token", "queue", delay(Queue, sometimes)},
		{"retries", "", "first_token", "retry", delay(Retry, sometimes)},
		{"connecting", "", "first_token", "tls", delay(TLS, sometimes)},
		{"upstream", "west", "first_token", "wait", delay(Wait, func(d *Decision, random *rand.Rand) bool { return d.Upstream == "west" && random.IntN(3) == 0 })},
		{"hour", "03:00-04:00", "first_token", "wait", delay(Wait, func(d *Decision, _ *rand.Rand) bool { return d.Time.Hour() == 3 })},
	} {
		var alone uint64
		for seed := range *seeds {
			tails := booksOf(seed, 600, c.plant).Latency().Tails
			tail := tails[slices.IndexFunc(tails, func(t Tail) bool { return t.Measure == c.measure })]
			if len(tail.Causes) == 0 || tail.Causes[0].Kind != c.kind || c.value != "" && tail.Causes[0].Value != c.value || tail.Stage != c.stage {
				t.Errorf("%s, seed %d: %+v", c.kind, seed, tail)
			} else if len(tail.Causes) == 1 {
				alone++
			}
		}
		if t.Logf("%s: named alone in %d of %d logs", c.kind, alone, *seeds); alone < *seeds*95/100 {
			t.Errorf("%s: other causes were named too", c.kind)
		}
	}
}

func TestNoCauseIsMadeUp(t *testing.T) {
	logs := 10 * *seeds
	var alarms uint64
	for seed := range logs {
		tails := booksOf(seed, []int{MinTailCalls, 200, 400, 1000}[seed%4], nil).Latency().Tails
		if len(tails) != 2 {
			t.Fatalf("got %+v", tails)
		}
		if len(tails[0].Causes)+len(tails[1].Causes) > 0 {
			alarms++
		}
	}
	if t.Logf("a cause was named in %d of %d logs", alarms, logs); float64(alarms) > 2*falseAlarms*float64(logs) { // two measures each
		t.Error("too often")
	}
	if tails := booksOf(1, MinTailCalls-1, nil).Latency().Tails; len(tails) > 0 {
		t.Errorf("too few calls gave %+v", tails)
	}
}

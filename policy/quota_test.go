package policy

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
	_ "github.com/sooner-llm/sooner/internal/testenv/seeded"
	"pgregory.net/rapid"
)

func TestQuotaOnDevRows(t *testing.T) {
	var rows []labelledPrompt
	for _, source := range []string{"alpacaeval", "arenabench", "gaokao", "gsm8k", "mmlu", "mmlupro", "zeroeval"} {
		rows = append(rows, readPrompts(t, testenv.Data(t, "routing/"+source+".dev.jsonl"))...)
	}
	for _, order := range []string{"file order", "shuffled"} {
		c := classifierFor(t, Routing{LargeShare: 0.3})
		var large, recovered, gap float64
		for _, row := range rows {
			choice := c.Classify(dialogue(row.Prompt))
			c.Count(choice)
			if gap += row.LargeOK - row.SmallOK; choice.Tier == Large {
				large++
				recovered += row.LargeOK - row.SmallOK
			}
		}
		share := large / float64(len(rows))
		t.Logf("%s: %.1f%% large, recovering %.1f%% of the gap", order, 100*share, 100*recovered/gap)
		if math.Abs(share-0.3) > 0.03 || recovered/gap < share+0.05 {
			t.Error("want 30% within 3 points, and a better choice than chance")
		}
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	}
}

func TestQuotaHoldsAsTrafficShifts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		share := rapid.Float64Range(0.05, 0.95).Draw(t, "share")
		q, large, calls := newQuota(share), 0.0, 0.0
		random := rand.New(rand.NewPCG(3, 4))
		for range 4 {
			low, spread := rapid.Float64Range(0.3, 0.8).Draw(t, "low"), rapid.SampledFrom([]float64{0, 0.2}).Draw(t, "spread")
			for range 1000 {
				choice := Choice{Tier: Small, Score: low + spread*random.Float64()}
				if calls++; choice.Score >= q.bar() {
					choice.Tier = Large
					large++
				}
				q.count(choice)
			}
		}
		if math.Abs(large/calls-share) > 0.03 {
			t.Fatalf("got a share of %.3f", large/calls)
		}
	})
}

func TestQuotaIsSpentOnlyByCallsAndNeverOnEasyOnes(t *testing.T) {
	c := classifierFor(t, Routing{LargeShare: 0.3})
	for range 200 {
		if got := c.Classify(dialogue(hardQuestion)); got.Tier != Large {
			t.Fatalf("classifying alone spent the quota: %+v", got)
		}
	}
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 100 {
				choice := c.Classify(dialogue("Hello!"))
				if c.Count(choice); choice.Tier != Small {
					t.Errorf("a greeting filled the quota: %+v", choice)
				}
			}
		})
	}
	wg.Wait()
	for range 200 {
		c.Count(Choice{Tier: Large, Firm: true})
	}
	if got := c.Classify(dialogue(hardQuestion)); got.Tier != Small || got.Reason != "over the quota of large calls" {
		t.Errorf("after tool loops spent the quota: got %+v", got)
	}
}

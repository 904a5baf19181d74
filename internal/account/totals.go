package account

import (
	"maps"
	"math"
	"time"
)

// Totals is the sum of decisions. Sums of money leave out what is unknown, and Unpriced counts the
// decisions that this concerns.
type Totals struct {
	Since time.Time `json:"since"`
	// Requests leaves out audits, and requests that were Passed on unread.
	Requests int64             `json:"requests"`
	Passed   int64             `json:"passed"`
	Outcomes map[Outcome]int64 `json:"outcomes"`
	Hits     int64             `json:"hits"`
	HitRate  float64           `json:"hit_rate"`
	// Inputs and InputHits count embeddings, whose requests are in none of the figures above.
	Inputs    int64 `json:"inputs"`
	InputHits int64 `json:"input_hits"`

	Failures       int64 `json:"failures"`
	Abandoned      int64 `json:"abandoned"`
	Fallbacks      int64 `json:"fallbacks"`
	OverBudget     int64 `json:"over_budget"`
	Calls          int64 `json:"calls"`
	OtherUser      int64 `json:"other_user"`
	ChangingStarts int64 `json:"changing_starts"`
	MarkedRight    int64 `json:"marked_right"`
	MarkedWrong    int64 `json:"marked_wrong"`

	Tokens Tokens `json:"tokens"`
	Cost   Money  `json:"cost"`
	Savings
	RoutingSaved Money `json:"routing_saved"`
	PrefixSaved  Money `json:"prefix_saved"`
	Unpriced     int64 `json:"unpriced"`
	Estimated    int64 `json:"estimated"`

	// ShadowHits and ShadowSavings are what shadow mode would have served and saved.
	ShadowHits    map[Outcome]int64 `json:"shadow_hits"`
	ShadowSavings Savings           `json:"shadow_savings"`
}

// Add counts a decision.
func (t *Totals) Add(d *Decision) {
	t.mark(d.Right, 1)
	if d.Passed {
		t.Passed++
		return
	}
	if t.Outcomes == nil {
		t.Outcomes = map[Outcome]int64{}
	}
	if d.Inputs == 0 {
		t.Outcomes[d.Outcome]++
	}
	t.Inputs, t.InputHits = t.Inputs+int64(d.Inputs), t.InputHits+int64(d.InputHits)
	if d.counts() {
		t.Requests++
		count(&t.Hits, d.hit())
		count(&t.Failures, d.failed())
		count(&t.Abandoned, d.Abandoned)
		t.HitRate = float64(t.Hits) / float64(t.Requests)
	}
	t.Calls += int64(d.Calls)
	count(&t.Fallbacks, d.Fallback)
	count(&t.OverBudget, d.OverBudget)
	count(&t.OtherUser, d.OtherUser)
	count(&t.ChangingStarts, d.ChangingStart)
	count(&t.Unpriced, d.Cost.Unknown || d.CostSaved.Unknown || d.RoutingSaved.Unknown)
	count(&t.Estimated, d.Estimated)

	t.Tokens.Add(d.Tokens)
	t.Cost.USD += d.Cost.USD
	t.add(d.Savings)
	t.RoutingSaved.USD += d.RoutingSaved.USD
	t.PrefixSaved.USD += d.PrefixSaved.USD
	if d.Shadow != nil {
		if t.ShadowHits == nil {
			t.ShadowHits = map[Outcome]int64{}
		}
		if d.Inputs == 0 {
			t.ShadowHits[d.Shadow.Outcome]++
		}
		t.ShadowSavings.add(d.Shadow.Savings)
	}
}

func (s *Savings) add(other Savings) {
	s.TokensSaved.Add(other.TokensSaved)
	s.CostSaved.USD += other.CostSaved.USD
	s.LatencySaved = plus(s.LatencySaved, other.LatencySaved)
	s.FirstTokenSaved = plus(s.FirstTokenSaved, other.FirstTokenSaved)
}

func count(n *int64, happened bool) {
	if happened {
		*n++
	}
}

func (t *Totals) mark(right *bool, n int64) {
	switch {
	case right == nil:
	case *right:
		t.MarkedRight += n
	default:
		t.MarkedWrong += n
	}
}

// plus stops at a Duration's limit of 292 years, which a busy cache can save.
func plus(sum, more time.Duration) time.Duration {
	if more > 0 && sum > math.MaxInt64-more {
		return math.MaxInt64
	}
	return sum + more
}

func (t Totals) clone() Totals {
	t.Outcomes, t.ShadowHits = maps.Clone(t.Outcomes), maps.Clone(t.ShadowHits)
	return t
}

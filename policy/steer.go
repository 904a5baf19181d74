package policy

import (
	"cmp"
	"slices"
	"time"
)

// A Prospect is one place where a request could go, and what is expected of it there.
type Prospect struct {
	Preference int           // from the route's order; replicas of one upstream share it
	Down       bool          // its circuit is open
	Load       int           // calls running or waiting
	Warm       float64       // share of the prompt that its prefix cache probably holds
	FirstToken time.Duration // as measured lately; zero if unknown
	Total      time.Duration // likewise
	Cost       float64       // US dollars, if Priced
	Priced     bool
}

// A Budget is the time that a route hopes to keep within. It steers choices, and never cuts a call
// off. Zero is no budget.
type Budget struct{ FirstToken, Total time.Duration }

// Exceeded reports whether either time is over budget.
func (b Budget) Exceeded(firstToken, total time.Duration) bool {
	return b.FirstToken > 0 && firstToken > b.FirstToken || b.Total > 0 && total > b.Total
}

func (b Budget) missedBy(p Prospect) bool { return b.Exceeded(p.FirstToken, p.Total) }

// Rank sorts places best first: those that are up, then those within the budget, then by the
// route's preference, and among replicas by the expected wait for a first token.
func Rank[T any](places []T, prospect func(T) Prospect, budget Budget) {
	var quickest time.Duration
	for _, place := range places {
		if t := prospect(place).FirstToken; t > 0 && (quickest == 0 || t < quickest) {
			quickest = t
		}
	}
	wait := func(p Prospect) float64 {
		// In units of reading the whole prompt cold. Calls in progress share the replica's batch,
		// so each delays a newcomer by only part of that.
		const fixed, perCall = 0.1, 0.15
		work := fixed + (1 - p.Warm) + perCall*float64(p.Load)
		// A replica's measured time also reflects the prompts that it happened to get, so only a
		// large gap is taken for a slow machine.
		if quickest > 0 && p.FirstToken > 3*quickest {
			work *= float64(p.FirstToken) / float64(3*quickest)
		}
		return work
	}
	last := func(bad bool) int {
		if bad {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(places, func(x, y T) int {
		a, b := prospect(x), prospect(y)
		return cmp.Or(last(a.Down)-last(b.Down), last(budget.missedBy(a))-last(budget.missedBy(b)),
			a.Preference-b.Preference, cmp.Compare(wait(a), wait(b)))
	})
}

// clearlyHard is the score from which no budget sends a question to the small model.
const clearlyHard = 0.8

// Steer weighs the classifier's choice against the best place in each tier. It moves a question up
// when that is cheaper or keeps the budget, and down only when the large model would miss the budget
// and the question is not clearly hard.
func Steer(c Choice, small, large Prospect, budget Budget) Choice {
	switch {
	case c.Firm:
	case c.Tier == Small && !large.Down && !budget.missedBy(large):
		if large.Warm > small.Warm && large.Priced && small.Priced && large.Cost <= small.Cost {
			c.Tier, c.Reason = Large, "cheaper to stay with the warm prefix"
		} else if budget.missedBy(small) && large.FirstToken > 0 {
			c.Tier, c.Reason = Large, "the small model is over the latency budget"
		}
	case c.Tier == Large && c.Score < clearlyHard && budget.missedBy(large) && !small.Down && !budget.missedBy(small):
		c.Tier, c.Reason = Small, "the large model is over the latency budget"
	}
	return c
}

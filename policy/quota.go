package policy

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	quotaWindow = 512 // recent scores that the bar is drawn from
	// quotaCredit is the most large calls that can be saved up or owed. It lets a run of hard
	// questions through, without letting a quiet night pay for a whole morning.
	quotaCredit = 60
)

// quota moves the bar so that a share of the calls, the hardest, clears it. The bar is a quantile of
// recent scores. That alone lags when traffic changes, so the share is corrected by the credit.
type quota struct {
	share   float64
	barBits atomic.Uint64

	mu             sync.Mutex
	credit         float64
	recent, sorted []float64
}

func newQuota(share float64) *quota {
	q := &quota{share: share}
	q.barBits.Store(math.Float64bits(scoreBars[Balanced]))
	return q
}

func (q *quota) bar() float64 { return math.Float64frombits(q.barBits.Load()) }

func (q *quota) count(c Choice) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.credit += q.share; c.Tier == Large {
		q.credit--
	}
	q.credit = min(max(q.credit, -quotaCredit), quotaCredit)
	if !c.Firm {
		q.remember(c.Score)
	}

	// Just short of the full debt nothing clears the bar; at the full credit twice the share does.
	share := q.share * (1 + q.credit/(quotaCredit-1))
	bar := math.Inf(1)
	if n := len(q.sorted); n == 0 {
		bar = scoreBars[Balanced]
	} else if share > 0 {
		bar = q.sorted[max(0, n-int(math.Ceil(share*float64(n))))]
	}
	q.barBits.Store(math.Float64bits(max(bar, scoreBars[Quality])))
}

func (q *quota) remember(score float64) {
	if len(q.recent) == quotaWindow {
		i, _ := slices.BinarySearch(q.sorted, q.recent[0])
		q.recent, q.sorted = q.recent[1:], slices.Delete(q.sorted, i, i+1)
	}
	i, _ := slices.BinarySearch(q.sorted, score)
	q.recent, q.sorted = append(q.recent, score), slices.Insert(q.sorted, i, score)
}

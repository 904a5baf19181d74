package account

import "math"

// Wilson returns the 95% confidence interval of a share, from some events in n trials.
func Wilson(events, n int) (low, high float64) {
	if n == 0 {
		return 0, 1
	}
	const z = 1.959964
	k, trials := float64(events), float64(n)
	centre, spread := k+z*z/2, z*math.Sqrt(k*(trials-k)/trials+z*z/4)
	return max((centre-spread)/(trials+z*z), 0), min((centre+spread)/(trials+z*z), 1)
}

// AuditResult is what the judge has found on one route. Named models share the route "".
type AuditResult struct {
	Route  string `json:"route"`
	Judged int    `json:"judged"`
	Wrong  int    `json:"wrong"`
	// Low and High bound the wrong share, with 95% confidence.
	Low        float64 `json:"low"`
	High       float64 `json:"high"`
	Strictness string  `json:"strictness"` // in force now
}

package account

import "fmt"

// Stats is the totals and the percentiles, with the state of the cache.
type Stats struct {
	Totals
	Routes      []string      `json:"routes,omitempty"`
	Entries     int           `json:"entries"`
	MemoryBytes int64         `json:"memory_bytes"`
	DiskBytes   int64         `json:"disk_bytes"`
	Audits      []AuditResult `json:"audits,omitempty"`
	Degraded    []string      `json:"degraded,omitempty"`
	LogPrompts  bool          `json:"log_prompts"` // whether logged decisions hold prompt text
	Latency     Latency       `json:"latency"`
}

// Advice points out what is keeping the savings down, or out of sight.
func (t *Totals) Advice() (advice []string) {
	// Below a twentieth of the requests a cause is not worth a user's time.
	matters := func(n int64) bool { return n > 0 && 20*n >= t.Requests }
	if matters(t.OtherUser) {
		advice = append(advice, fmt.Sprintf("%d misses repeated another end user's request. End users are kept apart; set share_across_users if they may share answers.", t.OtherUser))
	}
	if matters(t.ChangingStarts) {
		advice = append(advice, fmt.Sprintf("%d long prompts began with text that changes each time, such as a timestamp, so the provider cannot cache them. Move that text to the end.", t.ChangingStarts))
	}
	if t.Unpriced > 0 {
		advice = append(advice, fmt.Sprintf("%d decisions have no known price and are left out of the money. Set the model's price under [models] in the config file.", t.Unpriced))
	}
	if t.Estimated > 0 {
		advice = append(advice, fmt.Sprintf("%d decisions have estimated tokens: the call was cut short or reported no usage.", t.Estimated))
	}
	return advice
}

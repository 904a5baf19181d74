package upstream

import "time"

// choose returns the target to try next, which may not be ready yet.
func (c *call) choose(now time.Time) (int, bool) {
	if i, ok := c.untried(func(t *Target) bool { return !t.LastResort && c.admits(t) }); ok {
		return i, true
	}
	if i, ok := c.soonestRetry(now, longWait, false); ok {
		return i, true
	}
	// Another model would hide a bad key, and is too much for a busy moment.
	failed := len(c.attempts) > 0
	desperate := !c.keyRefused && (failed || !c.queueFull)
	if i, ok := c.untried(func(t *Target) bool { return t.LastResort && desperate && c.admits(t) }); ok {
		return i, true
	}
	if i, ok := c.soonestRetry(now, maxWait, desperate); ok {
		return i, true
	}
	// It is too late to fail fast, and a target whose circuit is open may have
	// recovered since.
	return c.untried(func(t *Target) bool { return failed && (desperate || !t.LastResort) })
}

func (c *call) admits(t *Target) bool { return t.Endpoint.admits(t.Model, c.Tenant) }

// untried returns the first target that has not been tried and that fits.
func (c *call) untried(fits func(*Target) bool) (int, bool) {
	for i, s := range c.standings {
		if s.tries == 0 && fits(&c.Targets[i]) {
			return i, true
		}
	}
	return 0, false
}

// soonestRetry returns the failed target that is first ready again, if that is
// within patience and before every deadline.
func (c *call) soonestRetry(now time.Time, patience time.Duration, lastResorts bool) (best int, ok bool) {
	if c.Retries <= 0 {
		return 0, false
	}
	limit := now.Add(patience)
	ctxDeadline, _ := c.ctx.Deadline()
	for _, t := range []time.Time{c.end, c.Deadline, ctxDeadline} {
		if !t.IsZero() && t.Before(limit) {
			limit = t
		}
	}
	if limit.Before(now) {
		return 0, false
	}
	for i, s := range c.standings {
		t := &c.Targets[i]
		if s.tries > 0 && !s.spent && s.readyAt.Before(limit) && (lastResorts || !t.LastResort) && t.Endpoint.Serves(t.Model, c.Tenant) {
			best, ok, limit = i, true, s.readyAt
		}
	}
	return best, ok
}

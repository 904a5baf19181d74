package upstream

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"
)

const (
	tripAfter = 10          // failed calls in a row, not counting their retries
	cooldown  = time.Second // how long a circuit stays open
	// An open circuit shuts out only the tenants whose calls failed, until there are this many: one
	// tenant's requests can provoke a 500 at will.
	witnesses = 3

	// After the cooldown every call may try a target that fails quickly, which
	// costs little. One that fails slowly gets one probe in the time that a
	// failure takes, or in maxProbeGap.
	slowFailure = 250 * time.Millisecond
	maxProbeGap = 10 * time.Second
)

// circuit is one model's breaker. The breaker is only told of calls once they
// are over: were it to count them in, one long probe would shut out the rest.
type circuit struct {
	mu        sync.Mutex
	breaker   *gobreaker.CircuitBreaker[struct{}]
	probeGap  time.Duration
	nextProbe time.Time

	// Since the last success:
	failing []uint64 // tenants
	general bool     // it is down for all of them
}

var errCallFailed = errors.New("the call failed")

func (c *circuit) reset() {
	c.breaker = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     cooldown,
		ReadyToTrip: func(n gobreaker.Counts) bool { return n.ConsecutiveFailures >= tripAfter },
	})
}

func (c *circuit) open(tenant uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.concerns(tenant) && c.blocked(c.breaker.State())
}

// admit is the opposite of open, but takes the turn to probe.
func (c *circuit) admit(tenant uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.concerns(tenant) {
		return true
	}
	state := c.breaker.State()
	if c.blocked(state) {
		return false
	}
	if state == gobreaker.StateHalfOpen {
		c.nextProbe = time.Now().Add(c.probeGap)
	}
	return true
}

func (c *circuit) concerns(tenant uint64) bool {
	return c.general || slices.Contains(c.failing, tenant)
}

func (c *circuit) blocked(state gobreaker.State) bool {
	return state == gobreaker.StateOpen || state == gobreaker.StateHalfOpen && time.Now().Before(c.nextProbe)
}

// succeeded closes the circuit, even in its cooldown.
func (c *circuit) succeeded() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failing, c.general = c.failing[:0], false
	if c.record(nil) != nil {
		c.reset()
	}
}

// failed takes note of a call that failed, having reached the upstream or not.
func (c *circuit) failed(tenant uint64, reached bool, took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.concerns(tenant) {
		c.failing = append(c.failing, tenant)
	}
	c.general = c.general || !reached || len(c.failing) >= witnesses
	_ = c.record(errCallFailed)
	if c.probeGap = min(took, maxProbeGap); took < slowFailure {
		c.probeGap, c.nextProbe = 0, time.Time{}
	}
}

// record returns outcome, or another error if the circuit is open.
func (c *circuit) record(outcome error) error {
	_, err := c.breaker.Execute(func() (struct{}, error) { return struct{}{}, outcome })
	return err
}

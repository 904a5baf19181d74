package upstream

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	defaultConcurrency = 1024
	defaultQueue       = 4096

	// Callers choose model names, so what is kept for them is bounded.
	maxModels    = 256
	maxModelName = 256

	// staleAfter is how long a measurement holds. Forgetting it lets an
	// endpoint that was once slow be tried again.
	staleAfter = time.Minute
)

// Limits bound the work at one endpoint.
type Limits struct {
	Concurrency int // calls running at once; 1,024 if zero
	Queue       int // calls waiting for their turn; 4,096 if zero
}

// Endpoint is the state of one upstream or replica. It is safe for concurrent use.
type Endpoint struct {
	name   string
	slots  slots
	hedges hedgeBudget
	models *lru.Cache[string, *model]
}

// model is kept apart for each model, so that a broken one shuts out no other.
type model struct {
	circuit           circuit
	firstToken, total recent
}

// NewEndpoint returns a healthy, idle endpoint. Its name appears in errors.
func NewEndpoint(name string, l Limits) *Endpoint {
	models, _ := lru.New[string, *model](maxModels) // only a size below 1 fails
	return &Endpoint{name: name, models: models, slots: slots{Limits: Limits{
		Concurrency: cmp.Or(max(l.Concurrency, 0), defaultConcurrency),
		Queue:       cmp.Or(max(l.Queue, 0), defaultQueue),
	}}}
}

// Name returns the name given to NewEndpoint.
func (e *Endpoint) Name() string { return e.name }

// Load returns the number of calls running or queued.
func (e *Endpoint) Load() int { return e.slots.load() }

// Serves reports false while the circuit of one model is open to a tenant.
func (e *Endpoint) Serves(model string, tenant uint64) bool {
	m, known := e.models.Peek(modelKey(model))
	return !known || !m.circuit.open(tenant)
}

// Times returns a model's typical recent times, not counting the queue.
// firstToken is learnt from streams only. Each is 0 if unknown or stale.
func (e *Endpoint) Times(model string) (firstToken, total time.Duration) {
	m, known := e.models.Peek(modelKey(model))
	if !known {
		return 0, 0
	}
	return m.firstToken.median(), m.total.median()
}

// admits reports whether a new call to a model should come here.
func (e *Endpoint) admits(model string, tenant uint64) bool {
	m, known := e.models.Peek(modelKey(model))
	return !known || m.circuit.admit(tenant)
}

// model returns a model's state, making it if need be.
func (e *Endpoint) model(name string) *model {
	name = modelKey(name)
	if m, known := e.models.Get(name); known {
		return m
	}
	m := new(model)
	m.circuit.reset()
	other, _, _ := e.models.PeekOrAdd(strings.Clone(name), m)
	return cmp.Or(other, m)
}

func modelKey(name string) string { return name[:min(len(name), maxModelName)] }

// recent keeps the last few durations. Their median ignores an outlier, yet
// follows a real change within four calls.
type recent struct {
	mu      sync.Mutex
	samples [7]time.Duration
	count   int
	latest  time.Time
}

func (r *recent) add(from, to time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if to.Sub(r.latest) > staleAfter {
		r.count = 0
	}
	r.samples[r.count%len(r.samples)], r.latest = to.Sub(from), to
	r.count++
}

func (r *recent) median() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.latest) > staleAfter {
		return 0
	}
	samples, n := r.samples, min(r.count, len(r.samples))
	slices.Sort(samples[:n])
	return samples[(n-1)/2]
}

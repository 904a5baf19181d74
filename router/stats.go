package router

import (
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sooner-llm/sooner/internal/account"
)

// Stats is the sum of the decisions so far, their percentiles, and the state of the cache.
type Stats = account.Stats

// Stats returns the figures so far. With a full log it takes several milliseconds.
func (r *Router) Stats() Stats {
	s := r.state()
	s.Latency = r.books.Latency()
	return s
}

// History returns the percentiles of the period that ends now, and its savings over time.
func (r *Router) History(period time.Duration) account.History { return r.books.History(period) }

// Decision returns one of the latest few thousand decisions, and fails for an older one. It holds
// prompt text only with [Config.LogPrompts].
func (r *Router) Decision(id string) (Decision, error) { return r.books.Decision(id) }

// Decisions returns up to limit of the latest decisions, newest first. Unless it is nil, match
// chooses among them.
func (r *Router) Decisions(limit int, match func(*Decision) bool) []Decision {
	return r.books.Decisions(limit, match)
}

func (r *Router) state() Stats {
	set := r.settings.Load()
	s := Stats{Totals: r.books.Totals(), DiskBytes: r.cache.disk.size(), LogPrompts: r.books.KeepsPrompts()}
	s.Entries, s.MemoryBytes = r.cache.exact.Size()
	s.Routes = set.routeNames()
	for _, name := range append(set.routeNames(), "") {
		if rt := set.routeFor(name); set.Audit.Share > 0 {
			s.Audits = append(s.Audits, rt.audits.report(rt))
		}
	}
	for _, err := range r.troubles() {
		s.Degraded = append(s.Degraded, err.Error())
	}
	return s
}

// Health says what is degraded, or returns nil. A degraded router still forwards requests.
func (r *Router) Health() error { return errors.Join(r.troubles()...) }

func (r *Router) troubles() (troubles []error) {
	if err := r.embedder.err(); err != nil {
		troubles = append(troubles, err)
	} else if sem := r.cache.semantic.Load(); sem != nil && sem.Health() != nil {
		troubles = append(troubles, fmt.Errorf("the semantic cache is failing: %w", sem.Health()))
	}
	if err := r.cache.disk.health(); err != nil {
		troubles = append(troubles, err)
	}
	if r.fleet != nil {
		if err := r.fleet.Health(); err != nil {
			troubles = append(troubles, err)
		}
	}
	if err := r.books.Health(); err != nil {
		troubles = append(troubles, err)
	}
	return troubles
}

// Collector returns the router's metrics, for a Prometheus registry.
func (r *Router) Collector() prometheus.Collector { return r.books.Collector(r.state) }

package router

import (
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sooner-llm/sooner/internal/account"
)

// Stats is the sum of the decisions so far, and the state of the cache.
type Stats = account.Stats

// Stats returns the figures so far.
func (r *Router) Stats() Stats {
	set := r.settings.Load()
	s := Stats{Totals: r.books.Totals(), DiskBytes: r.cache.disk.size(), MarkedRight: r.verdicts.right.Load(), MarkedWrong: r.verdicts.wrong.Load()}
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
	return troubles
}

// Collector returns the router's metrics, for a Prometheus registry.
func (r *Router) Collector() prometheus.Collector { return account.NewCollector(r.Stats) }

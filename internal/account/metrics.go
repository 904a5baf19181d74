package account

import "github.com/prometheus/client_golang/prometheus"

// NewCollector returns the Prometheus view of the stats. No label holds a caller's text.
func NewCollector(stats func() Stats) prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		s := stats()
		emit := func(kind prometheus.ValueType) func(name, help string, value float64, labels ...string) {
			return func(name, help string, value float64, labels ...string) {
				var named prometheus.Labels
				if labels != nil {
					named = prometheus.Labels{labels[0]: labels[1]}
				}
				out <- prometheus.MustNewConstMetric(prometheus.NewDesc("sooner_"+name, help, nil, named), kind, value)
			}
		}
		counter, gauge := emit(prometheus.CounterValue), emit(prometheus.GaugeValue)

		for _, o := range Outcomes {
			counter("requests_total", "Requests, by how they were answered.", float64(s.Outcomes[o]), "outcome", string(o))
		}
		counter("passed_requests_total", "Requests passed on unread.", float64(s.Passed))
		counter("failures_total", "Requests that got no whole answer.", float64(s.Failures))
		counter("fallbacks_total", "Requests answered by a route's other model.", float64(s.Fallbacks))
		counter("over_budget_total", "Requests slower than their route's budget.", float64(s.OverBudget))
		counter("upstream_calls_total", "Upstream calls, with retries, hedges and audits.", float64(s.Calls))
		counter("unpriced_total", "Decisions left out of the money for want of a price.", float64(s.Unpriced))
		counter("cost_dollars_total", "What the upstream calls cost.", s.Cost.USD)
		for kind, n := range map[string][2]int{"input": {s.Tokens.Input, s.TokensSaved.Input}, "output": {s.Tokens.Output, s.TokensSaved.Output}} {
			counter("tokens_total", "Tokens billed.", float64(n[0]), "kind", kind)
			counter("tokens_saved_total", "Tokens that hits did not need.", float64(n[1]), "kind", kind)
		}
		var judged, wrong int
		for _, a := range s.Audits {
			judged, wrong = judged+a.Judged, wrong+a.Wrong
		}
		counter("audits_total", "Semantic hits that the judge has checked.", float64(judged))
		counter("audits_wrong_total", "Semantic hits that the judge found wrong.", float64(wrong))
		counter("marked_wrong_total", "Answers reported wrong.", float64(s.MarkedWrong))
		for _, o := range []Outcome{Exact, Semantic} {
			counter("shadow_hits_total", "Hits that shadow mode held back.", float64(s.ShadowHits[o]), "outcome", string(o))
		}

		// Savings are net of what Sooner itself spends, so they can fall.
		for by, saved := range map[string]Money{"cache": s.CostSaved, "routing": s.RoutingSaved, "provider_prefix_cache": s.PrefixSaved} {
			gauge("cost_saved_dollars", "Money saved. The figure for routing is an estimate.", saved.USD, "by", by)
		}
		gauge("latency_saved_seconds", "Waiting saved, less the time of all look-ups.", s.LatencySaved.Seconds())
		gauge("first_token_saved_seconds", "Waiting for a first token saved, less the time of all look-ups.", s.FirstTokenSaved.Seconds())
		gauge("hit_ratio", "Hits over requests.", s.HitRate)
		gauge("entries", "Entries in the cache.", float64(s.Entries))
		gauge("memory_bytes", "Memory that the entries take.", float64(s.MemoryBytes))
		gauge("disk_bytes", "Size of the store.", float64(s.DiskBytes))
		gauge("degraded", "Parts that are not working.", float64(len(s.Degraded)))
	})
}

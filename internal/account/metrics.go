package account

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Collector returns the Prometheus view of the books, and of the cache whose state it is given.
func (b *Books) Collector(state func() Stats) prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		m, s := metrics(out), state()
		// Counters start from zero with the process. After a crash the totals on disk are a little behind,
		// which Prometheus would take for a reset followed by all of history at once.
		before := counters(&b.before)
		for i, c := range counters(&s.Totals) {
			m.counter(c.name, c.help, c.value-before[i].value, c.labels...)
		}
		m.state(&s)
		m.percentiles(b.snapshot())
	})
}

type sample struct {
	name, help string
	value      float64
	labels     []string
}

func counters(t *Totals) (all []sample) {
	add := func(name, help string, value int64, labels ...string) {
		all = append(all, sample{name, help, float64(value), labels})
	}
	for _, o := range Outcomes {
		add("requests_total", "Requests, by how they were answered.", t.Outcomes[o], "outcome", string(o))
	}
	add("passed_requests_total", "Requests passed on unread.", t.Passed)
	add("embedding_inputs_total", "Inputs of requests for embeddings.", t.Inputs)
	add("embedding_input_hits_total", "Inputs of embeddings that were not sent upstream.", t.InputHits)
	add("failures_total", "Requests that got no whole answer.", t.Failures)
	add("abandoned_total", "Requests whose caller left before the end.", t.Abandoned)
	add("fallbacks_total", "Requests answered by a route's other model.", t.Fallbacks)
	add("over_budget_total", "Requests slower than their route's budget.", t.OverBudget)
	add("upstream_calls_total", "Upstream calls, with retries, hedges and audits.", t.Calls)
	add("unpriced_total", "Decisions left out of the money for want of a price.", t.Unpriced)
	tokens := func(name, help string, n Tokens) {
		add(name, help, int64(n.Input), "kind", "input")
		add(name, help, int64(n.Output), "kind", "output")
	}
	tokens("tokens_total", "Tokens billed.", t.Tokens)
	tokens("tokens_saved_total", "Tokens that hits did not need.", t.TokensSaved)
	for _, o := range []Outcome{Exact, Semantic} {
		add("shadow_hits_total", "Hits that shadow mode held back.", t.ShadowHits[o], "outcome", string(o))
	}
	return append(all, sample{name: "cost_dollars_total", help: "What the upstream calls cost.", value: t.Cost.USD})
}

// metrics takes labels as pairs of a name and a value.
type metrics chan<- prometheus.Metric

func describe(name, help string, labels []string) *prometheus.Desc {
	named := prometheus.Labels{}
	for ; len(labels) > 0; labels = labels[2:] {
		named[labels[0]] = labels[1]
	}
	return prometheus.NewDesc("sooner_"+name, help, nil, named)
}

func (m metrics) counter(name, help string, value float64, labels ...string) {
	m <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.CounterValue, value)
}

func (m metrics) gauge(name, help string, value float64, labels ...string) {
	m <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.GaugeValue, value)
}

func (m metrics) state(s *Stats) {
	var judged, wrong int
	for _, a := range s.Audits {
		judged, wrong = judged+a.Judged, wrong+a.Wrong
	}
	m.counter("audits_total", "Semantic hits that the judge has checked.", float64(judged))
	m.counter("audits_wrong_total", "Semantic hits that the judge found wrong.", float64(wrong))

	// A verdict can be changed, and savings are net of what Sooner itself spends, so these can fall.
	for verdict, n := range map[string]int64{"right": s.MarkedRight, "wrong": s.MarkedWrong} {
		m.gauge("marked_answers", "Answers with feedback.", float64(n), "verdict", verdict)
	}
	for by, saved := range map[string]Money{"cache": s.CostSaved, "routing": s.RoutingSaved, "provider_prefix_cache": s.PrefixSaved} {
		m.gauge("cost_saved_dollars", "Money saved. The figure for routing is an estimate.", saved.USD, "by", by)
	}
	m.gauge("latency_saved_seconds", "Waiting saved, less the time of all look-ups.", s.LatencySaved.Seconds())
	m.gauge("first_token_saved_seconds", "Waiting for a first token saved, less the time of all look-ups.", s.FirstTokenSaved.Seconds())
	m.gauge("hit_ratio", "Hits over requests.", s.HitRate)
	m.gauge("entries", "Entries in the cache.", float64(s.Entries))
	m.gauge("memory_bytes", "Memory that the entries take.", float64(s.MemoryBytes))
	m.gauge("disk_bytes", "Size of the store.", float64(s.DiskBytes))
	m.gauge("degraded", "Parts that are not working.", float64(len(s.Degraded)))
}

// A scale turns a sketch into a histogram: unit is the sketch's value for 1.
type scale struct {
	unit   float64
	bounds []float64
}

var (
	seconds = scale{float64(time.Second), []float64{.0001, .001, .005, .01, .025, .05, .1, .25, .5, .75, 1, 1.5, 2, 3, 5, 7.5, 10, 20, 30, 60, 120, 300}}
	speeds  = scale{speedScale, []float64{5, 10, 20, 30, 50, 75, 100, 150, 250, 500, 1000}}
)

func (m metrics) histogram(name, help string, s *sketch, in scale, labels ...string) {
	if s == nil || s.count == 0 {
		return
	}
	upTo := map[float64]uint64{}
	counts, i := make([]uint64, len(in.bounds)+1), 0
	for middle, n := range s.buckets {
		for i < len(in.bounds) && float64(middle) > in.bounds[i]*in.unit {
			i++
		}
		counts[i] += uint64(n)
	}
	var sum uint64
	for i, bound := range in.bounds {
		sum += counts[i]
		upTo[bound] = sum
	}
	m <- prometheus.MustNewConstHistogram(describe(name, help, labels), uint64(s.count), s.sum/in.unit, upTo)
}

// percentiles gives each dimension metrics of its own, so that a sum over any one metric counts a
// request once.
func (m metrics) percentiles(g *groups) {
	g.each(func(by Dimension, name string, hit bool, t *tally) {
		cache := "miss"
		if hit {
			cache = "hit"
		}
		if by == Overall {
			for stage, name := range stageNames {
				m.histogram("stage_seconds", "Time in a stage of the pipeline.", &t.stages[stage], seconds, "cache", cache, "stage", name)
			}
			for i, name := range g.steps {
				m.histogram("step_seconds", "Time in a step of the app's own.", t.steps[i], seconds, "cache", cache, "step", name)
			}
			return
		}
		prefix, labels := string(by)+"_", []string{"cache", cache, string(by), name}
		if by == ByOutcome {
			prefix = ""
		} else {
			m.counter(prefix+"requests_total", "Requests.", float64(t.requests), labels...)
			m.counter(prefix+"failures_total", "Requests that got no whole answer.", float64(t.failures), labels...)
			m.counter(prefix+"over_budget_total", "Requests slower than their route's budget.", float64(t.overBudget), labels...)
		}
		m.histogram(prefix+"first_token_seconds", "Time to the first token, or to the whole of a plain reply.", &t.firstToken, seconds, labels...)
		m.histogram(prefix+"user_first_token_seconds", "Time to the first token, as front ends report it.", &t.userFirstToken, seconds, labels...)
		m.histogram(prefix+"request_seconds", "Time to the end of a whole answer.", &t.total, seconds, labels...)
		m.histogram(prefix+"output_tokens_per_second", "Speed of generation.", &t.speed, speeds, labels...)
	})
}

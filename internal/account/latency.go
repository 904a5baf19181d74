package account

import (
	"cmp"
	"slices"
	"time"
)

// Latency says where the time went.
type Latency struct {
	Since  time.Time `json:"since"`
	Groups []Group   `json:"groups"`
	// Tails always come from the log, so they cover its misses and no earlier ones.
	Tails []Tail `json:"tails"`
}

// A Group is the hits, or the misses, that share a name in one dimension.
type Group struct {
	By   Dimension `json:"by"`
	Name string    `json:"name"`
	Hit  bool      `json:"hit"`

	Requests    int64   `json:"requests"`
	Failures    int64   `json:"failures"`
	FailureRate float64 `json:"failure_rate"`
	OverBudget  int64   `json:"over_budget"`

	FirstToken      Times  `json:"first_token"`
	UserFirstToken  Times  `json:"user_first_token,omitzero"`
	Total           Times  `json:"total"`
	TokensPerSecond Speeds `json:"tokens_per_second,omitzero"`
	Stages          []Part `json:"stages,omitempty"`
	Steps           []Part `json:"steps,omitempty"`
}

// Times holds the percentiles of Count times.
type Times struct {
	Count int64         `json:"count"`
	P50   time.Duration `json:"p50"`
	P95   time.Duration `json:"p95"`
	P99   time.Duration `json:"p99"`
}

// Speeds holds the speeds that 50%, 95% and 99% of answers reached. As with Times, P99 is the slow end.
type Speeds struct {
	Count int64   `json:"count"`
	P50   float64 `json:"p50"`
	P95   float64 `json:"p95"`
	P99   float64 `json:"p99"`
}

// A Part is a stage or an app's step, over the requests in which it ran.
type Part struct {
	Name string `json:"name"`
	Times
	// Seconds is the time spent in it altogether.
	Seconds float64 `json:"seconds"`
}

func (s *sketch) times() Times {
	at := func(q float64) time.Duration { return time.Duration(s.quantile(q)) }
	return Times{s.count, at(0.5), at(0.95), at(0.99)}
}

func (s *sketch) speeds() Speeds {
	at := func(q float64) float64 { return float64(s.quantile(q)) / speedScale }
	return Speeds{s.count, at(0.5), at(0.05), at(0.01)}
}

func appendPart(parts []Part, name string, s *sketch) []Part {
	if s == nil || s.count == 0 {
		return parts
	}
	return append(parts, Part{name, s.times(), s.sum / float64(time.Second)})
}

// summary lists misses and then hits, by dimension, with the largest group first.
func (g *groups) summary() []Group {
	all := []Group{}
	g.each(func(by Dimension, name string, hit bool, t *tally) {
		group := Group{
			By: by, Name: name, Hit: hit,
			Requests: t.requests, Failures: t.failures, OverBudget: t.overBudget,
			FailureRate: float64(t.failures) / float64(max(t.requests, 1)),
			FirstToken:  t.firstToken.times(), UserFirstToken: t.userFirstToken.times(), Total: t.total.times(),
			TokensPerSecond: t.speed.speeds(),
		}
		for stage, name := range stageNames {
			group.Stages = appendPart(group.Stages, name, &t.stages[stage])
		}
		for i, name := range g.steps {
			group.Steps = appendPart(group.Steps, name, t.steps[i])
		}
		at := len(all)
		for at > 0 && all[at-1].By == by && all[at-1].Hit == hit && group.compare(&all[at-1]) < 0 {
			at--
		}
		all = slices.Insert(all, at, group)
	})
	return all
}

func (g *Group) compare(other *Group) int {
	if g.By == ByContext {
		return cmp.Compare(slices.Index(contextNames, g.Name), slices.Index(contextNames, other.Name))
	}
	return cmp.Compare(other.Requests, g.Requests)
}

// In returns the groups of one dimension.
func (l *Latency) In(by Dimension) []Group {
	return slices.DeleteFunc(slices.Clone(l.Groups), func(g Group) bool { return g.By != by })
}

package account

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// A Tail is what the slowest 5% of the logged model calls have in common.
type Tail struct {
	Measure string        `json:"measure"` // "first_token" or "total"
	Calls   int           `json:"calls"`
	Slowest int           `json:"slowest"`
	From    time.Duration `json:"from"` // the quickest of the slowest
	// Stage is where they lost the most time against the rest, and Lost is how much on average.
	Stage string        `json:"stage"`
	Lost  time.Duration `json:"lost"`
	// Causes is empty if nothing sets them apart. The best supported comes first.
	Causes []Cause `json:"causes"`
}

// A Cause is a trait that is far more common among the slowest calls than among the rest.
type Cause struct {
	// Kind is long_prompts, long_answers, queueing, retries, connecting, lookup, upstream, model, route,
	// label or hour.
	Kind string `json:"kind"`
	// Value is the name, the hour, or the least number of tokens.
	Value   string  `json:"value,omitempty"`
	Slowest float64 `json:"slowest"` // the share of the slowest that have it
	Rest    float64 `json:"rest"`

	chance float64 // the logarithm of the probability of so many by luck
}

// MinTailCalls is how many calls it takes to look for a cause.
const MinTailCalls = 100

const (
	// falseAlarms bounds how often any cause is named where there is none.
	falseAlarms = 0.001
	// A cause must also matter: this share of the slowest have it, over and above that of the rest.
	leastExcess = 0.2
	maxCauses   = 3
)

// A call is what the search needs of a decision.
type call struct {
	firstToken, total time.Duration
	stages            Stages
	prompt, answer    int
	names             [len(namedKinds)]string
}

var namedKinds = [...]string{"upstream", "model", "route", "label", "hour"}

// delays are traits of the calls that spent a quarter of their time in some stages.
var delays = []struct {
	kind        string
	first, last Stage
}{{"queueing", Queue, Queue}, {"retries", Retry, Retry}, {"connecting", DNS, TLS}, {"lookup", Identify, Verify}}

func (b *Books) tails(from time.Time) []Tail {
	var hours [24]string
	for h := range hours {
		hours[h] = fmt.Sprintf("%02d:00-%02d:00", h, h+1)
	}
	var calls, streams []*call
	for d := range b.logged(missShelf) {
		if (d.Error == "" || d.Abandoned) && !d.Stale && !d.Time.Before(from) {
			at := cmp.Or(d.FailedFirst, Place{d.Upstream, d.Model})
			names := [...]string{at.Upstream, at.Model, d.Route, d.Label, hours[d.Time.In(b.opened.Location()).Hour()]}
			calls = append(calls, &call{d.FirstToken, d.Total, d.Stages, d.PromptTokens, d.Tokens.Output, names})
			if d.Streamed || d.FirstToken < d.Total { // a plain reply shows no first token
				streams = append(streams, calls[len(calls)-1])
			}
		}
	}
	tails := []Tail{}
	if len(calls) < MinTailCalls {
		return tails
	}
	if len(streams) >= MinTailCalls {
		tails = append(tails, findTail(streams, "first_token", Wait, func(c *call) time.Duration { return c.firstToken }))
	}
	return append(tails, findTail(calls, "total", Generate, func(c *call) time.Duration { return c.total }))
}

// findTail looks at a measure that ends with the stage last.
func findTail(calls []*call, measure string, last Stage, took func(*call) time.Duration) Tail {
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(took(b), took(a)) })
	cut := len(calls) / 20
	t := Tail{Measure: measure, Calls: len(calls), Slowest: cut, From: took(calls[cut-1])}
	for stage := range last + 1 {
		if lost := meanTime(calls[:cut], stage) - meanTime(calls[cut:], stage); lost > t.Lost {
			t.Stage, t.Lost = stage.String(), lost
		}
	}

	s := search{calls: calls, cut: cut}
	s.tryLengths("long_prompts", func(c *call) int { return c.prompt })
	s.tryLengths("long_answers", func(c *call) int { return c.answer })
	for _, delay := range delays {
		s.try(delay.kind, "", func(c *call) bool { return 4*c.stages.sum(delay.first, delay.last) > took(c) })
	}
	for i, kind := range namedKinds {
		s.tryNames(kind, func(c *call) string { return c.names[i] })
	}
	t.Causes = s.causes()
	return t
}

func meanTime(calls []*call, stage Stage) (mean time.Duration) {
	for _, c := range calls {
		mean += c.stages[stage]
	}
	return mean / time.Duration(len(calls))
}

// A search puts traits to Fisher's exact test. The calls before cut are the slowest.
type search struct {
	calls []*call
	cut   int
	tried int
	found []Cause
}

func (s *search) try(kind, value string, has func(*call) bool) {
	var counts [2]int
	for i, c := range s.calls {
		if has(c) {
			counts[min(i/s.cut, 1)]++
		}
	}
	s.test(kind, value, counts[0], counts[1])
}

func (s *search) tryLengths(kind string, length func(*call) int) {
	lengths := make([]int, len(s.calls))
	for i, c := range s.calls {
		lengths[i] = length(c)
	}
	slices.Sort(lengths)
	for _, percentile := range []int{50, 75, 90, 95, 98} {
		// To be called long, it must be well above the short ones.
		long, _ := slices.BinarySearch(lengths, lengths[len(lengths)/10]*3/2+1)
		if long == len(lengths) {
			return
		}
		least := lengths[max(long, len(lengths)*percentile/100)]
		s.try(kind, fmt.Sprint(least), func(c *call) bool { return length(c) >= least })
	}
}

func (s *search) tryNames(kind string, name func(*call) string) {
	counts := map[string]*[2]int{}
	for i, c := range s.calls {
		if counts[name(c)] == nil {
			counts[name(c)] = new([2]int)
		}
		counts[name(c)][min(i/s.cut, 1)]++
	}
	delete(counts, "")
	for _, value := range slices.Sorted(maps.Keys(counts)) {
		s.test(kind, value, counts[value][0], counts[value][1])
	}
}

func (s *search) test(kind, value string, slowest, rest int) {
	s.tried++
	n := len(s.calls)
	c := Cause{Kind: kind, Value: value, Slowest: float64(slowest) / float64(s.cut), Rest: float64(rest) / float64(n-s.cut)}
	if c.Slowest-c.Rest < leastExcess {
		return
	}
	// The hypergeometric tail, summed relative to its first and largest term so as not to underflow.
	have := slowest + rest
	term := func(k int) float64 { return logChoose(have, k) + logChoose(n-have, s.cut-k) - logChoose(n, s.cut) }
	first, sum := term(slowest), 0.0
	for k := slowest; k <= min(have, s.cut); k++ {
		sum += math.Exp(term(k) - first)
	}
	c.chance = first + math.Log(sum)
	s.found = append(s.found, c)
}

// causes returns the best of each kind that stands after Bonferroni's correction.
func (s *search) causes() []Cause {
	slices.SortStableFunc(s.found, func(a, b Cause) int { return cmp.Compare(a.chance, b.chance) })
	causes := []Cause{}
	for _, c := range s.found {
		repeated := slices.ContainsFunc(causes, func(named Cause) bool { return named.Kind == c.Kind })
		if c.chance < math.Log(falseAlarms/float64(s.tried)) && !repeated && len(causes) < maxCauses {
			c.chance = 0
			causes = append(causes, c)
		}
	}
	return causes
}

func logChoose(n, k int) float64 {
	logFactorial := func(n int) float64 {
		v, _ := math.Lgamma(float64(n + 1))
		return v
	}
	return logFactorial(n) - logFactorial(k) - logFactorial(n-k)
}

package bench

import (
	"math"
	"slices"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/router"
)

// Figures describe one run. In JSON, shares run from 0 to 1, times are nanoseconds, and what is
// unknown is null.
type Figures struct {
	Name     string                  `json:"name"`
	Series   string                  `json:"series,omitempty"` // the sweep that it belongs to
	Requests int                     `json:"requests"`
	Outcomes map[account.Outcome]int `json:"outcomes"`
	// HitRate counts exact and semantic hits, and SemanticHitRate the second alone.
	HitRate         Share `json:"hit_rate"`
	SemanticHitRate Share `json:"semantic_hit_rate"`
	// WrongShare is Wrong over Judged, which counts the semantic hits whose label is known.
	WrongShare *Share `json:"wrong_share"`
	Judged     int    `json:"judged"`
	Wrong      int    `json:"wrong"`
	// Quality is the share of good answers, where sending everything to the large model has 1.
	Quality     *Share        `json:"quality"`
	FailureRate Share         `json:"failure_rate"`
	Cost        account.Money `json:"cost"`
	FirstToken  Percentiles   `json:"first_token"`
	Total       Percentiles   `json:"total"`
	// Lookup is Sooner's own part of those times.
	Lookup Percentiles `json:"lookup"`
}

// A Share is an estimate with its 95% interval.
type Share struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

func shareOf(events, n int) Share {
	low, high := account.Wilson(events, n)
	return Share{float64(events) / float64(max(n, 1)), low, high}
}

// Percentiles describe a distribution of times.
type Percentiles struct {
	P50 time.Duration `json:"p50"`
	P95 time.Duration `json:"p95"`
	P99 time.Duration `json:"p99"`

	all [101]time.Duration
}

// percentiles sorts the times, and takes the nearest ranks.
func percentiles(times []time.Duration) (p Percentiles) {
	if len(times) == 0 {
		return p
	}
	slices.Sort(times)
	for i := range p.all {
		p.all[i] = times[max((i*len(times)+99)/100, 1)-1]
	}
	p.P50, p.P95, p.P99 = p.all[50], p.all[95], p.all[99]
	return p
}

// A tally is the part of a run's figures that needs no label on its hits.
type tally struct {
	Figures
	failures int
	waited   time.Duration // for providers
	quality  quality

	firstTokens, totals, lookups []time.Duration
}

func (t *tally) count(d *router.Decision, took timing) {
	if t.Outcomes == nil {
		t.Outcomes = map[account.Outcome]int{}
	}
	t.Requests++
	t.Outcomes[d.Outcome]++
	t.Cost, t.waited = t.Cost.Plus(d.Cost), t.waited+took.total
	lookup := d.Stages.Lookup()
	if t.lookups = append(t.lookups, lookup); d.Error != "" {
		t.failures++
	} else {
		t.firstTokens, t.totals = append(t.firstTokens, lookup+took.firstToken), append(t.totals, lookup+took.total)
	}
}

func (t *tally) close() {
	t.HitRate = shareOf(t.Outcomes[account.Exact]+t.Outcomes[account.Semantic], t.Requests)
	t.SemanticHitRate, t.FailureRate = shareOf(t.Outcomes[account.Semantic], t.Requests), shareOf(t.failures, t.Requests)
	t.FirstToken, t.Total, t.Lookup = percentiles(t.firstTokens), percentiles(t.totals), percentiles(t.lookups)
	t.firstTokens, t.totals, t.lookups = nil, nil, nil
}

// spend is what tuning makes least: money, or where that is unknown or nothing, time.
func (t *tally) spend(priced bool) float64 {
	if priced {
		return t.Cost.USD
	}
	return t.waited.Seconds()
}

// quality sums, request by request, how much worse the answer was than the large model's.
type quality struct {
	n, large, loss, squares float64
	unknown                 bool
}

// add enters an answer, with the chance that it was the one for the question.
func (s *quality) add(m match, right float64, graded bool) {
	g := m.asked.grade
	switch {
	case g == nil && graded:
		return // the graded rows stand for it
	case g == nil:
		g, s.unknown = &grade{1, 1}, s.unknown || m.small
	}
	loss := g.large - right*g.large
	if m.small {
		loss = g.large - right*g.small
	}
	s.n, s.large, s.loss, s.squares = s.n+1, s.large+g.large, s.loss+loss, s.squares+loss*loss
}

func (s *quality) share() *Share {
	if s.unknown || s.large == 0 {
		return nil
	}
	// A made-up loss and a made-up gain keep the interval from closing on a few rows with none.
	const z = 1.959964
	value, spread := 1-s.loss/s.large, z*math.Sqrt(s.squares+2-s.loss*s.loss/s.n)/s.large
	return &Share{value, max(value-spread, 0), min(value+spread, max(value, 1))}
}

// figures applies the labels known by now to a run.
func (b *Bench) figures(r *run) Figures {
	f, quality := r.Figures, r.quality
	f.Name, f.Series = r.name, r.series
	verdicts := b.labels.sample(r.matches)
	repeats := map[pair]int{}
	for i, m := range r.matches {
		if verdicts[i] != unknown {
			f.Judged++
			repeats[pairOf(m)]++
		}
		if verdicts[i] == different {
			f.Wrong++
		}
	}
	wrong := float64(f.Wrong) / float64(max(f.Judged, 1))
	if f.Judged > 0 {
		// One pair served a hundred times is one piece of evidence, so this is Kish's effective count.
		squares := 0
		for _, n := range repeats {
			squares += n * n
		}
		n := f.Judged * f.Judged / squares
		low, _ := account.Wilson(f.Wrong*n/f.Judged, n)
		_, high := account.Wilson((f.Wrong*n+f.Judged-1)/f.Judged, n)
		f.WrongShare = &Share{wrong, low, high}
	}
	for i, m := range r.matches {
		right := oneIf(verdicts[i] == same)
		if verdicts[i] == unknown {
			right = 1 - wrong
		}
		quality.add(m, right, b.traffic.graded)
	}
	if f.Judged > 0 || r.matches == nil {
		f.Quality = quality.share()
	}
	if f.Quality != nil && f.Judged < len(r.matches) {
		unjudged := float64(len(r.matches)-f.Judged) / float64(f.Requests)
		f.Quality.Low = max(f.Quality.Low-unjudged*(f.WrongShare.High-wrong), 0)
	}
	return f
}

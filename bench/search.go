package bench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// The series of a sweep.
const (
	shippedVerifier   = "shipped verifier"
	fittedVerifier    = "fitted verifier"
	rawThreshold      = "cosine threshold"
	shippedClassifier = "shipped classifier"
	fittedClassifier  = "fitted classifier"
)

// dialSteps is how many least scores, or thresholds, a sweep tries.
const dialSteps = 32

// dial returns trials from strict to loose: of the least score, or of the threshold for an embedder that has
// no score. weights is a fitted verifier, or "".
func dial(c router.Config, scores bool, weights string, steps int) (trials []trial) {
	if c.Semantic.Strictness == semcache.Off {
		c.Semantic.Strictness = semcache.Balanced
	}
	c.Semantic.Threshold, c.Semantic.MinScore, c.Fitted.Verifier = 0, 0, weights
	for i := range steps {
		// Even steps in the odds put most of the trials near the top, where the limits bite.
		along := float64(i) / float64(steps-1)
		at := func(from, to float64) float32 {
			return float32(math.Round(1e4/(1+math.Exp(-from-(to-from)*along))) / 1e4)
		}
		t := trial{series: shippedVerifier, config: c}
		if weights != "" {
			t.series = fittedVerifier
		}
		if scores {
			t.config.Semantic.MinScore = at(5.5, -0.7)
			t.name = fmt.Sprint("min_score ", t.config.Semantic.MinScore)
		} else {
			t.series, t.config.Semantic.Threshold = rawThreshold, at(5, 0.6)
			t.name = fmt.Sprint("threshold ", t.config.Semantic.Threshold)
		}
		trials = append(trials, t)
	}
	return trials
}

func (b *Bench) addCurve(ctx context.Context, c router.Config, report *Report) error {
	e, err := b.embedderFor(ctx, c)
	if err != nil {
		return err
	}
	runs, err := b.runAll(ctx, "Sweeping the dial", b.traffic.requests, dial(c, e.scores(), c.Fitted.Verifier, dialSteps/2))
	for _, r := range runs {
		if err == nil {
			report.Sweep = append(report.Sweep, b.figures(r))
		}
	}
	return err
}

// tuneSemantic sets t.best. If a fitted verifier wins, it also returns the best run without one.
func (t *tuner) tuneSemantic(ctx context.Context, c router.Config, weights string) (rival *run, err error) {
	trials := []trial{{name: "before", config: c}}
	if t.hitsLabelled {
		on := dial(c, true, "", 2)[0].config
		e, err := t.embedderFor(ctx, on)
		if err != nil {
			return nil, err
		}
		for _, level := range []semcache.Strictness{semcache.Strict, semcache.Balanced, semcache.Loose} {
			on.Semantic.Strictness, on.Semantic.MinScore = level, 0
			trials = append(trials, trial{name: string(level), config: on})
		}
		if trials = append(trials, dial(c, e.scores(), "", dialSteps)...); weights != "" {
			trials = append(trials, dial(c, true, weights, dialSteps)...)
		}
	}
	runs, err := t.try(ctx, "Trying semantic settings", trials, 0.55)
	if err != nil {
		return nil, err
	}
	t.best, t.priced = runs[0], !runs[0].Cost.Unknown && runs[0].Cost.USD > 0
	if !t.hitsLabelled {
		t.Supported = t.keepsWrong(t.figures(t.best))
		t.find("No label says which hits are right, so the semantic settings are left as they were, and unchecked.")
		return nil, nil
	}

	// Where there is routing to tune, that is what settles the quality.
	routed := t.traffic.graded && t.routes()
	acceptable := func(f Figures) bool { return f.Judged > 0 && t.keepsWrong(f) && (routed || t.keepsQuality(f)) }
	best := t.cheapest(runs, 0, acceptable)
	if best == nil {
		return nil, t.giveUp(ctx, runs)
	}
	if t.best, t.hitsProven = best, true; best.series == fittedVerifier {
		rival = t.cheapest(runs[1:len(runs)-dialSteps], 0, acceptable)
	}
	return rival, nil
}

// giveUp says why no semantic setting is proven. The old one stays unless it was seen to pass the limit.
func (t *tuner) giveUp(ctx context.Context, runs []*run) error {
	t.Supported = false
	limit, judged, within := t.Limits.MaxWrong, 0, false
	for _, r := range runs {
		if f := t.figures(r); f.WrongShare != nil && f.WrongShare.Value <= limit {
			judged, within = max(judged, f.Judged), true
		}
	}
	before := t.figures(t.best)
	if within || before.Judged == 0 {
		t.find("The data is too thin to support the limits. Showing a wrong share of %.3g%% takes %.0f different judged hits if none is wrong, and more "+
			"if some are. The settings that stayed within it had at most %d.", 100*limit, math.Ceil(1.96*1.96*(1-limit)/limit), judged)
	} else {
		t.find("No semantic setting stays within the limit on this data. If the wrong hits below look right to you, the labels are too fine for it.")
	}
	if before.WrongShare == nil || before.WrongShare.Value <= limit {
		t.find("So the semantic settings are left as they were, unproven.")
		return nil
	}
	t.find("The old settings had a wrong share of %s, so the semantic cache is turned off.", before.WrongShare.withInterval())
	off := t.best.config
	off.Semantic.Strictness = semcache.Off
	runs, err := t.try(ctx, "Trying semantic settings", []trial{{name: "off", config: off}}, 0)
	if err == nil {
		t.best = runs[0]
	}
	return err
}

// holds reports whether a later change keeps what tuneSemantic proved.
func (t *tuner) holds(f Figures) bool { return !t.hitsProven || t.keepsWrong(f) }

func (t *tuner) tuneCapacity(ctx context.Context) error {
	const day = 24 * time.Hour
	span := t.choosing[len(t.choosing)-1].at.Sub(t.choosing[0].at)
	ttls := []time.Duration{5 * time.Minute, 15 * time.Minute, time.Hour, 3 * time.Hour, 8 * time.Hour, day, 3 * day, 7 * day, 30 * day}
	ttl := cmp.Or(t.best.config.TTL, time.Hour)
	if enough := slices.IndexFunc(ttls, func(d time.Duration) bool { return d >= span }); enough >= 0 {
		ttls = ttls[:enough+1]
	}
	if err := grow(ctx, t, "ttl", ttl, t.Limits.MaxTTL, ttls, durationText, func(c *router.Config, d time.Duration) { c.TTL = d }); err != nil {
		return err
	}
	memory := cmp.Or(t.best.config.MaxMemory, 512<<20)
	return grow(ctx, t, "memory", memory, t.Limits.MaxMemory, []int64{4 * memory, 16 * memory},
		func(n int64) string { return humanize.IBytes(uint64(n)) }, func(c *router.Config, n int64) { c.MaxMemory = n })
}

// grow takes the least value, from the current one up to a limit, that saves within 1% of the most. It also
// says what more the values past the limit would save.
func grow[T ~int64](ctx context.Context, t *tuner, name string, current, limit T, ladder []T, text func(T) string, set func(*router.Config, T)) error {
	const margin = 0.01
	limit = cmp.Or(limit, current)
	values := slices.DeleteFunc(append(ladder, current, limit), func(v T) bool { return v < min(current, limit) })
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	if len(values) == 1 {
		return nil
	}
	trials := make([]trial, len(values))
	for i, v := range values {
		if trials[i] = (trial{name: name + " " + text(v), config: t.best.config}); v != current {
			set(&trials[i].config, v)
		}
	}
	runs, err := t.try(ctx, "Trying the "+name, trials, 0.05)
	if err != nil {
		return err
	}
	t.best = cmp.Or(t.cheapest(runs[:slices.Index(values, limit)+1], margin, t.holds), runs[0])
	if more := slices.Index(runs, t.cheapest(runs, margin, t.holds)); more >= 0 && values[more] > limit {
		t.find("With --max-%s %s, the hit rate where the settings were chosen would rise from %s to %s.",
			name, compact(text(values[more])), percent(t.best.HitRate.Value), percent(runs[more].HitRate.Value))
	}
	return nil
}

// routes reports whether any request reached the route "auto".
func (t *tuner) routes() bool {
	return t.best.Outcomes[account.Small]+t.best.Outcomes[account.Large] > 0
}

func (t *tuner) tuneRouting(ctx context.Context, weights string) error {
	if !t.routes() {
		return nil
	}
	if !t.traffic.graded {
		t.find("No small_ok column says how well the small model answers, so routing is left as it was.")
		return nil
	}
	// Hits without labels would leave the quality unknown, so the routes are then weighed without them.
	uncached := t.figures(t.best).Quality == nil
	trials := []trial{{name: "routing as before", config: t.best.config, uncached: uncached}}
	for _, fitted := range slices.Compact([]string{"", weights}) {
		for _, share := range []float64{0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1} {
			c := t.best.config
			auto := c.Routes["auto"]
			auto.LargeShare, c.Fitted.Classifier, c.Routes = share, fitted, map[string]router.Route{}
			maps.Copy(c.Routes, t.best.config.Routes)
			c.Routes["auto"] = auto
			next := trial{name: fmt.Sprint("large_share ", share), series: shippedClassifier, config: c, uncached: uncached}
			if fitted != "" {
				next.series = fittedClassifier
			}
			trials = append(trials, next)
		}
	}
	runs, err := t.try(ctx, "Trying the routing", trials, 0.1)
	if err != nil {
		return err
	}
	usable := func(f Figures) bool { return f.Quality != nil && t.holds(f) }
	if best := t.cheapest(runs, 0, func(f Figures) bool { return usable(f) && t.keepsQuality(f) }); best != nil {
		t.best = best
		return nil
	}
	t.Supported = false
	if runs = slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !usable(t.figures(r)) }); len(runs) > 0 {
		t.best = slices.MaxFunc(runs, func(a, b *run) int { return cmp.Compare(t.figures(a).Quality.Value, t.figures(b).Quality.Value) })
	}
	t.find("No routing is shown to keep the quality limit, so the best in quality was taken: %s. Get more rows, lower --min-quality, or name the large model in place of auto.",
		t.figures(t.best).Quality.withInterval())
	return nil
}

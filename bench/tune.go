package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// Limits bound what [Bench.Tune] may choose.
type Limits struct {
	// MaxWrong is the most that the wrong share may be, and MinQuality the least that quality may be.
	// Each must hold at the far end of its 95% interval.
	MaxWrong   float64 `json:"max_wrong"`
	MinQuality float64 `json:"min_quality"`
	// MaxTTL and MaxMemory are the config's own unless set: labels cannot show that an answer has
	// gone stale, or that a machine has room.
	MaxTTL    time.Duration `json:"max_ttl,omitempty"`
	MaxMemory int64         `json:"max_memory,omitempty"`
	// NoFit keeps the shipped verifier and classifier.
	NoFit bool `json:"no_fit,omitempty"`
}

// Tuning says what was chosen, and on what evidence.
type Tuning struct {
	Limits Limits `json:"limits"`
	// The requests were split into these three parts. The report's Runs are of the last.
	FittedOn int `json:"fitted_on"`
	ChosenOn int `json:"chosen_on"`
	HeldBack int `json:"held_back"`
	// Chosen is how the settings did where they were chosen, which flatters them.
	Chosen  Figures  `json:"chosen"`
	Changes []Change `json:"changes"`
	// Supported says that the settings met the limits with 95% confidence where they were chosen,
	// and were measured within them on the held-back part.
	Supported bool     `json:"supported"`
	Findings  []string `json:"findings"`
	// Config has the changes.
	Config router.Config `json:"-"`
}

type tuner struct {
	*Bench
	Tuning
	fitting, choosing, held []*request

	best   *run // of the settings so far, on the choosing part
	sweep  []*run
	priced bool
	// hitsLabelled says that wrong hits can be told from right ones, and hitsProven that the settings so
	// far keep the limit on them.
	hitsLabelled, hitsProven bool
}

// Tune searches for the settings that save most within the limits, one group after another. It fits on
// one part of the traffic, chooses on a second, and reports on a third. Each starts with an empty cache.
func (b *Bench) Tune(ctx context.Context, c router.Config, limits Limits) (*Report, error) {
	t := &tuner{Bench: b, Tuning: Tuning{Limits: limits, Supported: true}}
	labelled := len(b.labels.verdicts) > 0 || slices.ContainsFunc(b.traffic.requests, func(q *request) bool { return q.class != "" || q.same != nil })
	t.hitsLabelled = labelled || b.Judge != "" || b.Terminal != nil
	switch {
	case !(limits.MaxWrong > 0 && limits.MaxWrong < 1) || !(limits.MinQuality >= 0 && limits.MinQuality <= 1) || limits.MaxTTL < 0 || limits.MaxMemory < 0:
		return nil, errors.New("the limits on wrong share and quality must lie between 0 and 100%, and no limit can be negative")
	case b.Live:
		return nil, errors.New("tuning uses recorded answers, not a live upstream")
	case !t.hitsLabelled && !b.traffic.graded:
		return nil, errors.New("the traffic has no labels, so wrong hits cannot be counted: add --judge MODEL, or --label to judge them yourself")
	case counted(b.traffic.requests) < 10:
		return nil, errors.New("the traffic has under 10 requests, too few to split")
	}
	if err := check(c, false); err != nil {
		return nil, err
	}
	fitted, err := t.fit(ctx, c, labelled)
	if err != nil {
		return nil, err
	}
	rival, err := t.tuneSemantic(ctx, c, fitted.Verifier)
	if err != nil {
		return nil, err
	}
	if err := t.tuneCapacity(ctx); err != nil {
		return nil, err
	}
	if err := t.tuneRouting(ctx, fitted.Classifier); err != nil {
		return nil, err
	}
	return t.conclude(ctx, c, rival)
}

// split cuts timed traffic into stretches, so that TTLs act as they would. Without times it deals the rows
// out at random, since such files are often sorted by label.
func (t *Traffic) split(n int) [][]*request {
	rows := counted(t.requests)
	places := make([]int, rows)
	for i := range places {
		places[i] = i * n / rows
	}
	if !t.timed {
		rand.New(rand.NewPCG(0, 0)).Shuffle(rows, func(i, j int) { places[i], places[j] = places[j], places[i] })
	}
	parts := make([][]*request, n)
	for _, q := range t.requests {
		if parts[places[0]] = append(parts[places[0]], q); !q.opening {
			places = places[1:]
		}
	}
	return parts
}

// try runs trials on the choosing part, and spends up to a share of the judge's budget on their hits.
func (t *tuner) try(ctx context.Context, stage string, trials []trial, budget float64) ([]*run, error) {
	runs, err := t.runAll(ctx, stage, t.choosing, trials)
	if err != nil {
		return nil, err
	}
	t.sweep = append(t.sweep, runs...)
	return runs, t.judge(ctx, trials[0].config, runs, int(budget*float64(t.MaxJudged)))
}

func (t *tuner) keepsWrong(f Figures) bool {
	return f.Outcomes[account.Semantic] == 0 || f.WrongShare != nil && f.WrongShare.High <= t.Limits.MaxWrong
}

func (t *tuner) keepsQuality(f Figures) bool {
	return f.Quality == nil || f.Quality.Low >= t.Limits.MinQuality
}

// cheapest returns the first of the acceptable runs that spends within a margin of the least, or nil.
func (t *tuner) cheapest(runs []*run, margin float64, acceptable func(Figures) bool) *run {
	runs = slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !acceptable(t.figures(r)) })
	if len(runs) == 0 {
		return nil
	}
	least := slices.MinFunc(runs, func(a, b *run) int { return cmp.Compare(a.spend(t.priced), b.spend(t.priced)) }).spend(t.priced)
	return runs[slices.IndexFunc(runs, func(r *run) bool { return r.spend(t.priced) <= least*(1+margin) })]
}

func (t *tuner) find(format string, args ...any) {
	t.Findings = append(t.Findings, fmt.Sprintf(format, args...))
}

// conclude measures the choice on the held-back part. rival is the best that the shipped verifier did,
// if a fitted one beat it.
func (t *tuner) conclude(ctx context.Context, before router.Config, rival *run) (*Report, error) {
	t.Config, t.Chosen, t.Changes = t.best.config, t.figures(t.best), changes(before, t.best.config)
	t.FittedOn, t.ChosenOn, t.HeldBack = counted(t.fitting), counted(t.choosing), counted(t.held)
	trials := []trial{{name: "tuned", config: t.Config, detailed: true}, {name: "before", config: before}}
	if rival != nil {
		unfitted := t.Config
		unfitted.Semantic, unfitted.Fitted.Verifier = rival.config.Semantic, ""
		trials = append(trials, trial{name: "tuned, not fitted", config: unfitted})
	}
	runs, err := t.runAll(ctx, "Replaying the held-back part", t.held, append(trials, baselines(before)...))
	if err == nil {
		err = t.judge(ctx, before, runs[:2], t.MaxJudged)
	}
	if err != nil {
		return nil, err
	}
	report := t.report(t.Config, runs)
	report.Digest, report.Tuning = fmt.Sprint(report.Digest, " last ", t.HeldBack), &t.Tuning
	for _, r := range t.sweep {
		report.Sweep = append(report.Sweep, t.figures(r))
	}

	f := report.Runs[0]
	switch wrong := f.WrongShare; {
	case f.Outcomes[account.Semantic] == 0:
	case wrong == nil:
		t.Supported = false
		t.find("None of the held-back part's semantic hits has a label, so the limit on wrong share is unchecked.")
	case wrong.Value > t.Limits.MaxWrong:
		t.Supported = false
		t.find("On the held-back part the wrong share is %s, which is OVER the limit.", wrong.withInterval())
	case wrong.High > t.Limits.MaxWrong:
		t.find("On the held-back part the wrong share is %s: within the limit, though the interval reaches past it.", wrong.withInterval())
	default:
		t.find("On the held-back part the wrong share is %s: within the limit, interval and all.", wrong.withInterval())
	}
	switch {
	case f.Quality == nil && t.Limits.MinQuality > 0:
		t.Supported = false
		t.find("The quality is unknown, so the limit on it is unchecked. --min-quality 0 lifts it.")
	case f.Quality != nil && f.Quality.Value < t.Limits.MinQuality:
		t.Supported = false
		t.find("On the held-back part the quality is %s, which is UNDER the limit.", f.Quality.withInterval())
	}
	report.Notes = append(report.Notes, fittedNote(before)...)
	if t.Config.Fitted.Verifier != "" && t.Config.Semantic.Strictness != semcache.Off {
		t.find("The fitted verifier knows this traffic's topics. On others it hits less, and may err more. Tune again when they change, or use --no-fit.")
	}
	return report, nil
}

func (t *Tuning) split() string {
	text := fmt.Sprintf("chose on %d requests and held back %d.", t.ChosenOn, t.HeldBack)
	if t.FittedOn > 0 {
		text = fmt.Sprintf("fitted on %d requests, chose on %d and held back %d.", t.FittedOn, t.ChosenOn, t.HeldBack)
	}
	return fmt.Sprintf("For a wrong share of at most %.3g%% and a quality of at least %.3g%%, it %s", 100*t.Limits.MaxWrong, 100*t.Limits.MinQuality, text)
}

func (t *Tuning) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n\n", t.split())
	if !t.Supported {
		out.WriteString("The data does NOT support these limits.\n\n")
	}
	for _, c := range t.Changes {
		fmt.Fprintf(&out, "  %s\n", c)
	}
	if len(t.Changes) == 0 {
		out.WriteString("  No setting changes.\n")
	}
	for _, finding := range t.Findings {
		out.WriteString("\n" + finding)
	}
	return out.String() + "\n\nOn the held-back part:"
}

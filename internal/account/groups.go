package account

import (
	"slices"
	"strings"
	"time"
	"unicode"
)

// A Dimension is a way to group decisions.
type Dimension string

// The dimensions.
const (
	Overall    Dimension = "all"
	ByOutcome  Dimension = "outcome"
	ByModel    Dimension = "model"
	ByUpstream Dimension = "upstream"
	ByRoute    Dimension = "route"
	ByContext  Dimension = "context"
	ByLabel    Dimension = "label"
)

// Dimensions lists them all.
var Dimensions = [...]Dimension{Overall, ByOutcome, ByModel, ByUpstream, ByRoute, ByContext, ByLabel}

// names returns a decision's group in each of the Dimensions, or "" where it has none.
func (d *Decision) names() [len(Dimensions)]string {
	if d.Outcome == Computed { // a look-up alone is over in microseconds, and would hide slow calls
		return [len(Dimensions)]string{1: string(d.Outcome)}
	}
	return [...]string{string(Overall), string(d.Outcome), d.Model, d.Upstream, d.Route, contextBucket(d.PromptTokens), d.Label}
}

var (
	contextBounds = []int{1, 1_000, 4_000, 16_000, 64_000, 256_000}
	contextNames  = []string{"", "0-1k", "1k-4k", "4k-16k", "16k-64k", "64k-256k", "256k+"}
)

func contextBucket(tokens int) string {
	i, _ := slices.BinarySearch(contextBounds, tokens+1)
	return contextNames[i]
}

// Names are callers' text, so only so many, of such a length, get figures of their own.
const (
	maxNames     = 24
	maxNameBytes = 64
	otherName    = "(other)" // which tidy gives to no caller's name
)

// A roster holds the names that have figures of their own.
type roster []string

// place returns a name's position, which is new if the roster has fewer than room names.
func (r *roster) place(name string, room int) int {
	if i := slices.Index(*r, name); i >= 0 {
		return i
	}
	if name = tidy(name); len(*r) >= room && !slices.Contains(*r, name) {
		name = otherName
	}
	if !slices.Contains(*r, name) {
		*r = append(*r, strings.Clone(name))
	}
	return slices.Index(*r, name)
}

// tidy makes a name fit for a metric's label and for a terminal.
func tidy(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" +-./:@", r) {
			return r
		}
		return '_'
	}, clip(name, maxNameBytes))
}

// A tally holds the measures of one group's hits, or of its misses.
type tally struct {
	requests, failures, overBudget int64

	firstToken, total, userFirstToken sketch
	speed                             sketch // in thousandths of a token a second
	stages                            [stageCount]sketch
	steps                             [maxNames + 1]*sketch // by place in the roster of steps
}

const speedScale = 1000

// groups holds the percentiles. Hits and misses never share a tally.
type groups struct {
	rosters [len(Dimensions)]roster
	tallies [len(Dimensions)][maxNames + 1][2]*tally // by dimension, place in its roster, and side
	steps   roster
}

const missSide, hitSide = 0, 1

// side counts a stale answer as a miss, since its caller waited for a call to fail.
func (d *Decision) side() int {
	if d.Outcome.Hit() && !d.Stale {
		return hitSide
	}
	return missSide
}

// of visits the tallies that a decision belongs to.
func (g *groups) of(d *Decision, visit func(Dimension, *tally)) {
	if !d.counts() {
		return
	}
	room, side := maxNames, d.side()
	if d.Error != "" {
		room /= 2 // so that mistyped models cannot take every place
	}
	for by, name := range d.names() {
		if name == "" {
			continue
		}
		t := &g.tallies[by][g.rosters[by].place(name, room)][side]
		if *t == nil {
			*t = new(tally)
		}
		visit(Dimensions[by], *t)
	}
}

func (g *groups) add(d *Decision) {
	var buffer [stageCount]Stage
	ran := buffer[:0]
	for stage, took := range &d.Stages {
		if took > 0 {
			ran = append(ran, Stage(stage))
		}
	}
	if d.FailedFirst != (Place{}) {
		g.of(&Decision{Outcome: d.Outcome, Upstream: d.FailedFirst.Upstream, Model: d.FailedFirst.Model}, func(by Dimension, t *tally) {
			count(&t.requests, d.stoodIn(by))
			count(&t.failures, d.stoodIn(by))
		})
	}
	g.of(d, func(by Dimension, t *tally) {
		var elsewhere time.Duration // spent at the place that failed, which is not this one's doing
		if d.stoodIn(by) {
			elsewhere = d.Stages[Retry]
		}
		t.requests++
		count(&t.failures, d.failed())
		count(&t.overBudget, d.OverBudget)
		if d.waited() {
			t.firstToken.add(int64(d.FirstToken - elsewhere))
		}
		if d.Error != "" { // a quick failure is not a quick answer
			return
		}
		t.total.add(int64(d.Total - elsewhere))
		for _, stage := range ran {
			t.stages[stage].add(int64(d.Stages[stage]))
		}
		if d.TokensPerSecond > 0 {
			t.speed.add(int64(d.TokensPerSecond * speedScale))
		}
	})
	g.amend(d, d.Steps, d.UserFirstToken)
}

// stoodIn reports whether the decision's model, or its upstream, took over from another that failed.
func (d *Decision) stoodIn(by Dimension) bool {
	first := &d.FailedFirst
	return first.Upstream != "" && (by == ByModel && first.Model != d.Model || by == ByUpstream && first.Upstream != d.Upstream)
}

// amend counts what the app has reported of a decision.
func (g *groups) amend(d *Decision, steps []Step, userFirstToken time.Duration) {
	if userFirstToken > 0 {
		g.of(d, func(_ Dimension, t *tally) { t.userFirstToken.add(int64(userFirstToken)) })
	}
	for _, step := range steps {
		i := g.steps.place(step.Name, maxNames)
		g.of(d, func(_ Dimension, t *tally) {
			if t.steps[i] == nil {
				t.steps[i] = new(sketch)
			}
			t.steps[i].add(int64(step.Took))
		})
	}
}

// each visits every tally in use, misses first.
func (g *groups) each(visit func(by Dimension, name string, hit bool, t *tally)) {
	for side := range 2 {
		for by, names := range g.rosters {
			for i, name := range names {
				if t := g.tallies[by][i][side]; t != nil {
					visit(Dimensions[by], name, side == hitSide, t)
				}
			}
		}
	}
}

// clone lets a reader take its time without holding up requests.
func (g *groups) clone() *groups {
	c := *g // rosters only grow, so their slices can be shared
	for by := range c.tallies {
		for i := range c.tallies[by] {
			for side, t := range c.tallies[by][i] {
				if t != nil {
					c.tallies[by][i][side] = t.clone()
				}
			}
		}
	}
	return &c
}

func (t tally) clone() *tally {
	for _, s := range []*sketch{&t.firstToken, &t.total, &t.userFirstToken, &t.speed} {
		*s = s.clone()
	}
	for i := range t.stages {
		t.stages[i] = t.stages[i].clone()
	}
	for i, s := range t.steps {
		if s != nil {
			t.steps[i] = new(s.clone())
		}
	}
	return &t
}

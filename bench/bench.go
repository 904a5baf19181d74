// Package bench takes traffic to settings: it replays requests through the real router on recorded
// time, measures quality, latency, cost, hits and failures, and searches for the settings that save most
// within a limit on wrong hits. docs/bench.md is its manual.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// Options govern a [Bench]. The zero value calls no provider and spends nothing.
type Options struct {
	// Model replaces the model that each request names. Without it, a request that names none asks
	// for "auto" if there is such a route, and is otherwise priced as a usual large model.
	Model string
	// Live has the configured upstreams answer a replay, once for each request and model.
	Live bool
	// Answers is the file that keeps those answers as they come. One that it holds is not paid for again.
	Answers string

	// Verdicts is the file that keeps judgements between runs, each from the moment it is made.
	Verdicts string
	// Judge is the model to ask about hits that no label covers. With Terminal a person is asked instead.
	Judge    string
	Terminal io.ReadWriter
	// MaxJudged limits the pairs that they are asked about: 1,000 by default.
	MaxJudged int
	// Confirm hears what is about to cost money, and may refuse with an error.
	Confirm func(ctx context.Context, notice string) error

	// Curve adds a sweep of the semantic dial to a replay's report.
	Curve bool
	// OnDecision gets each decision of a replay, with its row's line.
	OnDecision func(line int, d router.Decision)
	// Progress follows the long stages. Calls may come from several goroutines.
	Progress func(stage string, done, total int)
}

// A Bench runs one file of traffic under any number of settings, and embeds each text once for all.
type Bench struct {
	Options
	traffic   *Traffic
	labels    *labels
	usual     map[string]timing
	embedders map[string]*embedder
	transport *http.Transport
	paid      map[call]reply
	kept      keptReplies
	typed     chan string // the lines from the Terminal
	closed    chan struct{}
	judged    int // pairs so far
}

// New returns a Bench, which must be closed.
func New(t *Traffic, o Options) (*Bench, error) {
	o.MaxJudged = cmp.Or(o.MaxJudged, 1000)
	if o.Progress == nil {
		o.Progress = func(string, int, int) {}
	}
	if o.Confirm == nil {
		o.Confirm = func(context.Context, string) error { return nil }
	}
	judge := o.Judge
	if o.Terminal != nil {
		judge = person
	}
	labels, err := openLabels(o.Verdicts, judge)
	if err != nil {
		return nil, err
	}
	return &Bench{
		Options: o, traffic: t, labels: labels, usual: usualTimes(t.requests),
		embedders: map[string]*embedder{}, transport: upstream.NewTransport(), paid: map[call]reply{}, closed: make(chan struct{}),
	}, nil
}

// Close frees the embedders and their temporary files.
func (b *Bench) Close() (err error) {
	close(b.closed)
	b.transport.CloseIdleConnections()
	for _, e := range b.embedders {
		err = errors.Join(err, e.close())
	}
	return errors.Join(err, b.labels.close(), b.kept.close())
}

// Replay runs the traffic under a config, beside no cache, the exact cache alone, and each of the models
// of the route "auto" alone.
func (b *Bench) Replay(ctx context.Context, c router.Config) (*Report, error) {
	if err := check(c, b.Live); err != nil {
		return nil, err
	}
	own := trial{name: "these settings", config: c, detailed: true}
	trials := append([]trial{own}, baselines(c)...)
	if b.Live {
		if err := b.Confirm(ctx, b.liveNotice(c, trials)); err != nil {
			return nil, err
		}
		if err := errors.Join(b.kept.close(), b.kept.open(b.Answers)); err != nil {
			return nil, fmt.Errorf("keeping the answers: %w", err)
		}
	}
	// It runs alone, since its look-ups are timed.
	first, err := b.runAll(ctx, "Replaying", b.traffic.requests, trials[:1])
	if err != nil {
		return nil, err
	}
	if err := b.judge(ctx, c, first, b.MaxJudged); err != nil {
		return nil, err
	}
	others, err := b.runAll(ctx, "Replaying the baselines", b.traffic.requests, trials[1:])
	if err != nil {
		return nil, err
	}
	report := b.report(c, append(first, others...))
	report.Notes = append(report.Notes, fittedNote(c)...)
	if b.Curve && !b.Live && report.Runs[0].WrongShare != nil {
		err = b.addCurve(ctx, c, report)
	}
	return report, err
}

func baselines(c router.Config) []trial {
	trials := []trial{{name: "no cache", config: c, uncached: true}, {name: "exact only", config: withoutSemantic(c)}}
	if small, large := tiers(c); small != "" && large != "" {
		trials = append(trials,
			trial{name: "always small", config: withoutSemantic(c), uncached: true, model: small, small: true},
			trial{name: "always large", config: withoutSemantic(c), uncached: true, model: large})
	}
	return trials
}

func withoutSemantic(c router.Config) router.Config {
	c.Semantic.Strictness, c.Routes = semcache.Off, maps.Clone(c.Routes)
	for name, route := range c.Routes {
		route.Strictness = ""
		c.Routes[name] = route
	}
	return c
}

// tiers returns the first models of the route "auto".
func tiers(c router.Config) (small, large string) {
	auto := c.Routes["auto"]
	if auto.Small == nil && auto.Large == nil {
		return c.Small, c.Large
	}
	return append(slices.Clip(auto.Small), router.Target{})[0].Model, append(slices.Clip(auto.Large), router.Target{})[0].Model
}

// usualModel prices requests that name no model.
const usualModel = "gpt-6-sol"

func (b *Bench) modelFor(q *request, c *router.Config) string {
	if model := cmp.Or(b.Model, q.model); model != "" {
		return model
	}
	if _, routed := c.Routes["auto"]; routed || c.Small != "" {
		return "auto"
	}
	return usualModel
}

// liveNotice states the most that a live replay can cost: every request at every model.
func (b *Bench) liveNotice(c router.Config, trials []trial) string {
	var cost account.Money
	calls := 0
	for _, q := range b.traffic.requests {
		models := modelsBehind(c, b.modelFor(q, &c))
		for _, t := range trials {
			if t.model != "" && !slices.Contains(models, t.model) {
				models = append(models, t.model)
			}
		}
		for _, model := range models {
			calls, cost = calls+1, cost.Plus(price(c, model, policy.EstimateTokens(q.bodyFor(model)), usualTokens))
		}
	}
	return fmt.Sprintf("A live replay makes up to %d calls. If answers run to %d tokens, the cost is %s.", calls, usualTokens, dollars(cost))
}

// modelsBehind returns the models that a route may call, or the name itself if it is no route's.
func modelsBehind(c router.Config, name string) (models []string) {
	route := c.Routes[name]
	for _, target := range slices.Concat(route.Small, route.Large) {
		models = append(models, target.Model)
	}
	if models == nil && name == "auto" {
		models = slices.DeleteFunc([]string{c.Small, c.Large}, func(model string) bool { return model == "" })
	}
	if len(models) == 0 {
		return []string{name}
	}
	return slices.Compact(slices.Sorted(slices.Values(models)))
}

func price(c router.Config, model string, input, output int) account.Money {
	p := c.Models.Get(model).Price
	if p == nil {
		return account.Money{Unknown: true}
	}
	return account.Money{USD: p.Cost(policy.Bill{Input: input, Output: output})}
}

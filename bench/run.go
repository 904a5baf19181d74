package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
	"golang.org/x/sync/errgroup"
)

// A trial is one way to serve the traffic.
type trial struct {
	name     string
	series   string // its line on the report's charts
	config   router.Config
	uncached bool
	model    string // replaces each request's
	small    bool   // that model is the small one
	detailed bool   // keep the cases for the report
}

// A run is what came of a trial. The labels are applied later, since they may be bought afterwards.
type run struct {
	trial
	tally
	matches []match // its semantic hits
	cases   []nearCase
}

// A match is a semantic hit.
type match struct {
	asked, stored *request
	small         bool // the small model wrote the answer
}

// A nearCase is a semantic hit, or a miss that had a candidate.
type nearCase struct {
	match
	hit        bool
	similarity float64
	reason     string
}

// runAll runs trials side by side, each on a router of its own.
func (b *Bench) runAll(ctx context.Context, stage string, requests []*request, trials []trial) ([]*run, error) {
	embedders := make([]*embedder, len(trials))
	for i, t := range trials {
		var err error
		if embedders[i], err = b.embedderFor(ctx, t.config); err != nil {
			return nil, err
		}
	}
	const step = 64
	var done atomic.Int64
	total := len(trials) * len(requests)
	runs := make([]*run, len(trials))
	group, ctx := errgroup.WithContext(ctx)
	if group.SetLimit(runtime.GOMAXPROCS(0)); b.Live {
		group.SetLimit(1)
	}
	for i, t := range trials {
		group.Go(func() (err error) {
			runs[i], err = b.run(ctx, requests, t, embedders[i], func() {
				if n := int(done.Add(1)); n%step == 0 || n == total || b.Live {
					b.Progress(stage, n, total)
				}
			})
			return err
		})
	}
	return runs, group.Wait()
}

// isolated keeps a config from touching the daemon's files, and from making calls of its own.
func isolated(c router.Config, live bool) router.Config {
	c.DataDir, c.Record, c.Shadow, c.Audit, c.OnDecision, c.Store = "", "", false, router.Audit{}, nil, nil
	c.Logger, c.Routes, c.Upstreams = slog.New(slog.DiscardHandler), maps.Clone(c.Routes), maps.Clone(c.Upstreams)
	for name, route := range c.Routes {
		route.HedgeAfter = 0
		c.Routes[name] = route
	}
	for name, u := range c.Upstreams {
		if !live {
			u.APIKeyEnv = "" // a recorded run needs no key
			c.Upstreams[name] = u
		}
	}
	return c
}

// check finds a bad config before the texts are embedded.
func check(c router.Config, live bool) error {
	if _, err := semcache.ParseStrictness(string(c.Semantic.Strictness)); err != nil {
		return err
	}
	r, err := router.New(isolated(withoutSemantic(c), live))
	if err != nil {
		return err
	}
	return r.Close()
}

func (b *Bench) run(ctx context.Context, requests []*request, t trial, e *embedder, tick func()) (*run, error) {
	var now atomic.Pointer[time.Time]
	var d router.Decision
	now.Store(&requests[0].at)
	up := &provider{Bench: b, small: smallModels(t.config)}
	c := isolated(t.config, b.Live)
	c.Transport, c.Now, c.OnDecision = up, func() time.Time { return *now.Load() }, func(made router.Decision) { d = made }
	var unpaid time.Duration // the part of a look-up that the memo spared it
	if e != nil {
		c.Semantic.Embedder, ctx = e.Memo, e.Meter(ctx, &unpaid)
	}
	r, err := router.New(c)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if err := r.Ready(ctx); err != nil {
		return nil, err
	}

	result, authors := &run{trial: t}, map[topic]match{}
	sweeper, w := sweeper{last: requests[0].at}, discard{}
	for _, q := range requests {
		now.Store(&q.at)
		sweeper.tick(r, q.at)
		up.current, up.took, unpaid, d = q, timing{}, 0, router.Decision{}
		body := q.bodyFor(cmp.Or(t.model, b.modelFor(q, &c)))
		req := http.Request{Method: http.MethodPost, URL: &url.URL{Path: q.dialect.Path()}, Header: q.header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body))}
		r.ServeHTTP(w, req.WithContext(router.With(ctx, router.Options{Tenant: q.tenant, NoCache: t.uncached, NoStore: t.uncached})))
		if clear(w); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if d.Outcome == account.Refused && d.Status == http.StatusBadRequest && q.header != nil && c.Guardrails == nil {
			return nil, fmt.Errorf("line %d: %s", q.line, d.Reason)
		}
		d.Stages[account.Embed] += unpaid
		result.add(q, &d, up.took, authors, b.traffic.graded)
		if t.detailed && b.OnDecision != nil {
			b.OnDecision(q.line, d)
		}
		tick()
	}
	result.close()
	return result, nil
}

// add enters a decision. authors holds the request behind each stored answer.
func (r *run) add(q *request, d *router.Decision, took timing, authors map[topic]match, graded bool) {
	m := match{asked: q, small: r.small || d.Outcome == account.Small}
	// Rows may spell one setting in two ways, so each is also filed under its question alone.
	nearest := cmp.Or(authors[topic{q.setting, d.Nearest}], authors[topic{question: d.Nearest}])
	switch m.stored = nearest.asked; {
	case d.Stored:
		authors[q.topic], authors[topic{question: q.question}] = m, m
	case d.Outcome == account.Exact:
		m.small = cmp.Or(authors[q.topic], authors[topic{question: q.question}]).small
	case d.Outcome == account.Semantic:
		m.small = nearest.small
	}
	if q.opening {
		return
	}
	r.count(d, took)
	hit := d.Outcome == account.Semantic
	if hit {
		r.matches = append(r.matches, m)
	} else {
		r.quality.add(m, oneIf(d.Error == ""), graded)
	}
	if r.detailed && m.stored != nil && d.Nearest != "" {
		r.cases = append(r.cases, nearCase{m, hit, d.Similarity, d.Reason})
	}
}

func smallModels(c router.Config) map[string]bool {
	small := map[string]bool{c.Small: true}
	for _, route := range c.Routes {
		for _, target := range route.Small {
			small[target.Model] = true
		}
	}
	return small
}

// discard is a caller who does not read the answer.
type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}
func (discard) Flush()                      {}

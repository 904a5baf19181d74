package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sooner-llm/sooner/internal/verify"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// An embedder has embedded all of the traffic's questions.
type embedder struct {
	*semcache.Memo
	model *semcache.Model // if the bench loaded one
}

// embedderFor returns a config's embedder, or nil if it uses none.
func (b *Bench) embedderFor(ctx context.Context, c router.Config) (*embedder, error) {
	s := c.Semantic
	if s.Strictness == semcache.Off && !slices.ContainsFunc(slices.Collect(maps.Values(c.Routes)), func(r router.Route) bool {
		return r.Strictness != "" && r.Strictness != semcache.Off
	}) {
		return nil, nil
	}
	name := s.URL + " " + s.Model
	if s.Embedder != nil {
		name = s.Embedder.Name()
	}
	if e := b.embedders[name]; e != nil {
		return e, nil
	}
	var texts []string
	for _, q := range b.traffic.requests {
		texts = append(texts, q.question)
	}
	e, inner, err := new(embedder), s.Embedder, error(nil)
	switch {
	case inner != nil:
	case s.URL != "":
		if err := b.Confirm(ctx, embedNotice(c, texts)); err != nil {
			return nil, err
		}
		inner = semcache.Remote(s.URL, s.APIKey, s.Model)
	default:
		if e.model, err = semcache.Load(ctx, s.Model, s.Progress); err != nil {
			return nil, err
		}
		inner = e.model
	}
	if e.Memo, err = semcache.NewMemo(ctx, inner, texts, func(done, total int) { b.Progress("Embedding", done, total) }); err != nil {
		return nil, errors.Join(err, e.close())
	}
	b.embedders[name] = e
	return e, nil
}

func embedNotice(c router.Config, texts []string) string {
	texts = slices.Compact(slices.Sorted(slices.Values(texts)))
	tokens := 0
	for _, text := range texts {
		tokens += policy.EstimateTokens([]byte(text))
	}
	return fmt.Sprintf("%d questions are to be sent to the remote embedder %s: about %d tokens, cost %s.",
		len(texts), c.Semantic.Model, tokens, dollars(price(c, c.Semantic.Model, tokens, 0)))
}

// scores reports whether the verifier has a learned score for it.
func (e *embedder) scores() bool { return verify.For(e.Name()).Calibrated() }

func (e *embedder) close() (err error) {
	if e.Memo != nil {
		err = e.Close()
	}
	if e.model != nil {
		err = errors.Join(err, e.model.Close())
	}
	return err
}

// A sweeper frees dead entries on recorded time, as the router does twice a minute on real time.
type sweeper struct {
	last time.Time
	wait int // requests
}

func (s *sweeper) tick(r *router.Router, now time.Time) {
	if s.wait--; s.wait <= 0 && now.Sub(s.last) >= 30*time.Second {
		// A sweep reads every entry, so on sparse traffic it would take quadratic time without the wait.
		s.last, s.wait = now, r.Sweep()/100
	}
}

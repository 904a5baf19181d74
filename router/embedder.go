package router

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sooner-llm/sooner/internal/wait"
	"github.com/sooner-llm/sooner/semcache"
)

// embedderState says how far the semantic layer has come.
type embedderState struct {
	trouble atomic.Pointer[error] // why it is not ready; nil once it is
	settled chan struct{}         // closed when the first try has ended, either way
	settle  func()
	backlog chan struct{} // nudged when an entry was stored without its vector
}

var errLoading = errors.New("the embedding model is loading")

func (s *embedderState) init() {
	s.settled, s.backlog = make(chan struct{}), make(chan struct{}, 1)
	s.settle = sync.OnceFunc(func() { close(s.settled) })
	s.trouble.Store(&errLoading)
}

func (s *embedderState) err() error {
	if err := s.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

// whyNot is a reason for callers, who are not told the paths and addresses that an error may hold.
func (s *embedderState) whyNot() string {
	if errors.Is(s.err(), errLoading) {
		return errLoading.Error()
	}
	return "the semantic cache is off"
}

// Ready waits until the semantic cache serves. If the embedder cannot be loaded it returns the cause,
// while the router keeps trying. Exact caching and routing need no waiting.
func (r *Router) Ready(ctx context.Context) error {
	select {
	case <-r.embedder.settled:
	case <-ctx.Done():
	}
	return r.embedder.err()
}

// runEmbedder loads the embedder, and then embeds whatever is stored without a vector of its making.
func (r *Router) runEmbedder(ctx context.Context, entriesLoaded <-chan struct{}) {
	state, set := &r.embedder, r.settings.Load()
	defer state.settle()
	for ; !set.usesSemantic(); set = r.settings.Load() { // until a reload turns it on
		state.trouble.Store(nil)
		if state.settle(); !wait.Sleep(ctx, time.Hour, state.backlog) {
			return
		}
	}
	state.trouble.Store(&errLoading)
	sem, release, err := r.loadEmbedder(ctx, set.Semantic)
	for pause := 10 * time.Second; err != nil; pause = min(2*pause, 10*time.Minute) {
		state.trouble.Store(new(fmt.Errorf("the semantic cache is off: %w", err)))
		state.settle()
		if ctx.Err() == nil {
			r.log.Warn("sooner: serving without the semantic cache", "cause", err, "retry", pause)
		}
		if !wait.Sleep(ctx, pause, nil) {
			return
		}
		sem, release, err = r.loadEmbedder(ctx, set.Semantic)
	}
	defer release()
	if set.verifier != nil && set.verifier.EmbedderName() != sem.EmbedderName() {
		r.log.Warn("sooner: fitted.verifier is for another embedder, so it and min_score are not in use: tune again")
	}
	r.reloading.Lock()
	r.settings.Load().embedExamples(ctx, sem)
	r.cache.semantic.Store(sem)
	r.reloading.Unlock()
	<-entriesLoaded
	for _, e := range r.cache.exact.Values() {
		if ctx.Err() == nil {
			r.cache.indexStored(e)
		}
	}

	// A change of embedder can leave hours of work, which must not hold up readiness.
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	r.embedBacklog(brief, sem)
	cancel()
	state.trouble.Store(nil)
	state.settle()
	for wait.Sleep(ctx, time.Second, nil) && wait.Sleep(ctx, time.Hour, state.backlog) {
		r.embedBacklog(ctx, sem)
	}
}

func (r *Router) loadEmbedder(ctx context.Context, c Semantic) (sem *semcache.Cache[*entry], release func(), err error) {
	embedder, release := c.Embedder, func() {}
	switch {
	case embedder != nil:
	case c.URL != "":
		embedder = semcache.Remote(c.URL, c.APIKey, c.Model)
	default:
		model, err := semcache.Load(ctx, c.Model, func(done, total int64) {
			r.embedder.trouble.Store(new(fmt.Errorf("%w: %d of %d MB downloaded", errLoading, done/1e6, total/1e6)))
			if c.Progress != nil {
				c.Progress(done, total)
			}
		})
		if err != nil {
			return nil, nil, err
		}
		embedder, release = model, func() { _ = model.Close() }
	}
	if sem, err = semcache.New[*entry](ctx, embedder); err != nil {
		release()
	}
	return sem, release, err
}

func (s *settings) usesSemantic() bool {
	for _, rt := range s.routes {
		if rt.Strictness != semcache.Off {
			return true
		}
	}
	return s.unlisted.Strictness != semcache.Off
}

func (s *settings) embedExamples(ctx context.Context, sem *semcache.Cache[*entry]) {
	for _, rt := range s.routes {
		if rt.classifier != nil {
			rt.classifier.EmbedExamples(sem.EmbedderName(), func(text string) []float32 {
				q, err := sem.Embed(ctx, text)
				if err != nil {
					return nil
				}
				return q.Vector()
			})
		}
	}
}

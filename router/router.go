// Package router puts Sooner between an app and its LLM providers. For each request it checks an
// exact cache, then a semantic one, and then, if the model is a route such as "auto", chooses a
// small or a large model.
//
// A [Router] is an [http.RoundTripper] for any Go SDK and an [http.Handler], and [Router.Client]
// is a ready go-openai client. Every request ends in one [Decision].
package router

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/openaienv"
	"github.com/sooner-llm/sooner/internal/store"
	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/internal/wait"
	"github.com/sooner-llm/sooner/prefix"
)

// A Decision records how one request was answered, what that took and what it saved.
type Decision = account.Decision

// The outcomes of a [Decision].
const (
	OutcomeExact    = account.Exact
	OutcomeSemantic = account.Semantic
	OutcomeJoined   = account.Joined
	OutcomeSmall    = account.Small
	OutcomeLarge    = account.Large
	OutcomeDirect   = account.Direct
	OutcomeComputed = account.Computed
	OutcomeRefused  = account.Refused
	OutcomeAudit    = account.Audit
)

// ErrInvalid marks an error in a method's arguments.
var ErrInvalid = errors.New("invalid argument")

// A Router runs the pipeline. It is safe for concurrent use.
type Router struct {
	settings  atomic.Pointer[settings]
	transport http.RoundTripper
	log       *slog.Logger
	ownClock  bool   // entries age by Config.Now
	via       string // marks its upstream calls, so that it knows one that comes back

	cache    cache
	fleet    *member // nil without a shared store
	embedder embedderState
	flights  flights
	verdicts verdicts
	warmth   prefix.Warmth
	authors  authors
	askers   askers
	judging  chan struct{} // a slot for each audit in progress
	books    *account.Books
	recorder recorder

	reloading sync.Mutex

	sweepSoon  chan struct{}
	background background
	close      func() error
}

// New starts a router. It serves at once: the stored entries and the embedding model load in the
// background, the model after a download the first time. It fails only on a bad Config. Trouble with
// the disk, the shared store or the model leaves it degraded, as [Router.Health] reports.
func New(c Config) (*Router, error) {
	set, err := newSettings(c, nil)
	if err != nil {
		return nil, err
	}
	r := &Router{
		transport: c.Transport,
		log:       cmp.Or(c.Logger, slog.Default()),
		via:       "1.1 sooner-" + rand.Text()[:12],
		ownClock:  c.Now != nil,
		judging:   make(chan struct{}, maxAudits),
		sweepSoon: make(chan struct{}, 1),
	}
	r.settings.Store(set)
	var own *http.Transport
	if r.transport == nil {
		own = upstream.NewTransport()
		r.transport = own
	}
	if r.cache.now = c.Now; c.Now == nil {
		r.cache.now = time.Now
	}
	if err := r.recorder.open(c.Record, r.log); err != nil {
		return nil, err
	}
	r.authors = newAuthors()
	r.embedder.init()
	r.background.init()
	r.openCache(set)
	r.books = account.NewBooks(r.cache.now, r.cache.disk.store, c.LogPrompts)

	loaded := make(chan struct{})
	r.background.run(func(ctx context.Context) {
		r.cache.shelf.load(ctx, r.cache.restore)
		close(loaded)
		r.sweep(ctx)
	})
	r.background.run(func(ctx context.Context) { r.runEmbedder(ctx, loaded) })
	r.close = sync.OnceValue(func() error {
		r.background.stop()
		if r.fleet != nil {
			r.fleet.Close()
		}
		r.books.Close()
		if own != nil {
			own.CloseIdleConnections()
		}
		return errors.Join(r.recorder.open("", r.log), r.cache.disk.close())
	})
	return r, nil
}

func (r *Router) openCache(set *settings) {
	c := &r.cache
	c.exact, c.log, c.disk = prefix.NewCache[*entry](set.capacity()), r.log, &disk{ledger: &c.ledger, log: r.log}
	c.shelf, c.current = c.disk, func() bool { return true }
	if set.Store != nil {
		r.fleet = &member{router: r}
		c.shelf, c.current, c.disk.ledger = r.fleet, func() bool { return r.fleet.Current() }, &r.fleet.own
	}
	r.verdicts.init(func(key []byte) { c.disk.erase(store.Feedback, key) })
	if set.DataDir != "" {
		c.disk.open(set.DataDir, &r.verdicts)
	}
	if r.fleet != nil {
		r.fleet.start(set)
	}
}

// Close stops the background work and writes out what is pending. Let requests finish first.
func (r *Router) Close() error { return r.close() }

// Client returns a go-openai client that calls the default upstream through the router. Its key is
// OPENAI_API_KEY if that upstream is OpenAI or OPENAI_BASE_URL, unless the Config has one.
func (r *Router) Client() *openai.Client {
	home := r.settings.Load().home
	base := home.replicas[0].base
	var key string
	if len(home.replicas) == 1 {
		key = openaienv.KeyFor(base.String())
	}
	config := openai.DefaultConfig(key)
	config.BaseURL = base.Scheme + "://" + base.Host + base.Path
	config.HTTPClient = &http.Client{Transport: r}
	return openai.NewClientWithConfig(config)
}

// sweep frees dead entries twice a minute, and soon after an invalidation.
func (r *Router) sweep(ctx context.Context) {
	var clock clockWatch
	clock.look(time.Now(), r.log)
	for wait.Sleep(ctx, 30*time.Second, r.sweepSoon) {
		clock.look(time.Now(), r.log)
		began := time.Now()
		r.cache.sweep()
		// However often invalidations come, sweeping gets a small share of one core.
		wait.Sleep(ctx, max(100*time.Millisecond, 20*time.Since(began)), nil)
	}
}

package router

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/sooner-llm/sooner/internal/access"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/fleet"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/semcache"
)

// A Query is a question that the app answers by itself, such as by retrieval and a model. Caching it
// ahead of that work saves the search and the reranking too.
type Query struct {
	// Scope says who may share these answers: a customer, a role, "public". It is required, because
	// an answer drawn from one user's documents must not reach another.
	Scope    string
	Question string
	// Options hold the corpus's Version, Tags and a TTL.
	Options
}

// maxQueryText limits a query's question, and its answer.
const maxQueryText = 1 << 20

// Answer returns the stored answer to a question, or to one that means the same, and otherwise what
// compute returns, which it stores. Identical questions at one time share one computation. Calls that
// compute makes through the router with its context are made afresh, and are what a later hit is
// priced at. If one of them is cut short or is a fallback, the answer is not stored.
func (r *Router) Answer(ctx context.Context, q Query, compute func(context.Context) (string, error)) (string, Decision, error) {
	x, err := r.newQuery(ctx, q)
	if err != nil {
		return "", Decision{}, err
	}
	h := r.exactHit(x)
	if h == nil {
		r.screen(x)
		// If the leader fails, each rider computes for itself: the error may be the leader's own.
		if f := r.flights.board(x, x.mayHit); f != nil {
			if answer, done, err := x.share(f); done {
				return answer, x.d, err
			}
			r.flights.board(x, false)
		}
		defer x.abandonUnlaunched()
		h = r.find(x)
	}
	if h != nil {
		x.serve(h)
		return h.answer.Text(), x.d, nil
	}

	spent, lookup := &tab{}, x.elapsed()
	// A hit inside would bring back an answer that has expired here, or was reported wrong.
	answer, err := compute(context.WithValue(With(ctx, Options{NoCache: true}), tabKey{}, spent))
	x.lap(account.Wait)
	c, unsound := spent.total(x.elapsed() - lookup)
	if unsound != "" {
		x.withhold(unsound)
	}
	if err != nil {
		x.d.Error = "the app could not compute the answer" // its error may quote anything
	} else if e := x.keep(answer, c); x.d.Stored {
		x.flight.land(&landing{made: e})
	}
	x.computed()
	return answer, x.d, err
}

// Lookup is the first half of [Router.Answer], for when the two cannot be one call. On a miss it
// returns a ticket for [Router.Store] in place of an answer.
func (r *Router) Lookup(ctx context.Context, q Query) (answer, ticket string, d Decision, err error) {
	x, err := r.newQuery(ctx, q)
	if err != nil {
		return "", "", d, err
	}
	h := r.exactHit(x)
	if h == nil {
		r.screen(x)
		h = r.find(x)
	}
	if h != nil {
		x.serve(h)
		return h.answer.Text(), "", x.d, nil
	}
	x.computed()
	t := ticketData{ID: x.stamp.ID, Epoch: x.stamp.Epoch, Asked: x.d.Time.UnixNano(), Key: [8]byte(x.key[:]), Held: x.held != nil}
	raw, err := binary.Append(nil, binary.BigEndian, t)
	return "", base64.RawURLEncoding.EncodeToString(raw), x.d, err
}

// ticketData dates an answer from its look-up.
type ticketData struct {
	ID, Epoch uint64
	Asked     int64
	Key       [8]byte
	Held      bool // by shadow mode
}

// Store keeps an answer. With the ticket of its look-up, an invalidation made since then covers it,
// and hits on it count the time since then as saved. Without one it preloads a known answer. It
// returns why the answer was not stored, or "" if it was.
func (r *Router) Store(ctx context.Context, q Query, answer, ticket string) (refusal string, err error) {
	x, err := r.newQuery(ctx, q)
	if err != nil {
		return "", err
	}
	c := call{cost: account.Money{Unknown: true}}
	if ticket != "" {
		var t ticketData
		raw, _ := base64.RawURLEncoding.DecodeString(ticket) // what does not decode has the wrong length
		if _, err := binary.Decode(raw, binary.BigEndian, &t); err != nil || t.Key != [8]byte(x.key[:]) {
			return "", fmt.Errorf("%w: the ticket is not that of a look-up with this scope, question and version", ErrInvalid)
		}
		if r.fleet != nil && t.Epoch > x.stamp.Epoch { // from a node that has read further
			_ = r.fleet.Record(fleet.Additions{}) // or else the answer is not admitted
		}
		asked := time.Unix(0, t.Asked)
		x.stamp.ID, x.stamp.Epoch, x.d.Time, c.total = t.ID, t.Epoch, asked, max(x.d.Time.Sub(asked), 0)
		if t.Held {
			x.withhold("shadow mode held back a hit")
		}
	}
	r.screen(x)
	x.mayHit = false
	reason := x.d.Reason
	r.embed(x)
	x.d.Reason = reason
	if x.keep(answer, c); x.d.Stored {
		return "", nil
	}
	return x.d.Reason, nil
}

func (r *Router) newQuery(ctx context.Context, q Query) (*exchange, error) {
	x := r.newExchange(ctx)
	x.opt, x.header = x.opt.and(q.Options), access.Header(ctx)
	x.route, x.question = x.set.unlisted, []byte(strings.TrimSpace(q.Question))
	if err := errors.Join(x.opt.read(x.header),
		unless(strings.TrimSpace(q.Scope) != "", "a scope is required: say who may share these answers"),
		unless(len(x.question) > 0, "the question is empty"),
		unless(len(x.question) <= maxQueryText && utf8.Valid(x.question), "the question must be UTF-8 text of at most %d MiB", maxQueryText>>20),
	); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	chain := x.hashCaller(credentialHeader, accountHeader)
	defer chain.Close()
	chain.AddString("query", q.Scope, x.set.Version)
	x.scope = chain.Link()
	chain.Add(x.question)
	x.key = chain.Link()
	x.prepare()
	if x.set.guard != nil {
		// As with a prompt, what a guardrail matches stays away from the embedder and the index.
		if masked, _ := x.set.guard.Apply(q.Question); masked != q.Question {
			x.strictness = semcache.Off
		}
	}
	x.lap(account.Identify)
	return x, nil
}

func (r *Router) find(x *exchange) *hit {
	if h := r.exactHit(x); h != nil {
		return h
	}
	r.embed(x)
	if h := r.semanticHit(x); h != nil {
		return h
	}
	return r.fleetHit(x)
}

// share waits for another caller's computation. It is not done if that came to nothing.
func (x *exchange) share(f *flight) (answer string, done bool, err error) {
	p, err := f.await(x.ctx, ended)
	f.leave()
	x.lap(account.Wait)
	switch {
	case err != nil || p.end.made != nil:
		x.joined(f, &head{status: http.StatusOK})
		if x.settleJoin(p.end); err == nil {
			answer = p.end.made.answer.Text()
		}
		return answer, true, err
	case x.canShare(p.end.hit):
		x.serve(p.end.hit)
		return p.end.hit.answer.Text(), true, nil
	}
	return "", false, nil
}

func (x *exchange) keep(answer string, c call) *entry {
	if len(answer) > maxQueryText || !utf8.ValidString(answer) {
		x.withhold(fmt.Sprintf("the answer must be UTF-8 text of at most %d MiB", maxQueryText>>20))
		return nil
	}
	e := &entry{answer: wire.ChatAnswer("", answer), call: c}
	x.store(e)
	return e
}

// computed records a miss. What the app spent on it is in the decisions of the calls that it made.
func (x *exchange) computed() {
	x.d.ID, x.d.Outcome, x.d.Status = decisionID{entry: x.stamp.ID}.issue(), account.Computed, http.StatusOK
	x.chargeLookup()
	x.record()
}

type tabKey struct{}

// A tab sums the decisions made on behalf of one computation.
type tab struct {
	mu      sync.Mutex
	sum     call
	used    bool
	unsound string
}

func (t *tab) add(x *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := &x.d
	if t.unsound = cmp.Or(t.unsound, x.unsound); d.Fallback {
		t.unsound = "a fallback"
	}
	if !d.Passed {
		t.sum.tokens.Add(d.Tokens)
		t.sum.cost, t.sum.estimated, t.used = t.sum.cost.Plus(d.Cost), t.sum.estimated || d.Estimated, true
	}
}

func (t *tab) total(took time.Duration) (c call, unsound string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c = t.sum
	c.total, c.cost.Unknown = took, c.cost.Unknown || !t.used
	return c, t.unsound
}

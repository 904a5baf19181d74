package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/access"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/configfile"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// Invalidation is the body of POST /sooner/invalidate. Exactly one field is set.
type Invalidation struct {
	Tag     string `json:"tag,omitempty"`
	Version string `json:"version,omitempty"`
	ID      string `json:"id,omitempty"`
	All     bool   `json:"all,omitempty"`
}

// Feedback is the body of POST /sooner/feedback.
type Feedback struct {
	ID    string `json:"id"`
	Right *bool  `json:"right"`
}

// Query is the body of POST /sooner/lookup and, with an answer, of POST /sooner/store.
type Query struct {
	Scope      string              `json:"scope"`
	Question   string              `json:"question"`
	Version    string              `json:"version,omitempty"`
	Tags       []string            `json:"tags,omitempty"`
	TTL        string              `json:"ttl,omitempty"`
	Strictness semcache.Strictness `json:"strictness,omitempty"`
	Answer     string              `json:"answer,omitempty"`
	Ticket     string              `json:"ticket,omitempty"`
}

func (q Query) parse() (router.Query, error) {
	out := router.Query{Scope: q.Scope, Question: q.Question, Options: router.Options{Version: q.Version, Tags: q.Tags, Strictness: q.Strictness}}
	if q.TTL == "" {
		return out, nil
	}
	var err error
	if out.TTL, err = configfile.ParseDuration(q.TTL); err != nil {
		err = fmt.Errorf("%w: ttl: %w", router.ErrInvalid, err)
	}
	return out, err
}

type lookupResult struct {
	Hit      bool            `json:"hit"`
	Answer   string          `json:"answer,omitempty"`
	Ticket   string          `json:"ticket,omitempty"`
	Decision router.Decision `json:"decision"`
}

type storeResult struct {
	Stored bool   `json:"stored"`
	Reason string `json:"reason,omitempty"`
}

type complexityResult struct {
	Complexity float64     `json:"complexity"`
	Tier       policy.Tier `json:"tier"`
	Reason     string      `json:"reason"`
}

// Probe is the body of POST /sooner/probe.
type Probe struct {
	Model string `json:"model,omitempty"`
	Calls int    `json:"calls"`
}

type rehearsal struct {
	Model, System, Question string
	Request                 json.RawMessage
	API                     wire.API // "responses" or "messages"; Chat Completions if empty
}

type timing struct {
	ID               string
	FirstTokenMillis float64 `json:"first_token_ms"`
	Steps            []struct {
		Name   string
		Millis float64 `json:"ms"`
	}
}

// milliseconds leaves a huge number huge, for the router to refuse.
func milliseconds(ms float64) time.Duration {
	return time.Duration(max(min(ms, 1e12), -1e12) * float64(time.Millisecond))
}

var done = map[string]bool{"ok": true}

func addAdmin(mux *http.ServeMux, r *router.Router) {
	mux.HandleFunc("GET /sooner/stats", func(w http.ResponseWriter, _ *http.Request) { respond(w, r.Stats(), nil) })

	post(mux, "invalidate", func(_ context.Context, in Invalidation) (any, error) {
		switch in {
		case Invalidation{}:
		case Invalidation{All: true}:
			return done, r.InvalidateAll()
		case Invalidation{Tag: in.Tag}:
			return done, r.InvalidateTag(in.Tag)
		case Invalidation{Version: in.Version}:
			return done, r.InvalidateVersion(in.Version)
		case Invalidation{ID: in.ID}:
			return done, r.InvalidateID(in.ID)
		}
		return nil, fmt.Errorf("%w: give exactly one of tag, version, id and all", router.ErrInvalid)
	})
	post(mux, "feedback", func(_ context.Context, in Feedback) (any, error) {
		if in.Right == nil {
			return nil, fmt.Errorf(`%w: "right" must be true or false`, router.ErrInvalid)
		}
		return done, r.Feedback(in.ID, *in.Right)
	})
	post(mux, "complexity", func(ctx context.Context, in struct{ Question string }) (any, error) {
		if strings.TrimSpace(in.Question) == "" {
			return nil, fmt.Errorf("%w: the question is empty", router.ErrInvalid)
		}
		choice := r.Complexity(ctx, in.Question)
		return complexityResult{choice.Score, choice.Tier, choice.Reason}, nil
	})
	post(mux, "timing", func(_ context.Context, in timing) (any, error) {
		steps := make([]account.Step, len(in.Steps))
		for i, s := range in.Steps {
			steps[i] = account.Step{Name: s.Name, Took: milliseconds(s.Millis)}
		}
		return done, r.ReportTiming(in.ID, milliseconds(in.FirstTokenMillis), steps...)
	})
	post(mux, "probe", func(ctx context.Context, in Probe) (any, error) { return r.Probe(ctx, in.Model, in.Calls) })
	post(mux, "explain", func(ctx context.Context, in rehearsal) (any, error) {
		dialect := in.API.Dialect()
		if dialect == nil {
			return nil, fmt.Errorf("%w: api is %q: want responses or messages, or leave it out", router.ErrInvalid, in.API)
		} else if in.Request == nil && strings.TrimSpace(in.Question) == "" {
			return nil, fmt.Errorf("%w: give a question, or a whole request", router.ErrInvalid)
		} else if in.Request == nil {
			in.Request = dialect.NewRequest(cmp.Or(in.Model, "auto"), in.System, in.Question)
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "/v1"+dialect.Path(), bytes.NewReader(in.Request))
		if err != nil {
			return nil, err
		}
		req.Header = access.Header(ctx) // they say whose cache to look in
		return r.Explain(req)
	})
	post(mux, "lookup", func(ctx context.Context, in Query) (any, error) {
		q, err := in.parse()
		if err != nil {
			return nil, err
		}
		answer, ticket, decision, err := r.Lookup(ctx, q)
		return lookupResult{decision.Outcome.Hit(), answer, ticket, decision}, err
	})
	post(mux, "store", func(ctx context.Context, in Query) (any, error) {
		q, err := in.parse()
		if err != nil {
			return nil, err
		}
		refusal, err := r.Store(ctx, q, in.Answer, in.Ticket)
		return storeResult{refusal == "", refusal}, err
	})
}

const maxAdminBody = 16 << 20

// post adds an endpoint that takes and returns JSON.
func post[In any](mux *http.ServeMux, name string, handle func(context.Context, In) (any, error)) {
	mux.HandleFunc("POST /sooner/"+name, func(w http.ResponseWriter, req *http.Request) {
		var in In
		body := json.NewDecoder(http.MaxBytesReader(w, req.Body, maxAdminBody))
		body.DisallowUnknownFields()
		if err := body.Decode(&in); err != nil {
			writeError(w, http.StatusBadRequest, fmt.Errorf("reading the JSON body: %w", err))
			return
		}
		out, err := handle(req.Context(), in)
		respond(w, out, err)
	})
}

func respond(w http.ResponseWriter, out any, err error) {
	switch {
	case errors.Is(err, router.ErrInvalid):
		writeError(w, http.StatusBadRequest, err)
	case err != nil:
		writeError(w, http.StatusInternalServerError, err)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(out) // the caller has left
	}
}

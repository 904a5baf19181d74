package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
)

// A Load drives a running daemon with the traffic's requests, over and over.
type Load struct {
	Client  *http.Client
	BaseURL string // ends in /v1
	APIKey  string
	// Model replaces the model that each request names.
	Model string
	// Routed says that the daemon has the route "auto", for requests that name no model.
	Routed bool
	// Stream asks for the answers to bare prompts as streams.
	Stream bool
	// Rate is requests a second. Each is timed from when it was due, however late it left.
	Rate float64
	// Concurrency is the most requests in progress. Without a Rate, that many callers each send
	// one request after another.
	Concurrency int
	Duration    time.Duration
	// Timeout fails a request that takes longer: two minutes by default.
	Timeout time.Duration
}

// LoadResult is what a [Load] saw.
type LoadResult struct {
	Requests int     `json:"requests"`
	Rate     float64 `json:"rate"` // answered a second
	Failures int     `json:"failures"`
	// Failure is the first one's cause.
	Failure    string         `json:"failure,omitempty"`
	Outcomes   map[string]int `json:"outcomes"`
	FirstToken Percentiles    `json:"first_token"`
	Total      Percentiles    `json:"total"`
	// Service is Total from when each request really left, as a tool that waits for answers would report it.
	Service Percentiles `json:"service"`
}

const (
	maxInFlight = 4096
	maxRequests = 20_000_000 // whose times are kept
)

type sent struct {
	timing
	late    time.Duration
	outcome string
	err     error
}

// Notice states what the load may cost, at the built-in prices.
func (l Load) Notice(t *Traffic) string {
	var pass account.Money
	for _, q := range t.requests {
		model := cmp.Or(l.Model, q.model, "auto")
		pass = pass.Plus(price(router.Config{}, model, policy.EstimateTokens(q.bodyFor(model)), usualTokens))
	}
	count, what := 1000.0, "Each 1,000 misses cost"
	if l.Rate > 0 {
		count = math.Ceil(l.Rate * l.Duration.Seconds())
		what = fmt.Sprintf("If all %.0f requests miss, they cost", count)
	}
	cost := "what the daemon's models charge"
	if pass.USD *= count / float64(len(t.requests)); !pass.Unknown {
		cost = fmt.Sprintf("%s, with answers of %d tokens", dollars(pass), usualTokens)
	}
	return fmt.Sprintf("Sending for %v. Each miss is a real call to the daemon's upstream. %s %s.", l.Duration, what, cost)
}

// Run sends until the Duration is over or ctx ends, and reports what was answered by then.
func (l Load) Run(ctx context.Context, t *Traffic) (*LoadResult, error) {
	switch {
	case !(l.Rate >= 0) || l.Concurrency < 0 || l.Rate == 0 && l.Concurrency == 0 || l.Duration <= 0:
		return nil, errors.New("give a rate or a concurrency, and a duration, above zero")
	case l.Concurrency > maxInFlight || l.Rate*l.Duration.Seconds() > maxRequests:
		return nil, fmt.Errorf("the limits are %d requests at once and %d in all", maxInFlight, maxRequests)
	case l.Model == "" && !l.Routed && slices.ContainsFunc(t.requests, func(q *request) bool { return q.model == "" }):
		return nil, errors.New("the traffic names no model: give --model")
	}
	var mu sync.Mutex
	var all []sent
	var running sync.WaitGroup
	slots := make(chan struct{}, cmp.Or(l.Concurrency, maxInFlight))
	began := time.Now()
	for i := 0; i < maxRequests && ctx.Err() == nil; i++ {
		var due time.Time
		if l.Rate > 0 {
			if float64(i)/l.Rate >= l.Duration.Seconds() {
				break
			}
			due = began.Add(time.Duration(float64(i) / l.Rate * float64(time.Second)))
			select {
			case <-time.After(time.Until(due)):
			case <-ctx.Done():
			}
		}
		if slots <- struct{}{}; l.Rate == 0 {
			if due = time.Now(); due.Sub(began) >= l.Duration {
				break
			}
		}
		running.Go(func() {
			defer func() { <-slots }()
			if s := l.send(ctx, t.requests[i%len(t.requests)], due); ctx.Err() == nil {
				mu.Lock()
				defer mu.Unlock()
				all = append(all, s)
			}
		})
	}
	running.Wait()
	took := time.Since(began)
	if ctx.Err() == nil {
		took = max(took, l.Duration)
	}
	return l.sum(all, took), nil
}

func (l Load) send(ctx context.Context, q *request, due time.Time) (s sent) {
	s.late = time.Since(due)
	ctx, cancel := context.WithDeadline(ctx, due.Add(cmp.Or(l.Timeout, 2*time.Minute)))
	defer cancel()
	s.err = func() error {
		if q.acts {
			return fmt.Errorf("line %d was not sent: it would change what the provider or an MCP server keeps", q.line)
		}
		body := q.bodyFor(cmp.Or(l.Model, q.model, "auto"))
		if l.Stream && q.body == nil {
			body = append([]byte(`{"stream":true,`), body[1:]...)
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, l.BaseURL+q.dialect.Path(), bytes.NewReader(body))
		if err != nil {
			return err
		}
		maps.Copy(req.Header, q.header)
		if req.Header.Set("Content-Type", "application/json"); q.tenant != "" {
			req.Header.Set("Sooner-Tenant", q.tenant)
		}
		if l.APIKey != "" && q.dialect == wire.Messages {
			req.Header.Set("X-Api-Key", l.APIKey)
		} else if l.APIKey != "" {
			req.Header.Set("Authorization", "Bearer "+l.APIKey)
		}
		res, err := l.Client.Do(req)
		if err != nil {
			return err
		}
		defer res.Body.Close()
		if s.outcome = res.Header.Get("Sooner-Decision"); res.StatusCode != http.StatusOK {
			body, _ := io.ReadAll(io.LimitReader(res.Body, 300))
			return fmt.Errorf("%s: %s", res.Status, printable(string(body)))
		}
		s.timing, err = readTimed(q.dialect, res.Header, res.Body, due)
		return err
	}()
	return s
}

// readTimed reads a response to its end. A plain one's first token comes with the rest.
func readTimed(dialect wire.Dialect, header http.Header, body io.Reader, since time.Time) (t timing, err error) {
	if strings.HasPrefix(header.Get("Content-Type"), "text/event-stream") {
		events, assembler := wire.NewEventReader(body), dialect.NewAssembler()
		for event, err := events.Next(); !errors.Is(err, io.EOF); event, err = events.Next() {
			if err != nil {
				return t, err
			}
			if assembler.Add(&event); event.Generated && t.firstToken == 0 {
				t.firstToken = time.Since(since)
			}
		}
		_, err = assembler.Answer()
	} else {
		_, err = io.Copy(io.Discard, body)
	}
	t.total = time.Since(since)
	t.firstToken = cmp.Or(t.firstToken, t.total)
	return t, err
}

func (l Load) sum(all []sent, took time.Duration) *LoadResult {
	r := &LoadResult{Requests: len(all), Outcomes: map[string]int{}}
	var firstTokens, totals, services []time.Duration
	for _, s := range all {
		if s.err != nil {
			r.Failures, r.Failure = r.Failures+1, cmp.Or(r.Failure, s.err.Error())
			continue
		}
		r.Outcomes[cmp.Or(s.outcome, "other")]++
		firstTokens, totals, services = append(firstTokens, s.firstToken), append(totals, s.total), append(services, s.total-s.late)
	}
	r.Rate = float64(len(totals)) / took.Seconds()
	if l.Rate == 0 {
		firstTokens, totals = withOmitted(firstTokens, totals)
	}
	r.FirstToken, r.Total, r.Service = percentiles(firstTokens), percentiles(totals), percentiles(services)
	return r
}

// withOmitted adds the requests that a waiting caller would have sent at its mean pace, each with what
// was left of the wait. Without them a stall counts once, however long it is.
func withOmitted(firstTokens, totals []time.Duration) (_, _ []time.Duration) {
	var sum time.Duration
	for _, total := range totals {
		sum += total
	}
	pace := max(sum/time.Duration(max(len(totals), 1)), 1)
	for i, total := range totals {
		for behind := pace; total-behind >= pace; behind += pace {
			firstTokens, totals = append(firstTokens, max(firstTokens[i]-behind, 0)), append(totals, total-behind)
		}
	}
	return firstTokens, totals
}

func (r *LoadResult) String() string {
	var outcomes []string
	for _, name := range slices.Sorted(maps.Keys(r.Outcomes)) {
		outcomes = append(outcomes, fmt.Sprintf("%d %s", r.Outcomes[name], printable(name)))
	}
	text := fmt.Sprintf("Requests      %d: %s\nAnswered      %.1f a second\nFirst token   %s\nTotal         %s\n  uncorrected %s\n",
		r.Requests, strings.Join(append(outcomes, fmt.Sprint(r.Failures, " failed")), ", "), r.Rate, r.FirstToken.text(), r.Total.text(), r.Service.text())
	if r.Failure != "" {
		text += "First failure " + r.Failure + "\n"
	}
	return text
}

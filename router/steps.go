package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
)

// A Step is a piece of the app's own work on a request.
type Step = account.Step

const (
	maxSteps    = 64
	maxStepName = 64
	maxStepTime = 24 * time.Hour
)

// Trace returns a context for one piece of the app's work, such as one user's question. Steps timed
// with it join the waterfall of the latest request made with it, or if there is none yet, of the
// first.
func Trace(ctx context.Context) context.Context {
	return context.WithValue(ctx, waterfallKey{}, &waterfall{})
}

// StartStep starts timing a step, such as "retrieval", and returns the function that ends it. Outside
// a [Trace] it does nothing.
func StartStep(ctx context.Context, name string) (end func()) {
	w, began := waterfallOf(ctx), time.Now()
	if w == nil {
		return func() {}
	}
	name = strings.ToValidUTF8(name[:min(len(name), maxStepName)], "")
	return sync.OnceFunc(func() { w.add(name, began, time.Since(began)) })
}

// ReportTiming adds to a recent decision the first-token time that its user saw, unless that is
// zero, and steps of the app's that followed the answer, in their order.
func (r *Router) ReportTiming(decision string, userFirstToken time.Duration, steps ...Step) error {
	err := errors.Join(checkSteps(steps), unless(userFirstToken >= 0 && userFirstToken <= maxStepTime, "the first-token time must be from 0 to 24h"))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	d, err := r.books.Decision(decision)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	at := d.Total
	for _, s := range d.Steps {
		at = max(at, s.Start+s.Took)
	}
	return r.books.Amend(decision, inSequence(slices.Clone(steps), at), userFirstToken)
}

type waterfallKey struct{}

type waterfall struct {
	mu sync.Mutex
	// Until there is a decision its steps wait here, counted from the start of the first of them.
	waiting []Step
	books   *account.Books
	id      string
	began   time.Time
}

func waterfallOf(ctx context.Context) *waterfall {
	w, _ := ctx.Value(waterfallKey{}).(*waterfall)
	return w
}

func (w *waterfall) add(name string, began time.Time, took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.began.IsZero() {
		w.began = began
	}
	step := Step{Name: name, Start: began.Sub(w.began), Took: took}
	if w.books != nil {
		_ = w.books.Amend(w.id, []Step{step}, 0) // the decision has left the log
	} else if len(w.waiting) < maxSteps {
		w.waiting = append(w.waiting, step)
	}
}

// attach records a decision with the steps so far, and makes it the one that later steps join.
func (w *waterfall) attach(x *exchange) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, step := range w.waiting {
		step.Start -= x.began.Sub(w.began)
		x.d.Steps = append(x.d.Steps, step)
	}
	w.waiting, w.books, w.id, w.began = nil, x.router.books, x.d.ID, x.began
	w.books.Record(&x.d)
}

// parseSteps reads a header in the form of Server-Timing: "retrieval;dur=120, rerank;dur=40". The
// steps are taken to have run one after another, up to the request.
func parseSteps(header string) ([]Step, error) {
	var steps []Step
	var sum time.Duration
	for item := range strings.SplitSeq(header, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		name, parameters, _ := strings.Cut(item, ";")
		_, number, _ := strings.Cut(strings.ReplaceAll(parameters, " ", ""), "dur=")
		number, _, _ = strings.Cut(number, ";")
		millis, err := strconv.ParseFloat(number, 64)
		if err != nil || !(millis >= 0 && millis <= float64(maxStepTime.Milliseconds())) || len(steps) == maxSteps {
			return nil, fmt.Errorf("want up to %d steps with their milliseconds, as in retrieval;dur=120", maxSteps)
		}
		steps = append(steps, Step{Name: strings.TrimSpace(name), Took: time.Duration(millis * float64(time.Millisecond))})
		sum += steps[len(steps)-1].Took
	}
	return inSequence(steps, -sum), checkSteps(steps)
}

func inSequence(steps []Step, at time.Duration) []Step {
	for i := range steps {
		steps[i].Start = at
		at += steps[i].Took
	}
	return steps
}

func checkSteps(steps []Step) error {
	bad := func(s Step) bool {
		return s.Name == "" || len(s.Name) > maxStepName || checkLabel("", s.Name) != nil || s.Took < 0 || s.Took > maxStepTime
	}
	return unless(len(steps) <= maxSteps && !slices.ContainsFunc(steps, bad),
		"want up to %d steps, each with a name of at most %d bytes and a time from 0 to 24h", maxSteps, maxStepName)
}

// Package upstream makes the calls to providers and never leaves the caller
// hanging: it queues, times out, retries, falls back and hedges.
//
// A call runs on its caller's goroutine. Only a hedge takes a second one.
package upstream

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/sooner-llm/sooner/internal/wire"
)

// Plan says where a call may go and how hard to try.
type Plan struct {
	Transport http.RoundTripper
	Dialect   wire.Dialect
	Stream    bool     // the request asks for a stream
	Targets   []Target // in order of preference
	Timeouts  Timeouts

	// Retries is how many further tries, in all, go to targets that already
	// failed. Each other target is tried once whatever its value.
	Retries int
	// Hedge is how long to wait for the first token, or for a whole plain
	// body, before racing a second call. Zero turns hedging off.
	Hedge time.Duration
	// Hold is how long a stream's keep-alives are held back. The next one then
	// commits the call, so that the caller's own timeouts see them. Zero is until
	// the first token.
	Hold time.Duration
	// MaxBody limits a plain reply, in bytes. Zero is wire.MaxSize.
	MaxBody int64
	// Tenant tells callers apart, so that errors which one provokes do not shut out the others.
	Tenant uint64
	// Priority orders a queue, higher first.
	Priority int
	// Deadline is the caller's, if any. No retry waits past it, but it cuts no
	// call off.
	Deadline time.Time
	// Queued, when set, is told when the call starts and stops waiting for a slot.
	Queued func(waiting bool)
}

// Target is one model at one endpoint.
type Target struct {
	Endpoint *Endpoint
	Model    string
	// Request builds a fresh request under ctx, and may run concurrently. It
	// must leave Accept-Encoding unset, since the reply has to be readable.
	Request func(ctx context.Context) (*http.Request, error)
	// LastResort marks the other model of a route. It is used only once the
	// rest have failed, and never as a hedge, for a refused key or for a queue
	// that is merely full.
	LastResort bool
}

// Timeouts cut a call off. The defaults let reasoning models think.
type Timeouts struct {
	Connect    time.Duration // DNS, TCP and TLS of each attempt; 10 s
	FirstToken time.Duration // from sending to a stream's first generated delta; 10 min
	Stall      time.Duration // spent waiting for a stream's next generated delta; 5 min
	Total      time.Duration // everything, with queueing, retries and the stream; 30 min
}

func (t Timeouts) withDefaults() Timeouts {
	return Timeouts{
		Connect:    cmp.Or(t.Connect, 10*time.Second),
		FirstToken: cmp.Or(t.FirstToken, 10*time.Minute),
		Stall:      cmp.Or(t.Stall, 5*time.Minute),
		Total:      cmp.Or(t.Total, 30*time.Minute),
	}
}

// Report says what a Call did and where its time went. The six durations add
// up to the time that Call took.
type Report struct {
	Attempts []Attempt // the calls really started, the winner included

	// The stages of the winning attempt, or else of the last one. Wait runs to
	// the first generated delta, or to the end of a plain body.
	Queue, DNS, Connect, TLS, Wait time.Duration
	// Retry is the time lost before that attempt began.
	Retry time.Duration
}

// Attempt is one request to one target.
type Attempt struct {
	Target int   // index in Plan.Targets
	Status int   // 0 if no response began
	Err    error // nil for the winner alone
	// Billable marks a call that did not win, but that the provider probably
	// charges for: a hedge's loser, or one that was cancelled, timed out or cut.
	Billable  bool
	Hedge     bool
	Generated int // bytes of text that had come when Call returned
}

package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/wire"
)

const (
	maxBody = wire.MaxSize
	// errorBodyWait bounds the reading of an error, which takes no thinking.
	errorBodyWait = 5 * time.Second
)

// attempt is one try of one target, from its queue to the end of its reply.
type attempt struct {
	plan   *Plan
	index  int
	target *Target
	hedge  bool

	ctx     context.Context
	watch   watch
	hasSlot bool
	header  http.Header // of the request; nil until it is sent

	began, sent, ended time.Time // sent is when it left the queue

	response Response
	replied  bool   // response can be passed on, even if it is an error
	err      *Error // nil for a good answer
}

// run returns once the attempt has failed or can no longer be taken back. Only
// a live stream then still holds the slot and the connection.
func (a *attempt) run() {
	err := a.exchange()
	a.ended = time.Now()
	if err != nil {
		a.err = a.describe(err)
	}
	if err != nil || !a.response.Streamed() {
		a.response.Close()
	}
}

func (a *attempt) exchange() error {
	a.sent = a.began
	if slots := &a.target.Endpoint.slots; !a.hasSlot && !slots.tryAcquire() {
		a.plan.tellQueued(true)
		err := slots.acquire(a.ctx, a.plan.Priority)
		a.plan.tellQueued(false)
		if a.sent = time.Now(); err != nil {
			return err
		}
	}
	a.hasSlot = true

	req, err := a.target.Request(a.ctx)
	if err != nil {
		return fmt.Errorf("building the request: %w", err)
	}
	if a.plan.Stream {
		a.watch.expect(deadline{a.sent.Add(a.plan.Timeouts.FirstToken), firstTokenTimeout})
	}
	if a.header = req.Header; a.header == nil {
		a.header = http.Header{}
	}
	res, err := a.plan.Transport.RoundTrip(req)
	if err != nil {
		return err
	}
	r := &a.response
	if res.Header == nil { // an app's own transport may leave it out
		res.Header = http.Header{}
	}
	r.Status, r.Header, r.body = res.StatusCode, res.Header, res.Body

	kind := res.Header.Get("Content-Type")
	switch {
	case r.Status != http.StatusOK:
		a.watch.expect(deadline{time.Now().Add(min(errorBodyWait, a.plan.Timeouts.Stall)), stallTimeout})
	case strings.HasPrefix(kind, "text/event-stream"), a.plan.Stream && !strings.Contains(kind, "json"):
		return a.openStream()
	}
	body, err := readBody(res, cmp.Or(a.plan.MaxBody, maxBody))
	if err != nil {
		return err
	}
	return a.accept(body)
}

func readBody(res *http.Response, limit int64) ([]byte, error) {
	if res.ContentLength <= limit {
		// The declared length is only trusted so far.
		body := bytes.NewBuffer(make([]byte, 0, min(max(res.ContentLength, 0), 1<<20)+bytes.MinRead))
		if n, err := body.ReadFrom(io.LimitReader(res.Body, limit+1)); n <= limit {
			return body.Bytes(), err
		}
	}
	return nil, fmt.Errorf("%w: over %d MiB", errTooLarge, limit>>20)
}

// accept takes a whole body as the response, and returns why it is no answer.
func (a *attempt) accept(body []byte) (err error) {
	r := &a.response
	r.Body, a.replied = body, true
	if r.Status != http.StatusOK {
		return fmt.Errorf("it answered with status %d", r.Status)
	}
	r.answer, err = a.plan.Dialect.ReadAnswer(body)
	return err
}

// openStream holds events back until the first generated delta, or the end.
func (a *attempt) openStream() error {
	r := &a.response
	s := newStream(a)
	r.stream = s
	err := s.hold()
	if body := s.mislabelledBody(); body != nil {
		r.stream = nil
		r.Header.Del("Content-Length")
		r.Header.Set("Content-Type", "application/json")
		return a.accept(body)
	}
	a.replied = err == nil || s.reportedError
	return err
}

// describe blames the reason that the attempt was cut off, if it was, rather
// than the read or write that noticed.
func (a *attempt) describe(err error) *Error {
	if described, ok := errors.AsType[*Error](err); ok && described.cause != nil {
		return described
	}
	if cause := context.Cause(a.ctx); cause != nil {
		if _, ours := errors.AsType[timeout](cause); ours || errors.Is(cause, errLost) {
			err = cause
		} else {
			err = a.ctx.Err()
		}
	}
	return newError(a.target.Endpoint, err, a.header)
}

// started reports whether the request was handed to the transport.
func (a *attempt) started() bool { return a.header != nil }

// cutOff reports whether this side ended the attempt.
func (a *attempt) cutOff() bool {
	return errors.Is(a.err, errLost) || errors.Is(a.err, context.Canceled) || errors.Is(a.err, context.DeadlineExceeded)
}

func (a *attempt) summary() Attempt {
	status := a.response.Status
	s := Attempt{Target: a.index, Status: status, Hedge: a.hedge, Generated: a.response.Generated()}
	if a.err != nil {
		s.Err = a.err
		s.Billable = !a.replied && (status == http.StatusOK || status == 0 && a.cutOff() && !a.watch.connecting())
	}
	return s
}

func (p *Plan) tellQueued(waiting bool) {
	if p.Queued != nil {
		p.Queued(waiting)
	}
}

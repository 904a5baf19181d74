package upstream

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/sooner-llm/sooner/internal/wire"
)

const (
	maxStream = 512 << 20 // bytes
	maxHeld   = 1 << 16   // events before the first generated delta
	// eventOverhead is what a kept event costs beside its bytes, so that tiny ones cannot take many times maxStream.
	eventOverhead = 256

	// Close waits this long, and reads this many events, after the terminator.
	drainWait   = 50 * time.Millisecond
	drainEvents = 16
)

// stream reads an attempt's events and decides whether they make a whole answer.
type stream struct {
	attempt   *attempt
	events    *wire.EventReader
	assembler wire.Assembler

	held   []wire.Event
	id     string // of the response
	begun  bool   // a generated delta has come
	size   int
	waited time.Duration // for the upstream, since the last generated delta

	end           error // io.EOF or an *Error, once nothing more will be read
	reportedError bool  // it ended in an error event
	closedCleanly bool
	terminated    atomic.Bool // it is whole, and only the end of the body is unread
}

func newStream(a *attempt) *stream {
	return &stream{
		attempt:   a,
		events:    wire.NewEventReader(a.response.body),
		assembler: a.plan.Dialect.NewAssembler(),
		held:      make([]wire.Event, 0, 2),
	}
}

// hold reads up to the first generated delta, or to the end or the plan's limit if that comes first.
func (s *stream) hold() error {
	for s.end == nil {
		e, ok := s.read()
		if ok {
			s.held = append(s.held, e)
		}
		s.id = cmp.Or(s.id, e.ID)
		if s.begun = e.Generated; s.begun || e.Binding {
			break
		}
		if hold := s.attempt.plan.Hold; hold > 0 && ok && s.end == nil && time.Since(s.attempt.sent) > hold {
			break
		}
		if len(s.held) > maxHeld {
			s.fail(fmt.Errorf("%w: over %d events before the first token", errTooLarge, maxHeld))
		}
	}
	s.attempt.watch.expect(deadline{})
	if s.attempt.response.answer != nil {
		return nil
	}
	return s.end
}

// mislabelledBody returns what was held if it is a JSON object rather than
// events, which is how some servers send an error.
func (s *stream) mislabelledBody() []byte {
	if !s.closedCleanly {
		return nil
	}
	var body []byte
	for _, e := range s.held {
		body = append(body, e.Raw...)
	}
	if body = bytes.TrimSpace(body); !bytes.HasPrefix(body, []byte("{")) {
		return nil
	}
	return body
}

func (s *stream) next() (wire.Event, error) {
	if len(s.held) > 0 {
		e := s.held[0]
		s.held = s.held[1:]
		return e, nil
	}
	if s.end != nil {
		return wire.Event{}, s.end
	}
	// Only time spent here counts as a stall: a slow reader is not the upstream's fault.
	a, began := s.attempt, time.Now()
	if s.begun {
		a.watch.expect(deadline{began.Add(a.plan.Timeouts.Stall - s.waited), stallTimeout})
	} else {
		a.watch.expect(deadline{a.sent.Add(a.plan.Timeouts.FirstToken), firstTokenTimeout})
	}
	e, ok := s.read()
	a.watch.expect(deadline{})
	if e.Generated {
		s.begun, s.waited = true, 0
	} else {
		s.waited += time.Since(began)
	}
	if !ok {
		return e, s.end
	}
	return e, nil
}

// read returns the next event, unless the stream ends without one to pass on.
func (s *stream) read() (wire.Event, bool) {
	e, err := s.events.Next()
	s.size += len(e.Raw) + eventOverhead
	switch {
	case errors.Is(err, io.EOF):
		s.closedCleanly = true
		s.finish()
	case err != nil:
		s.fail(fmt.Errorf("the stream was cut: %w", err))
	case s.size > maxStream:
		s.fail(fmt.Errorf("%w: over %d MiB", errTooLarge, maxStream>>20))
	default:
		return s.assemble(e)
	}
	return wire.Event{}, false
}

func (s *stream) assemble(e wire.Event) (wire.Event, bool) {
	s.assembler.Add(&e)
	switch {
	case e.Failed:
		s.reportedError = true
		s.finish()
	case e.Last:
		if !s.finish() {
			return wire.Event{}, false
		}
		s.terminated.Store(true)
	}
	return e, true
}

// finish ends the stream and reports whether it is whole.
func (s *stream) finish() bool {
	answer, err := s.assembler.Answer()
	if err != nil {
		s.fail(err)
		return false
	}
	a := s.attempt
	a.response.answer, s.end = answer, io.EOF
	a.target.Endpoint.model(a.target.Model).total.add(a.sent, time.Now())
	return true
}

func (s *stream) fail(err error) { s.end = s.attempt.describe(err) }

// drain reads what follows the terminator, since HTTP/1 only reuses a
// connection whose body was read to its end.
func (s *stream) drain() {
	if !s.terminated.Load() {
		return
	}
	s.attempt.watch.expect(deadline{time.Now().Add(drainWait), stallTimeout})
	for range drainEvents {
		if _, err := s.events.Next(); err != nil {
			return
		}
	}
}

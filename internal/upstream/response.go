package upstream

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/sooner-llm/sooner/internal/wire"
)

// Response is what an upstream answered, which may be an error. Close may be
// called at any time; the other methods are for one goroutine.
type Response struct {
	Status int
	Header http.Header
	Body   []byte // when not a stream; at most 128 MiB
	Target int    // index in Plan.Targets of the one that answered
	Report

	attempt *attempt
	body    io.ReadCloser
	stream  *stream
	answer  *wire.Answer
	closed  atomic.Bool
}

// Streamed reports whether the reply comes through Next rather than in Body.
func (r *Response) Streamed() bool { return r.stream != nil }

// Next returns a stream's next event as soon as it has come. The error is
// io.EOF after a whole stream, and otherwise an *Error: the terminator is then
// withheld, so that no caller takes a part for the whole. An upstream's error
// event is delivered before that error. A stream may hold 512 MiB.
func (r *Response) Next() (wire.Event, error) {
	if r.stream == nil {
		return wire.Event{}, io.EOF
	}
	return r.stream.next()
}

// Answer returns the whole answer, or why there is none. A stream's is ready
// by the time Next returns its Last event or an error.
func (r *Response) Answer() (*wire.Answer, error) {
	switch {
	case r.answer != nil:
		return r.answer, nil
	case r.attempt.err != nil:
		return nil, r.attempt.err
	case r.stream.end != nil:
		return nil, r.stream.end
	}
	return nil, errors.New("the stream has not been read to its end")
}

// ID returns the id under which the provider may keep the answer, or "". A stream's is known from its start.
func (r *Response) ID() string {
	switch {
	case r.stream != nil:
		return r.stream.id
	case r.answer != nil:
		return r.answer.ID
	}
	return ""
}

// Generated returns the bytes of text streamed so far, from which to estimate
// the cost of a call that reports no usage.
func (r *Response) Generated() int {
	if r.stream == nil {
		return 0
	}
	return r.stream.assembler.Generated()
}

// errorText returns the body of a response that failed before its first token, or its error event's data.
func (r *Response) errorText() []byte {
	if s := r.stream; s != nil && s.reportedError {
		return s.held[len(s.held)-1].Data
	}
	return r.Body
}

// Close frees the endpoint's slot, and cancels a stream that is not over.
// Further calls do nothing.
func (r *Response) Close() {
	if r.closed.Swap(true) {
		return
	}
	a := r.attempt
	if a.hasSlot {
		a.target.Endpoint.slots.release()
	}
	if r.stream != nil {
		r.stream.drain()
	}
	a.watch.stop()
	if r.body != nil {
		_ = r.body.Close()
	}
}

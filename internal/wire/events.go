package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

// MaxEventSize bounds one event, which may hold a generated image.
const MaxEventSize = 32 << 20

type eventBuffer [8 << 10]byte

var eventBuffers = sync.Pool{New: func() any { return new(eventBuffer) }}

// EventReader splits a stream into server-sent events.
type EventReader struct {
	src    io.Reader
	err    error // from src, held back until what came before it is used up
	pooled *eventBuffer
	buf    []byte // read so far; the next event starts at start
	start  int

	// Offsets from start, kept between reads so that no byte is scanned twice.
	line, scanned int
	crlf          bool // the last line ended in CRLF
}

// NewEventReader returns a reader of the events in src.
func NewEventReader(src io.Reader) *EventReader {
	pooled := eventBuffers.Get().(*eventBuffer)
	return &EventReader{src: src, pooled: pooled, buf: pooled[:0]}
}

// Next returns the next event, the caller's to keep, as soon as it is complete.
// The error is io.EOF once the stream has closed cleanly. If it closed before
// an event's blank line, that event comes first, with the blank line supplied.
func (r *EventReader) Next() (Event, error) {
	for {
		n, complete := r.scan()
		switch pending := r.buf[r.start:]; {
		case n > MaxEventSize:
			r.err = fmt.Errorf("an event is larger than %d MiB", MaxEventSize>>20)
		case complete:
			return r.take(n, ""), nil
		case r.err == nil:
			r.fill()
			continue
		case errors.Is(r.err, io.EOF) && n > 0 && pending[n-1] == '\n':
			return r.take(n, "\n"), nil
		case errors.Is(r.err, io.EOF) && n > 0:
			return r.take(n, "\n\n"), nil
		}
		if r.pooled != nil {
			eventBuffers.Put(r.pooled)
		}
		*r = EventReader{err: r.err}
		return Event{}, r.err
	}
}

// scan returns the length of the next event, or of as much as has come.
func (r *EventReader) scan() (n int, complete bool) {
	pending := r.buf[r.start:]
	for {
		i := indexLineEnd(pending[r.scanned:])
		if i < 0 {
			r.scanned = len(pending)
			return len(pending), false
		}
		i += r.scanned
		blank, next := i == r.line, i+1
		// A CR may be half of a CRLF. It only ends an event by itself if the
		// line before had no LF either.
		if pending[i] == '\r' && next == len(pending) && r.err == nil && (!blank || r.crlf) {
			r.scanned = i
			return len(pending), false
		}
		if r.crlf = pending[i] == '\r' && next < len(pending) && pending[next] == '\n'; r.crlf {
			next++
		}
		if blank {
			return next, true
		}
		r.line, r.scanned = next, next
	}
}

// indexLineEnd returns the index of the first CR or LF, or -1. It looks a
// window at a time, so a stream with only one of them is still read in linear time.
func indexLineEnd(b []byte) int {
	const window = 512
	for start := 0; start < len(b); start += window {
		part := b[start:min(start+window, len(b))]
		i := bytes.IndexByte(part, '\n')
		if i >= 0 {
			part = part[:i]
		}
		if cr := bytes.IndexByte(part, '\r'); cr >= 0 {
			i = cr
		}
		if i >= 0 {
			return start + i
		}
	}
	return -1
}

func (r *EventReader) fill() {
	if r.start > 0 {
		r.buf, r.start = r.buf[:copy(r.buf, r.buf[r.start:])], 0
	}
	if len(r.buf) == cap(r.buf) {
		r.buf = slices.Grow(r.buf, len(r.buf))
	}
	n, err := r.src.Read(r.buf[len(r.buf):cap(r.buf)])
	r.buf, r.err = r.buf[:len(r.buf)+n], err
}

// take makes an event of the next n bytes and the line ends that they lack.
func (r *EventReader) take(n int, lacking string) Event {
	raw := append(append(make([]byte, 0, n+len(lacking)), r.buf[r.start:r.start+n]...), lacking...)
	r.start, r.line, r.scanned = r.start+n, 0, 0

	e := Event{Raw: raw}
	for rest := bytes.TrimPrefix(raw, []byte("\uFEFF")); len(rest) > 0; {
		end := indexLineEnd(rest)
		name, text, _ := bytes.Cut(rest[:end:end], []byte(":"))
		if text = bytes.TrimPrefix(text, []byte(" ")); text == nil {
			text = []byte{}
		}
		switch rest = rest[end+1:]; {
		case string(name) == "event":
			e.name = text
		case string(name) != "data":
		case e.Data == nil:
			e.Data = text
		default:
			e.Data, e.multiline = append(append(e.Data, '\n'), text...), true
		}
	}
	return e
}

package router

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/sooner-llm/sooner/internal/wire"
)

// A rider relays a flight's stream to one caller, from its start. It is an [io.ReadCloser].
type rider struct {
	flight    *flight
	dialect   wire.Dialect
	id        string // for the response, or "" to keep the upstream's
	withUsage bool
	ctx       context.Context
	cancel    context.CancelFunc
	settle    func(*landing) // called once, with nil if the caller leaves early
	settled   sync.Once

	// opening, when set, supplies the start of the stream until it returns nothing and no error.
	opening func() ([]byte, error)

	sent        int // events
	buf, unread []byte
	err         error
}

func (x *exchange) newRider(f *flight, id string, settle func(*landing)) *rider {
	rd := &rider{flight: f, dialect: x.dialect.For(x.req), id: id, withUsage: x.req.WantsUsage || !x.req.Stream, settle: settle}
	rd.ctx, rd.cancel = context.WithCancel(x.ctx)
	return rd
}

// maxBatch keeps a slow or late rider from copying a long stream whole.
const maxBatch = 64 << 10

// next returns the events that have come since its last call, waiting for at least one. The error
// comes with the last of them, and is io.EOF only if the answer is whole.
func (rd *rider) next() ([]byte, error) {
	if rd.opening != nil {
		if lines, err := rd.opening(); lines != nil || err != nil {
			return lines, err
		}
		rd.opening = nil
	}
	p, err := rd.flight.await(rd.ctx, func(p *progress) bool { return len(p.events) > rd.sent })
	if err != nil {
		return nil, err
	}
	rd.buf = rd.buf[:0]
	for ; rd.sent < len(p.events) && len(rd.buf) < maxBatch; rd.sent++ {
		rd.buf = rd.dialect.AppendEvent(rd.buf, p.events[rd.sent], rd.id, rd.withUsage)
	}
	if p.end == nil || rd.sent < len(p.events) {
		return rd.buf, nil
	}
	rd.finish(p.end)
	if p.end.err == nil {
		return rd.buf, io.EOF
	}
	if !slices.ContainsFunc(p.events, func(e wire.Event) bool { return e.Failed }) {
		rd.buf = rd.dialect.AppendErrorEvent(rd.buf, http.StatusBadGateway, "stream_cut", "sooner: "+p.end.err.Error())
	}
	return rd.buf, p.end.err
}

func (rd *rider) finish(end *landing) {
	rd.settled.Do(func() {
		rd.settle(end)
		rd.flight.leave()
	})
}

func (rd *rider) Read(into []byte) (int, error) {
	for len(rd.unread) == 0 && rd.err == nil {
		rd.unread, rd.err = rd.next()
	}
	if len(rd.unread) == 0 {
		return 0, rd.err
	}
	n := copy(into, rd.unread)
	rd.unread = rd.unread[n:]
	return n, nil
}

func (rd *rider) Close() error {
	rd.cancel()
	rd.finish(nil)
	return nil
}

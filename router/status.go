package router

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// longPrompt is the length in tokens from which reading a prompt takes long enough to mention.
	longPrompt = 8000
	// statusPoll is how often a caller's state is looked at, and statusRepeat how often it is told
	// again if that has not changed.
	statusPoll   = 50 * time.Millisecond
	statusRepeat = 5 * time.Second
)

// startStatusLines begins the leader's stream ahead of the upstream's, if it asked for status lines
// and has a wait to be told of. Otherwise it returns nil, and an error keeps its HTTP status.
func (x *exchange) startStatusLines() *reply {
	if !x.opt.StatusLines || !x.req.Stream {
		return nil
	}
	f, tokens := x.flight, x.promptTokens()
	var told string
	var toldAt time.Time
	// watch returns the next line, or nil once the upstream's response has begun.
	watch := func(ctx context.Context) (line []byte, p progress, err error) {
		for {
			status := ""
			if f.queued.Load() {
				status = "queued for the upstream"
			} else if tokens >= longPrompt {
				status = fmt.Sprintf("the model is reading a prompt of about %d tokens", tokens)
			} else if told != "" {
				status = "waiting for the first token"
			}
			if status != told || status != "" && time.Since(toldAt) > statusRepeat {
				told, toldAt = status, time.Now()
				return []byte(": sooner: " + status + "\n\n"), p, nil
			}
			brief, cancel := context.WithTimeout(ctx, statusPoll)
			p, err = f.await(brief, streaming)
			if cancel(); err == nil || ctx.Err() != nil {
				return nil, p, err
			}
		}
	}
	first, _, _ := watch(x.ctx)
	if first == nil {
		return nil
	}

	rd := x.newRider(f, "", func(*landing) {})
	rd.opening = func() (line []byte, err error) {
		if line, first = first, nil; line != nil {
			return line, nil
		}
		line, p, err := watch(rd.ctx)
		if line != nil || err != nil || streaming(&p) {
			return line, err
		}
		rd.finish(p.end)
		return x.asEvents(p)
	}
	x.writeHeader(&x.d, http.Header{"Content-Type": {eventStream}})
	return &reply{status: http.StatusOK, stream: rd}
}

// asEvents ends a stream whose flight brought something else: a whole answer, or an error.
func (x *exchange) asEvents(p progress) ([]byte, error) {
	e := p.end.made
	if p.end.hit != nil {
		e = p.end.hit.entry
	}
	if e == nil {
		message := fmt.Sprintf("%v: %s", p.end.err, p.end.body)
		return x.dialect.AppendErrorEvent(nil, p.head.status, "upstream_failed", message), p.end.err
	}
	return x.dialect.For(x.req).AppendStream(nil, e.answer, x.d.ID, x.req.WantsUsage), io.EOF
}

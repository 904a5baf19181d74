package router

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/internal/wire"
)

// ServeHTTP serves the provider's API under /v1/.
func (r *Router) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	x := r.served(req, w.Header())
	rep, onward := r.receive(x, req)
	switch {
	case onward != nil:
		r.proxy(x, w, onward)
	case rep.err != nil:
		w.WriteHeader(upstream.StatusCancelled)
	case rep.stream != nil:
		writeStream(w, req, rep)
	default:
		if len(rep.body) > 2048 { // the server works out a shorter one's by itself
			x.out["Content-Length"] = []string{strconv.Itoa(len(rep.body))}
		}
		w.WriteHeader(rep.status)
		_, _ = w.Write(rep.body) // the caller has left
		x.recycle()
	}
}

func (r *Router) served(req *http.Request, out http.Header) *exchange {
	x := r.newExchange(req.Context())
	x.path, x.out = belowV1(req.URL.Path), out
	if strings.HasPrefix(x.path, "/v1/") && wire.FromAnthropic(x.path, req.Header) {
		x.path = belowV1(x.path) // its SDK was given a base URL as OpenAI's take it
	}
	x.home, _ = x.set.providers.homeFor(x.path, req.Header)
	return x
}

func writeStream(w http.ResponseWriter, req *http.Request, rep *reply) {
	defer rep.stream.Close()
	w.Header()["X-Accel-Buffering"] = []string{"no"} // nginx would hold the tokens back
	w.WriteHeader(rep.status)
	control := http.NewResponseController(w)
	for {
		events, err := rep.stream.next()
		if _, gone := w.Write(events); gone != nil || err == io.EOF { //nolint:errorlint // next returns it bare
			return
		}
		_ = control.Flush() // a writer that cannot flush still gets everything
		if err != nil {
			// A stream that closes cleanly looks whole to the SDKs. Only a server recovers this panic.
			if req.Context().Value(http.ServerContextKey) != nil {
				panic(http.ErrAbortHandler)
			}
			return
		}
	}
}

// RoundTrip makes the router the transport of an [http.Client]. As from a proxy, an upstream that
// cannot be reached is a response with status 502.
func (r *Router) RoundTrip(req *http.Request) (*http.Response, error) {
	x, err := r.addressed(req)
	if err != nil {
		closeBody(req)
		return nil, err
	}
	rep, onward := r.receive(x, req)
	if onward != nil {
		return r.pass(x, onward)
	}
	closeBody(req)
	if rep.err != nil {
		return nil, rep.err
	}
	res := x.response(req, rep)
	if rep.stream != nil {
		res.Body, res.ContentLength = rep.stream, -1
		context.AfterFunc(rep.stream.ctx, func() { rep.stream.finish(nil) })
	} else if !x.launched || x.alone {
		x.rendered = nil // the response keeps it
		x.recycle()
	}
	return res, nil
}

func (r *Router) addressed(req *http.Request) (x *exchange, err error) {
	x = r.newExchange(req.Context())
	x.out = make(http.Header, 8)
	if x.home, x.path, err = x.set.providers.at(req.URL, req.Header); err != nil {
		return nil, fmt.Errorf("sooner: %w", err)
	}
	return x, nil
}

func (x *exchange) response(req *http.Request, rep *reply) *http.Response {
	return &http.Response{
		StatusCode: rep.status, Status: strconv.Itoa(rep.status) + " " + http.StatusText(rep.status),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: req,
		Header: x.out, Body: io.NopCloser(bytes.NewReader(rep.body)), ContentLength: int64(len(rep.body)),
	}
}

// receive runs the pipeline on a request. One that the pipeline does not read comes back, to be
// passed on.
func (r *Router) receive(x *exchange, req *http.Request) (rep *reply, onward *http.Request) {
	x.header, x.query = req.Header, req.URL.RawQuery
	if req.Method == http.MethodPost {
		x.dialect = wire.ForPath(x.path)
	}
	embeds := req.Method == http.MethodPost && strings.HasSuffix(x.path, "/embeddings")
	x.d.Passed = x.dialect == nil
	switch err := x.opt.read(req.Header); {
	case err != nil:
		return x.refuse(http.StatusBadRequest, "invalid_header", err), nil
	case slices.ContainsFunc(req.Header["Via"], func(via string) bool { return strings.Contains(via, r.via) }):
		return x.refuse(http.StatusLoopDetected, "loop", errors.New("its upstream is Sooner itself: check --upstream, OPENAI_BASE_URL and ANTHROPIC_BASE_URL")), nil
	case strings.Contains(x.path+"/", "/../"):
		return x.refuse(http.StatusBadRequest, "invalid_path", errors.New("the path leaves the upstream's base URL")), nil
	case x.dialect == nil && !embeds:
		x.note("this endpoint is not cached")
		return nil, req
	}

	body, err := x.readBody(req)
	if err != nil {
		return x.refuseBody("unreadable_body", err), nil
	}
	// The caller's upload is no part of the look-up, and would be there without Sooner.
	x.began = x.began.Add(time.Since(x.began))
	if embeds {
		rep = r.embeddings(x, body)
	} else {
		rep = r.decide(x, body)
	}
	if rep.unread != nil {
		x.d.Passed = true
		x.note("not cached: " + rep.unread.Error())
		return nil, withBody(req, body)
	}
	return rep, nil
}

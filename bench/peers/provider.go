//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"

	"github.com/sooner-llm/sooner/internal/sim"
)

// A recording is the simulator's answer to one form of request. Replaying it keeps the provider from
// taking the processor that the contenders are timed on.
type recording struct {
	contentType []string
	body        []byte
}

type form struct {
	path          string
	stream, usage bool
}

var recordings sync.Map

func recorded(f form) *recording {
	if r, ok := recordings.Load(f); ok {
		return r.(*recording)
	}
	l := usual(exactHit)
	for _, a := range dialects {
		if a.path == f.path {
			l.api = a
		}
	}
	l.stream = f.stream
	body := l.body(short)
	if f.usage {
		body = append([]byte(`{"stream_options":{"include_usage":true},`), body[1:]...)
	}
	w, simulator := httptest.NewRecorder(), sim.Provider{Reply: func(sim.Call) sim.Reply { return sim.Reply{Text: answerText} }}
	req := httptest.NewRequest(http.MethodPost, l.path(), bytes.NewReader(body))
	req.Header = l.header()
	simulator.ServeHTTP(w, req)
	r := &recording{w.Header()["Content-Type"], w.Body.Bytes()}
	recordings.Store(f, r)
	return r
}

// provider answers at once, and counts its calls. It is also every server's HTTPS proxy, so that a
// call to the outside world is refused and noticed.
type provider struct{ calls, strays atomic.Int64 }

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		p.strays.Add(1)
		log.Print("refused a call to ", r.Host)
		w.WriteHeader(http.StatusForbidden)
		return
	}
	if r.Method == http.MethodGet {
		fmt.Fprintln(w, p.calls.Load(), p.strays.Load())
		return
	}
	p.calls.Add(1)
	body := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(body)
	body.Reset()
	_, _ = io.Copy(body, r.Body) // a cut body gets a wrong answer
	has := func(text string) bool { return bytes.Contains(body.Bytes(), []byte(text)) }
	f := form{path: r.URL.Path, stream: has(`"stream":true`) || has(`"stream": true`)}
	f.usage = f.stream && has("include_usage")
	_, ticket, _ := bytes.Cut(body.Bytes(), []byte(ticketWord))

	answer := recorded(f)
	w.Header()["Content-Type"] = answer.contentType
	text := bytes.ReplaceAll(answer.body, []byte(noTicket), ticket[:min(len(noTicket), len(ticket))])
	if !f.stream {
		w.Header().Set("Content-Length", fmt.Sprint(len(text)))
	}
	for event := range bytes.SplitAfterSeq(text, []byte("\n\n")) {
		if _, _ = w.Write(event); f.stream {
			_ = http.NewResponseController(w).Flush()
		}
	}
}

// counts asks the provider at a URL for its calls, and for the calls that were meant for elsewhere.
func counts(url string) (calls, strays int, err error) {
	res, err := http.Get(url)
	if err != nil {
		return 0, 0, err
	}
	defer res.Body.Close()
	_, err = fmt.Fscanln(res.Body, &calls, &strays)
	return calls, strays, err
}

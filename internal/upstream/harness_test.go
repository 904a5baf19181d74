package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testKey = "sk-test-0123456789"
	never   = time.Hour

	roleEvent   = `data: {"choices":[{"index":0,"delta":{"role":"assistant"}}]}` + "\n\n"
	tokenEvent  = `data: {"choices":[{"index":0,"delta":{"content":"hi"}}]}` + "\n\n"
	finishEvent = `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\n"
	errorEvent  = "data: " + errorBody + "\n\n"
	doneEvent   = "data: [DONE]\n\n"
	errorBody   = `{"error":{"message":"overloaded"}}`
)

// server is a local upstream with its endpoint.
type server struct {
	*sim.Provider
	*Endpoint
	url string
}

// serve answers with each reply in turn, and then keeps to the last.
func serve(t testing.TB, replies ...sim.Reply) *server {
	return serveFunc(t, func(c sim.Call) sim.Reply { return replies[min(c.N, len(replies))-1] })
}

func serveFunc(t testing.TB, reply func(sim.Call) sim.Reply) *server {
	p := &sim.Provider{Reply: reply}
	s := serveHandler(t, p.ServeHTTP)
	s.Provider = p
	return s
}

func serveHandler(t testing.TB, h http.HandlerFunc) *server {
	return adopt(t, httptest.NewServer(h))
}

// adopt also checks that the test gave every slot back.
func adopt(t testing.TB, ts *httptest.Server) *server {
	s := &server{Endpoint: NewEndpoint("local", Limits{}), url: ts.URL}
	t.Cleanup(func() {
		if n := s.Load(); n != 0 {
			t.Errorf("%d slots were never freed", n)
		}
		ts.Close()
	})
	return s
}

// serveEvents sends first, and then repeat every few milliseconds until the caller leaves.
func serveEvents(t testing.TB, first, repeat string) *server {
	return serveHandler(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for text := first; r.Context().Err() == nil; text = repeat {
			_, _ = io.WriteString(w, text)
			_ = http.NewResponseController(w).Flush()
			time.Sleep(5 * time.Millisecond)
		}
	})
}

func (s *server) target(model string, stream bool) Target {
	body := fmt.Appendf(nil, `{"model":%q,"stream":%t,"messages":[{"role":"user","content":"hello"}]}`, model, stream)
	url := s.url + "/v1/chat/completions"
	return Target{Endpoint: s.Endpoint, Model: model, Request: func(ctx context.Context) (*http.Request, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
		if err == nil {
			req.Header.Set("Authorization", "Bearer "+testKey)
		}
		return req, err
	}}
}

// plan calls the model "m" at each server.
func plan(t testing.TB, stream bool, servers ...*server) Plan {
	transport := NewTransport()
	t.Cleanup(transport.CloseIdleConnections)
	p := Plan{Transport: transport, Dialect: wire.Chat, Stream: stream}
	for _, s := range servers {
		p.Targets = append(p.Targets, s.target("m", stream))
	}
	return p
}

func mustCall(t testing.TB, p Plan) *Response {
	t.Helper()
	res, err := Call(context.Background(), p)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(res.Close)
	return res
}

// outcome returns the status of a call, read to its end, and its report.
func outcome(ctx context.Context, p Plan) (int, Report) {
	res, err := Call(ctx, p)
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Status, failure.Report
	}
	defer res.Close()
	_, _ = readAll(res)
	return res.Status, res.Report
}

func readAll(res *Response) (string, error) {
	var all []byte
	for {
		e, err := res.Next()
		if err != nil {
			return string(all), err
		}
		all = append(all, e.Raw...)
	}
}

func wantError(t *testing.T, err error, status int, code string) *Error {
	t.Helper()
	failure, ok := errors.AsType[*Error](err)
	if !ok || failure.Status != status || failure.Code != code {
		t.Fatalf("got %#v, want an *Error with %d %s", err, status, code)
	}
	return failure
}

func header(name, value string) http.Header {
	h := http.Header{}
	h.Set(name, value)
	return h
}

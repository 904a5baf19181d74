package upstream

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/wire"

	"github.com/sooner-llm/sooner/internal/sim"
)

func TestStreamEndings(t *testing.T) {
	const start = ": hello\n\n" + roleEvent + tokenEvent
	for _, tc := range []struct {
		name, sent, relayed string
		whole               bool
	}{
		{"whole", start + finishEvent + doneEvent, start + finishEvent + doneEvent, true},
		{"empty", roleEvent + finishEvent + doneEvent, roleEvent + finishEvent + doneEvent, true},
		{"no terminator", start + finishEvent, start + finishEvent, true},
		{"closed unfinished", start, start, false},
		{"terminated unfinished", start + doneEvent, start, false},
		{"late error", start + errorEvent + doneEvent, start + errorEvent, false},
		{"early error", roleEvent + errorEvent + doneEvent, roleEvent + errorEvent, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			res := mustCall(t, plan(t, true, serve(t, sim.Reply{Raw: tc.sent})))
			relayed, err := readAll(res)
			_, flaw := res.Answer()
			if relayed != tc.relayed || errors.Is(err, io.EOF) != tc.whole || (flaw == nil) != tc.whole {
				t.Errorf("relayed %q, then %v; Answer: %v", relayed, err, flaw)
			}
		})
	}
}

func TestNothingIsRetriedAfterAToken(t *testing.T) {
	s, spare := serve(t, sim.Reply{Text: "one two three four five six", Cut: true}), serve(t, sim.Reply{})
	p := plan(t, true, s, spare)
	p.Retries = 2
	res := mustCall(t, p)
	_, err := readAll(res)
	if _ = wantError(t, err, 502, "upstream_failed"); s.Count()+spare.Count() != 1 || res.Generated() == 0 {
		t.Errorf("%d calls generated %d bytes", s.Count()+spare.Count(), res.Generated())
	}
}

func TestStreamIsLiveAndItsAnswerPrecedesItsEnd(t *testing.T) {
	gate := make(chan struct{})
	s := serve(t, sim.Reply{Text: "one two three", Gate: gate})
	res := mustCall(t, plan(t, true, s))
	if _, err := res.Answer(); err == nil || s.Load() != 1 {
		t.Errorf("mid-stream: Answer gave %v, load %d", err, s.Load())
	}
	close(gate)
	for last := false; !last; {
		e, err := res.Next()
		if err != nil {
			t.Fatal(err)
		}
		last = e.Last
	}
	if answer, err := res.Answer(); err != nil || answer.Text() != "one two three" {
		t.Errorf("Answer() = %v, %v", answer, err)
	}
	res.Close()
}

func TestStreamTimeouts(t *testing.T) {
	for code, tc := range map[string]struct {
		repeat   string
		timeouts Timeouts
	}{
		"stall_timeout": {": keep-alive\n\n", Timeouts{Stall: 100 * time.Millisecond}},
		"total_timeout": {tokenEvent, Timeouts{FirstToken: 400 * time.Millisecond, Stall: 400 * time.Millisecond, Total: time.Second}},
	} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			p := plan(t, true, serveEvents(t, tokenEvent, tc.repeat))
			p.Timeouts = tc.timeouts
			_, err := readAll(mustCall(t, p))
			_ = wantError(t, err, 504, code)
		})
	}
}

func TestSlowReaderIsNoStall(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	p := plan(t, true, serve(t, sim.Reply{Gate: gate}))
	p.Timeouts = Timeouts{FirstToken: 400 * time.Millisecond, Stall: 400 * time.Millisecond}
	res := mustCall(t, p)
	time.Sleep(600 * time.Millisecond)
	close(gate)
	if _, err := readAll(res); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}

func TestEndlessPreambleIsRefused(t *testing.T) {
	_, err := Call(t.Context(), plan(t, true, serve(t, sim.Reply{Raw: strings.Repeat(":\n\n", maxHeld+1)})))
	_ = wantError(t, err, 502, "reply_too_large")
}

func TestCloseEndsABlockedNext(t *testing.T) {
	res := mustCall(t, plan(t, true, serveEvents(t, tokenEvent, "")))
	time.AfterFunc(20*time.Millisecond, res.Close)
	_, err := readAll(res)
	_ = wantError(t, err, 499, "cancelled")
}

func TestCloseDoesNotWaitForALingeringServer(t *testing.T) {
	res := mustCall(t, plan(t, true, serveEvents(t, tokenEvent+finishEvent+doneEvent, "")))
	if _, err := readAll(res); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
	res.Close()
}

func TestConnectionsAreReused(t *testing.T) {
	const calls = 20
	var opened atomic.Int32
	ts := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		new(sim.Provider).ServeHTTP(w, r)
		time.Sleep(time.Millisecond) // the body ends after the terminator was read
	}))
	ts.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	ts.Start()
	p := plan(t, true, adopt(t, ts))
	for range calls {
		outcome(t.Context(), p)
	}
	if n := opened.Load(); n > calls/2 { // a busy machine may miss a drain
		t.Errorf("%d calls opened %d connections", calls, n)
	}
}

func TestKeepAlivesReachTheCallerAfterTheHold(t *testing.T) {
	s := serveEvents(t, roleEvent, ": keep-alive\n\n")
	res, err := Call(t.Context(), Plan{
		Transport: http.DefaultTransport, Dialect: wire.Chat, Stream: true, Targets: []Target{s.target("m", true)},
		Hold: 20 * time.Millisecond, Timeouts: Timeouts{FirstToken: 2 * time.Second, Stall: time.Millisecond},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer res.Close()
	events := 0
	for ; err == nil; events++ {
		_, err = res.Next()
	}
	if failure, _ := errors.AsType[*Error](err); events < 3 || failure.Code != "first_token_timeout" {
		t.Errorf("got %v after %d events", err, events)
	}
}

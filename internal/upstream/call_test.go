package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
)

func TestRetriesAndFallback(t *testing.T) {
	type replies = []sim.Reply
	var (
		good  = sim.Reply{Text: "fine"}
		down  = sim.Reply{Status: 503}
		quota = sim.Reply{Status: 429, Raw: `{"error":{"type":"insufficient_quota"}}`}
		later = sim.Reply{Status: 429, Header: header("Retry-After", "5")}
	)
	for _, tc := range []struct {
		name                     string
		first, other, lastResort replies
		status                   int
		tried                    string // the targets, in order
		noRetry                  bool
	}{
		{name: "healthy", first: replies{good}, other: replies{good}, status: 200, tried: "0"},
		{name: "recovers", first: replies{down, {Status: 429}, good}, status: 200, tried: "000"},
		{name: "stays down", first: replies{down}, status: 503, tried: "000", noRetry: true},
		{name: "error under 200", first: replies{{Raw: errorBody}, good}, status: 200, tried: "00"},
		{name: "error event", first: replies{{Raw: roleEvent + errorEvent}, good}, status: 200, tried: "00"},
		{name: "cut early", first: replies{{Raw: roleEvent, Cut: true}, good}, status: 200, tried: "00"},
		{name: "untried first", first: replies{down, good}, other: replies{good}, status: 200, tried: "01"},
		{name: "caller's fault", first: replies{{Status: 400}}, other: replies{good}, status: 400, tried: "0"},
		{name: "quota", first: replies{quota}, status: 429, tried: "0"},
		{name: "quota elsewhere", first: replies{quota}, other: replies{good}, status: 200, tried: "01"},
		{name: "unknown model", first: replies{{Status: 404}}, lastResort: replies{good}, status: 200, tried: "01"},
		{name: "bad key elsewhere", first: replies{{Status: 401}}, other: replies{good}, status: 200, tried: "01"},
		{name: "bad key is seen", first: replies{{Status: 401}}, lastResort: replies{good}, status: 401, tried: "0"},
		{name: "second bad key is seen", first: replies{down}, other: replies{{Status: 403}}, lastResort: replies{good}, status: 403, tried: "0100"},
		{name: "last resort is last", first: replies{down}, lastResort: replies{good}, status: 200, tried: "0001"},
		{name: "last resort's objection", first: replies{down}, lastResort: replies{{Status: 400}}, status: 503, tried: "0001", noRetry: true},
		{name: "long wait", first: replies{later}, lastResort: replies{good}, status: 200, tried: "01"},
		{name: "too long a wait", first: replies{{Status: 429, Header: header("Retry-After", "60")}}, status: 429, tried: "0"},
		{name: "told not to", first: replies{{Status: 500, Header: header("X-Should-Retry", "false")}}, status: 500, tried: "0", noRetry: true},
		{name: "told to", first: replies{{Status: 400, Header: header("X-Should-Retry", "true")}, good}, status: 200, tried: "00"},
		{name: "redirect", first: replies{{Status: 307, Header: header("Location", "/v2/chat/completions")}}, status: 307, tried: "0"},
	} {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(tc.name, "/stream=", stream), func(t *testing.T) {
				t.Parallel()
				p := plan(t, stream, serve(t, tc.first...))
				p.Retries = 2
				if tc.other != nil {
					p.Targets = append(p.Targets, serve(t, tc.other...).target("m", stream))
				}
				if tc.lastResort != nil {
					target := serve(t, tc.lastResort...).target("other", stream)
					target.LastResort = true
					p.Targets = append(p.Targets, target)
				}
				res := mustCall(t, p)
				var tried string
				for _, a := range res.Attempts {
					tried += fmt.Sprint(a.Target)
				}
				if noRetry := res.Header.Get("X-Should-Retry") == "false"; res.Status != tc.status || tried != tc.tried || noRetry != tc.noRetry {
					t.Fatalf("got %d after %s, no retry %t; want %d after %s, %t", res.Status, tried, noRetry, tc.status, tc.tried, tc.noRetry)
				}
				_, _ = readAll(res)
				answer, err := res.Answer()
				if (err == nil) != (tc.status == 200) || err == nil && answer.Text() != "fine" {
					t.Errorf("Answer() = %v, %v", answer, err)
				}
				if res.Streamed() != (stream && tc.status == 200) || !res.Streamed() && len(res.Body) == 0 {
					t.Errorf("streamed %t with body %q", res.Streamed(), res.Body)
				}
			})
		}
	}
}

func TestErrorUnder200IsPassedOn(t *testing.T) {
	for _, stream := range []bool{false, true} {
		res := mustCall(t, plan(t, stream, serve(t, sim.Reply{Raw: errorBody})))
		if _, err := res.Answer(); err == nil || string(res.Body) != errorBody || res.Attempts[0].Billable {
			t.Errorf("stream %t: body %q, error %v, attempts %+v", stream, res.Body, err, res.Attempts)
		}
	}
}

func TestAStreamThatIsRefusedIsNotRetried(t *testing.T) {
	for kind, attempts := range map[string]int{"invalid_request_error": 1, "insufficient_quota": 2} {
		refusal := sim.Reply{Raw: roleEvent + `data: {"error":{"type":"` + kind + `"}}` + "\n\n"}
		p := plan(t, true, serve(t, refusal), serve(t, refusal))
		p.Retries = 2
		res := mustCall(t, p)
		if events, _ := readAll(res); len(res.Attempts) != attempts || events != refusal.Raw {
			t.Errorf("%s: %d attempts gave %q", kind, len(res.Attempts), events)
		}
	}
}

func TestRetryWaitsAsAsked(t *testing.T) {
	busy := sim.Reply{Status: 429, Header: http.Header{"Retry-After-Ms": {"250"}, "Retry-After": {"60"}}}
	p := plan(t, false, serve(t, busy, sim.Reply{}))
	p.Retries = 1
	if res := mustCall(t, p); res.Status != 200 || res.Retry < 250*time.Millisecond {
		t.Errorf("got %d after %v", res.Status, res.Retry)
	}

	p = plan(t, false, serve(t, busy, sim.Reply{}))
	p.Retries, p.Deadline = 1, time.Now().Add(200*time.Millisecond)
	if res := mustCall(t, p); res.Status != 429 {
		t.Errorf("waited past the deadline, and got %d", res.Status)
	}
	if res := mustCall(t, p); res.Status != 200 {
		t.Errorf("the deadline cut a call off with %d", res.Status)
	}
}

func TestPause(t *testing.T) {
	date := time.Now().Add(time.Minute).UTC().Format(http.TimeFormat)
	if d := pause(header("Retry-After", date), 1); d < 50*time.Second || d > time.Minute {
		t.Errorf("a date a minute off gave %v", d)
	}
	if d := pause(header("Retry-After", "1e300"), 1); d <= maxWait {
		t.Errorf("a huge wait gave %v", d)
	}
	for n, junk := range []string{"", "NaN", "-1", "soon"} {
		limit := firstBackoff << n
		if d := pause(header("Retry-After", junk), n+1); d < limit/2 || d > limit {
			t.Errorf("%q at failure %d gave %v", junk, n+1, d)
		}
	}
	if d := pause(nil, 1000); d < maxBackoff/2 || d > maxBackoff {
		t.Errorf("many failures gave %v", d)
	}
}

func TestTimeouts(t *testing.T) {
	const short = 150 * time.Millisecond
	t.Run("connect", func(t *testing.T) {
		t.Parallel()
		silent := httptest.NewUnstartedServer(nil) // listens, but never shakes hands
		s := adopt(t, silent)
		s.url = "https://" + silent.Listener.Addr().String()
		p := plan(t, false, s)
		p.Timeouts.Connect = short
		_, err := Call(t.Context(), p)
		if failure := wantError(t, err, 504, "connect_timeout"); failure.Attempts[0].Billable {
			t.Error("a request that was never sent is billable")
		}
	})
	t.Run("comments are not tokens", func(t *testing.T) {
		t.Parallel()
		p := plan(t, true, serveEvents(t, roleEvent, ": keep-alive\n\n"))
		p.Timeouts.FirstToken = short
		_, err := Call(t.Context(), p)
		if failure := wantError(t, err, 504, "first_token_timeout"); !failure.Attempts[0].Billable {
			t.Error("a call that timed out is not billable")
		}
	})
	t.Run("only the total binds a plain reply", func(t *testing.T) {
		t.Parallel()
		p := plan(t, false, serve(t, sim.Reply{FirstToken: 3 * short}, sim.Reply{FirstToken: never}))
		p.Timeouts = Timeouts{Connect: 2 * short, FirstToken: time.Millisecond, Stall: time.Millisecond}
		mustCall(t, p)
		p.Timeouts.Total, p.Retries = short, 5
		_, err := Call(t.Context(), p)
		if failure := wantError(t, err, 504, "total_timeout"); len(failure.Attempts) != 1 {
			t.Errorf("attempts: %+v", failure.Attempts)
		}
	})
	t.Run("falls back", func(t *testing.T) {
		t.Parallel()
		p := plan(t, true, serve(t, sim.Reply{FirstToken: never}), serve(t, sim.Reply{}))
		p.Timeouts.FirstToken = 3 * short
		if res := mustCall(t, p); res.Target != 1 || res.Retry < 3*short {
			t.Errorf("target %d after %v", res.Target, res.Retry)
		}
	})
}

func TestCallerLeaves(t *testing.T) {
	for name, reply := range map[string]sim.Reply{
		"during a call": {FirstToken: never},
		"during a wait": {Status: 429, Header: header("Retry-After", "9")},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			s := serveFunc(t, func(sim.Call) sim.Reply {
				time.AfterFunc(50*time.Millisecond, cancel)
				return reply
			})
			p := plan(t, true, s)
			p.Retries = 2
			_, err := Call(ctx, p)
			if _ = wantError(t, err, 499, "cancelled"); !errors.Is(err, context.Canceled) || s.Count() != 1 {
				t.Errorf("%v after %d calls", err, s.Count())
			}
		})
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestMessagesHoldNoSecrets(t *testing.T) {
	s := serve(t, sim.Reply{})
	s.url = strings.Replace(s.url, "//", "//user:hunter2@", 1) + "/?key=hunter3&path="
	p := plan(t, false, s)
	p.Transport = transportFunc(func(r *http.Request) (*http.Response, error) {
		return nil, fmt.Errorf("no route to %q with %s", r.URL, r.Header.Get("Authorization"))
	})
	_, err := Call(t.Context(), p)
	message := wantError(t, err, 502, "upstream_failed").Message
	if strings.Contains(message, "hunter") || strings.Contains(message, testKey) || !strings.Contains(message, "no route") {
		t.Error(message)
	}
}

func TestOversizedBodyIsRefusedUnread(t *testing.T) {
	p := plan(t, false, serve(t, sim.Reply{Raw: "{", Header: header("Content-Length", fmt.Sprint(maxBody+1))}))
	p.Retries = 2
	_, err := Call(t.Context(), p)
	if failure := wantError(t, err, 502, "reply_too_large"); len(failure.Attempts) != 1 {
		t.Errorf("attempts: %+v", failure.Attempts)
	}
}

func TestReportPutsDelaysInTheirStages(t *testing.T) {
	const delay = 60 * time.Millisecond
	ts := httptest.NewUnstartedServer(&sim.Provider{Reply: func(sim.Call) sim.Reply { return sim.Reply{FirstToken: delay} }})
	ts.EnableHTTP2 = true
	ts.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		time.Sleep(delay)
		return nil, nil
	}}
	ts.StartTLS()
	p := plan(t, true, serve(t, sim.Reply{Status: 503, FirstToken: delay}), adopt(t, ts))
	transport := p.Transport.(*http.Transport)
	transport.TLSClientConfig = ts.Client().Transport.(*http.Transport).TLSClientConfig
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		time.Sleep(delay)
		return dial(ctx, network, address)
	}

	began := time.Now()
	r := mustCall(t, p).Report
	took := time.Since(began)
	if min(r.Retry/2, r.Connect, r.TLS, r.Wait) < delay || r.Queue != 0 || r.DNS != 0 {
		t.Errorf("cold: %+v", r)
	}
	if sum := r.Queue + r.DNS + r.Connect + r.TLS + r.Wait + r.Retry; sum > took {
		t.Errorf("the stages add up to %v of %v", sum, took)
	}
	// The first stream is still open, so only HTTP/2 can share its connection.
	p.Targets = p.Targets[1:]
	if r = mustCall(t, p).Report; r.Connect+r.TLS+r.Retry != 0 || r.Wait < delay {
		t.Errorf("warm: %+v", r)
	}
}

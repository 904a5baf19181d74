//go:build unix

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
)

var kills = flag.Int("kills", 4, "how often TestKillsReviveNothingAndDamageNothing kills the daemon")

// useProvider gives the user a provider that keeps no record of its calls.
func (u *user) useProvider(p http.Handler) {
	server := httptest.NewServer(p)
	u.t.Cleanup(server.Close)
	u.env["OPENAI_BASE_URL"] = server.URL + "/v1"
}

// try is do for a daemon that may be gone, and for any goroutine.
func (w way) try(path string, body io.Reader, header http.Header) (response, error) {
	req, err := http.NewRequestWithContext(w.t.Context(), http.MethodPost, w.url+path, body)
	if err != nil {
		return response{}, err
	}
	if header != nil {
		req.Header = header
	}
	res, err := w.client.Do(req)
	if err != nil {
		return response{}, err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return response{res.StatusCode, res.Header, string(text)}, err
}

// A killTest asks a fixed set of tagged questions. Each answer holds its question and its call's
// number, which tells whether it was made before a purge.
type killTest struct {
	t        *testing.T
	provider sim.Provider
	purgedAt [killTags]atomic.Int64 // the calls made before the latest purge that succeeded

	purges, hits atomic.Int64
}

const killTags, killQuestions = 16, 512

func killAnswer(question string, call int) string {
	return strings.Repeat(fmt.Sprintf("%d %s ", call, question), 1000) // fills a memtable in 500 answers
}

// ask returns an error only if the daemon is gone.
func (k *killTest) ask(s *server, n int, control string) error {
	question, purgedAt := fmt.Sprint("Question ", n), k.purgedAt[n%killTags].Load()
	header := http.Header{"Sooner-Tags": {fmt.Sprint(n % killTags)}, "Cache-Control": {control}}
	res, err := s.try(chatPath, strings.NewReader(chatBody(smallModel, question, false)), header)
	if err != nil || res.status == http.StatusGatewayTimeout {
		return err
	}
	var answer openai.ChatCompletionResponse
	if json.Unmarshal([]byte(res.body), &answer) != nil || len(answer.Choices) != 1 {
		k.t.Errorf("%s: %d %.200s", question, res.status, res.body)
		return nil
	}
	var call int
	text := answer.Choices[0].Message.Content
	if _, _ = fmt.Sscan(text, &call); text != killAnswer(question, call) {
		k.t.Errorf("%s has a damaged answer: %.200s", question, text)
	} else if int64(call) <= purgedAt {
		k.t.Errorf("%s has the answer of call %d, which was purged after call %d", question, call, purgedAt)
	}
	if control == "only-if-cached" {
		k.hits.Add(1)
	}
	return nil
}

func (k *killTest) purge(s *server, tag int) error {
	calls := k.provider.Count()
	res, err := s.try("/sooner/invalidate", strings.NewReader(fmt.Sprintf(`{"tag": "%d"}`, tag)), nil)
	if err == nil && res.status != http.StatusOK {
		k.t.Errorf("purging: %d %s", res.status, res.body)
	} else if err == nil {
		k.purgedAt[tag].Store(int64(calls))
		k.purges.Add(1)
	}
	return err
}

// churn writes and purges until the daemon is gone, and returns once it has done some of each.
func (k *killTest) churn(s *server, rng *rand.Rand) (wait func()) {
	var callers sync.WaitGroup
	for range 2 {
		rng := rand.New(rand.NewPCG(rng.Uint64(), 0))
		callers.Go(func() {
			for k.ask(s, rng.IntN(killQuestions), "no-cache") == nil {
			}
		})
	}
	first, enough, purges := rng.IntN(killTags), k.provider.Count()+50+rng.IntN(200), k.purges.Load()
	callers.Go(func() {
		// Only a few tags a round, so that the others' entries are there to be damaged.
		for i := 0; k.purge(s, (first+i%3)%killTags) == nil; i++ {
			time.Sleep(2 * time.Millisecond)
		}
	})
	testenv.Eventually(k.t, "writes and purges", func() bool { return k.provider.Count() > enough && k.purges.Load() > purges+3 })
	return callers.Wait
}

func TestKillsReviveNothingAndDamageNothing(t *testing.T) {
	u, rng := newUser(t), rand.New(rand.NewPCG(8, 9))
	k := &killTest{t: t}
	k.provider.Reply = func(c sim.Call) sim.Reply { return sim.Reply{Text: killAnswer(c.Question, c.N)} }
	u.useProvider(&k.provider)
	within := func(d time.Duration) { time.Sleep(time.Duration(rng.Int64N(int64(d)))) }

	startUp, shutDown := 30*time.Millisecond, 30*time.Millisecond
	var landed [3]int // in start-up, at work, in shutdown
	for round := 0; !t.Failed(); round++ {
		if round%3 == 0 {
			starting := u.command("sooner", "serve")
			var printed strings.Builder
			starting.Stdout, starting.Stderr = &printed, &printed
			testenv.Must(t, starting.Start())
			within(startUp)
			testenv.Must(t, starting.Process.Kill())
			if _ = starting.Wait(); !socketLine.MatchString(printed.String()) {
				landed[0]++
			}
		}

		began := time.Now()
		s := u.serve()
		startUp = time.Since(began)
		for n := range killQuestions {
			testenv.Must(t, k.ask(s, n, "only-if-cached"))
		}
		equal(t, "/readyz", s.get("/readyz", nil).body, "ready\n")
		if landed[0]+landed[1]+landed[2] >= *kills {
			break
		}

		wait, phase := k.churn(s, rng), 1+round%2
		if phase == 2 {
			s.signal(syscall.SIGTERM)
			within(shutDown)
		}
		_ = s.cmd.Process.Kill() // it may have ended already
		if <-s.exited; s.cmd.ProcessState.Exited() {
			testenv.Must(t, s.exitErr)
			shutDown = shutDown * 2 / 3
		} else if landed[phase]++; phase == 2 { // so the kills reach the very end
			shutDown += shutDown / 8
		}
		wait()
	}
	t.Logf("%d kills in start-up, %d at work and %d in shutdown; %d answers, %d purges, %d hits checked after a restart",
		landed[0], landed[1], landed[2], k.provider.Count(), k.purges.Load(), k.hits.Load())
	if k.hits.Load() == 0 {
		t.Error("no entry outlived a kill, so nothing was checked")
	}
}

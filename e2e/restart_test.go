//go:build unix

package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

var (
	entries  = flag.Int("entries", 1000, "how many entries TestARestartServesAtOnce stores")
	keepData = flag.String("keep-data", "", "a data folder that TestARestartServesAtOnce fills once and then reuses")
)

func storedQuestion(n int) string { return fmt.Sprintf("What is in box number %d?", n) }

// canned is an upstream that costs next to nothing.
type canned struct{}

var cannedAnswer = `{"id":"chatcmpl-1","object":"chat.completion","created":1,"model":"` + smallModel + `","choices":[{"index":0,"message":` +
	`{"role":"assistant","content":"` + strings.Repeat("Some words. ", 30) + `"},"finish_reason":"stop"}],` +
	`"usage":{"prompt_tokens":10,"completion_tokens":90,"total_tokens":100}}`

func (canned) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(cannedAnswer)),
	}, nil
}

const largeSettings = "max_memory = \"8GiB\"\nmax_disk = \"32GiB\"\nttl = \"8760h\"\n"

func fill(t *testing.T, dir, upstream string) {
	r, err := router.New(router.Config{
		Upstream: upstream, Transport: canned{}, DataDir: dir, MaxMemory: 8 << 30, MaxDisk: 32 << 30, TTL: 8760 * time.Hour,
		Semantic: router.Semantic{Strictness: semcache.Off},
	})
	testenv.Must(t, err)
	for n := range *entries {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, chatPath, strings.NewReader(chatBody(smallModel, storedQuestion(n), false)))
		r.ServeHTTP(httptest.NewRecorder(), req)
		if n%5000 == 0 {
			testenv.Must(t, r.InvalidateTag("none")) // waits for the disk, which would otherwise drop writes
		}
	}
	testenv.Must(t, r.Close())
}

// The times that it logs count from exec. They are for reading, and pass or fail nothing.
func TestARestartServesAtOnce(t *testing.T) {
	u := newUser(t)
	dir := cmp.Or(*keepData, u.path("data"))
	// The upstream's address is in every key, so a kept folder keeps its address.
	note := filepath.Join(dir, "upstream")
	address, absent := os.ReadFile(note)
	l, err := net.Listen("tcp", cmp.Or(string(address), "127.0.0.1:0"))
	testenv.Must(t, err)
	provider := &httptest.Server{Listener: l, Config: &http.Server{Handler: &sim.Provider{}}}
	provider.Start()
	defer provider.Close()
	if u.env["OPENAI_BASE_URL"] = provider.URL + "/v1"; absent != nil {
		fill(t, dir, provider.URL+"/v1")
		testenv.Must(t, os.WriteFile(note, []byte(l.Addr().String()), 0o600))
	}

	config, socket := u.write("sooner.toml", largeSettings), u.path("sooner.sock")
	first := func(decision, question string) (took, cpu time.Duration) {
		cmd, w := u.command("sooner", "serve", "--config", config, "--socket", socket, "--data-dir", dir), way{t, daemon.NewClient(socket).Client, daemon.BaseURL, socket}
		began := time.Now()
		testenv.Must(t, cmd.Start())
		for _, err := os.Stat(socket); err != nil && time.Since(began) < testenv.Patience; _, err = os.Stat(socket) {
			time.Sleep(500 * time.Microsecond)
		}
		testenv.Eventually(t, "an answer", func() bool {
			res, err := w.try(chatPath, strings.NewReader(chatBody(smallModel, question, false)), http.Header{"Cache-Control": {"no-store"}})
			if err == nil {
				equal(t, question, res.header.Get("Sooner-Decision"), decision)
			}
			return err == nil
		})
		took = time.Since(began)
		testenv.Must(t, cmd.Process.Kill())
		_ = cmd.Wait()
		testenv.Must(t, os.Remove(socket))
		return took.Round(time.Millisecond), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Round(time.Millisecond)
	}
	runs := 1
	if *keepData != "" {
		runs = 15
	}
	var times [4][]time.Duration
	for i := range runs {
		forwarded, forwardedCPU := first("direct", question)
		hit, hitCPU := first("exact", storedQuestion(*entries*i/runs))
		for kind, d := range [...]time.Duration{forwarded, forwardedCPU, hit, hitCPU} {
			times[kind] = append(times[kind], d)
		}
	}
	for kind, name := range [...]string{"time to the first forwarded answer", "its CPU", "time to the first exact hit", "its CPU"} {
		slices.Sort(times[kind])
		t.Logf("%d entries, %s: least %v, median %v", *entries, name, times[kind][0], times[kind][runs/2])
	}
}

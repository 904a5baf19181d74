package e2e

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
)

var largeLimits = flag.Bool("large-limits", false, "also test the limits that take gigabytes to reach")

// serveCapped starts a daemon that dies if it asks for more memory. At the end of the test it must
// still answer, and what it used is logged.
func (u *user) serveCapped(t *testing.T, mebibytes int) (s *server, done func()) {
	s = u.start(u.command("sh", "-c", fmt.Sprintf("ulimit -d %d && exec sooner serve", mebibytes<<10)))
	return s, func() {
		equal(t, "/healthz", s.get("/healthz", nil).status, http.StatusOK)
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
		testenv.Must(t, err)
		s.stop()
		peak := decode[int](t, regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1])
		cpu := s.cmd.ProcessState.UserTime() + s.cmd.ProcessState.SystemTime()
		t.Logf("peak memory %d MiB under a cap of %d, CPU %v", peak>>10, mebibytes, cpu.Round(10*time.Millisecond))
	}
}

// raw sends a request's head and then its body, and reads the response meanwhile, as curl does.
func (s *server) raw(head string, body io.Reader) (status int, text string) {
	conn, err := net.Dial("unix", s.socket)
	if err != nil {
		return 0, err.Error()
	}
	defer conn.Close()
	go func() { _, _ = io.Copy(conn, io.MultiReader(strings.NewReader(head+"Host: sooner\r\n\r\n"), body)) }()
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0, err.Error()
	}
	data, _ := io.ReadAll(io.LimitReader(res.Body, 1000))
	return res.StatusCode, string(data)
}

// forEver reads as a text repeated without end.
type forEver struct{ text, rest string }

func (r *forEver) Read(p []byte) (int, error) {
	if r.rest == "" {
		r.rest = r.text
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func repeated(text string) io.Reader { return &forEver{text: strings.Repeat(text, 1+32<<10/len(text))} }

const postChat = "POST " + chatPath + " HTTP/1.1\r\n"

func sized(size int) string { return fmt.Sprintf("Content-Length: %d\r\n", size) }

func TestRequestsPastTheLimitsAreRefused(t *testing.T) {
	u := newUser(t)
	u.useProvider(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		n, _ := io.Copy(io.Discard, req.Body)
		fmt.Fprintf(w, "passed on %d bytes", n)
	}))
	s, done := u.serveCapped(t, 768)
	defer done()
	ask := chatBody(smallModel, question, false)
	for _, c := range []struct {
		name, head string
		body       io.Reader
		status     int
		says       string
	}{
		{"a declared terabyte", postChat + sized(1<<40), repeated(" "), 413, "100 MiB"},
		{"an endless body", postChat + "Transfer-Encoding: chunked\r\n", repeated(fmt.Sprintf("8000\r\n%32768s\r\n", "")), 413, "100 MiB"},
		{"an endless admin body", "POST /sooner/invalidate HTTP/1.1\r\n" + sized(1<<40), io.MultiReader(strings.NewReader(`{"tag":"`), repeated("a")), 400, "too large"},
		{"a long header", postChat + "X: " + strings.Repeat("a", 1<<20) + "\r\n", repeated(" "), 431, "Too Large"},
		{"many headers", postChat + strings.Repeat("X: a\r\n", 100_000), repeated(" "), 431, "Too Large"},
		{"many tags", postChat + sized(len(ask)) + "Sooner-Tags: " + strings.Trim(strings.ReplaceAll(fmt.Sprint(counting(65)), " ", ","), "[]") + "\r\n", strings.NewReader(ask), 400, "64"},
		{"a long tag", postChat + sized(len(ask)) + "Sooner-Tags: " + strings.Repeat("a", 257) + "\r\n", strings.NewReader(ask), 400, "256"},
		{"deep nesting", postChat + sized(5<<20), io.LimitReader(repeated(`{"a":`), 5<<20), 200, "passed on 5242880"},
	} {
		if status, text := s.raw(c.head, c.body); status != c.status || !strings.Contains(text, c.says) {
			t.Errorf("%s: %d %s; want %d with %q", c.name, status, text, c.status, c.says)
		}
	}
}

func counting(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func TestAnEndlessUpstreamIsCutOff(t *testing.T) {
	const json, events = "application/json", "text/event-stream"
	token := func(text string) string {
		return `data: {"choices":[{"index":0,"delta":{"content":"` + text + `"}}]}` + "\n\n"
	}
	for _, c := range []struct {
		name, kind, start, again string
		mebibytes                int
	}{
		{"body", json, `{"id":"`, "a", 1024},
		{"event", events, token("a") + "data: ", "a", 512},
		{"preamble", events, "", ":\n\n", 512},
		{"comments", events, token("a"), ":\n\n", 2048},
		{"small tokens", events, "", token("a"), 2048},
		{"large tokens", events, "", token(strings.Repeat("a", 10_000)), 2048},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.mebibytes > 1024 && !*largeLimits {
				t.Skip("needs -large-limits")
			}
			u := newUser(t)
			u.useProvider(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.kind)
				_, _ = io.Copy(w, io.MultiReader(strings.NewReader(c.start), repeated(c.again)))
			}))
			u.write("config/sooner/sooner.toml", "retries = 0")
			s, done := u.serveCapped(t, c.mebibytes)
			defer done()
			res := s.open(http.MethodPost, chatPath, chatBody(smallModel, question, c.kind == events), nil)
			defer res.Body.Close()
			var end tail
			if _, err := io.Copy(&end, res.Body); err == nil && res.StatusCode != http.StatusBadGateway {
				t.Errorf("it looks whole: %s", res.Status)
			}
			mentions(t, string(end), "large")
		})
	}
}

// tail keeps the last of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 500
	*t = append((*t)[max(len(*t)-kept, 0):], p[max(len(p)-kept, 0):]...)
	return len(p), nil
}

func TestManyLargeBodiesAtOnce(t *testing.T) {
	if !*largeLimits {
		t.Skip("needs -large-limits")
	}
	const callers, size = 64, 96 << 20
	u := newUser(t)
	u.useProvider(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		req.Body = io.NopCloser(strings.NewReader(chatBody(smallModel, question, false)))
		new(sim.Provider).ServeHTTP(w, req)
	}))
	s, done := u.serveCapped(t, 4096)
	defer done()
	var sending sync.WaitGroup
	statuses := make(chan int, callers)
	for n := range callers {
		sending.Go(func() {
			start, end, _ := strings.Cut(chatBody(smallModel, fmt.Sprint(n, "…"), false), "…")
			body := io.MultiReader(strings.NewReader(start), io.LimitReader(repeated("a "), size), strings.NewReader(end))
			status, _ := s.raw(postChat+sized(len(start)+size+len(end)), body)
			statuses <- status
		})
	}
	s.expect("direct", smallModel, question, nil)
	sending.Wait()
	counts := map[int]int{}
	for range callers {
		counts[<-statuses]++
	}
	t.Log("statuses:", counts)
	if counts[http.StatusOK] == 0 || counts[http.StatusOK]+counts[http.StatusServiceUnavailable] != callers {
		t.Error("want each answered, or told to try again")
	}
}

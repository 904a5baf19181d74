//go:build unix

package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/testenv"
)

// A server is a running `sooner serve`. Its own methods call it on its socket.
type server struct {
	way
	tcp way

	cmd     *exec.Cmd
	log     string // a file, which unlike a pipe is complete as soon as the daemon has written
	exited  chan struct{}
	exitErr error
}

var (
	socketLine = regexp.MustCompile(`serving on (.+)\n`)
	tcpLine    = regexp.MustCompile(`OPENAI_BASE_URL=(http://\S+)/v1`)
	warning    = regexp.MustCompile(`level=WARN`)
)

// serve starts a daemon and waits until it is ready.
func (u *user) serve(flags ...[]string) *server {
	u.t.Helper()
	s := u.start(u.command("sooner", append([]string{"serve"}, slices.Concat(flags...)...)...))
	s.awaitReady()
	return s
}

// start starts a daemon, and learns its addresses from what it prints.
func (u *user) start(cmd *exec.Cmd) *server {
	t := u.t
	t.Helper()
	log, err := os.CreateTemp(u.home, "log")
	testenv.Must(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	testenv.Must(t, cmd.Start())
	s := &server{way: way{t: t}, cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		s.exitErr = cmd.Wait()
		close(s.exited)
	}()
	t.Cleanup(func() {
		if <-s.exited; t.Failed() {
			t.Logf("%s printed:\n%s", cmd, s.printed())
		}
	})

	testenv.Eventually(t, "the daemon's banner", func() bool {
		select {
		case <-s.exited:
			t.Fatalf("the daemon ended: %v", s.exitErr)
		default:
		}
		return socketLine.MatchString(s.printed())
	})
	socket := socketLine.FindStringSubmatch(s.printed())[1]
	s.way = way{t, daemon.NewClient(socket).Client, daemon.BaseURL, socket}
	equal(t, "/healthz", s.get("/healthz", nil).status, http.StatusOK)
	if m := tcpLine.FindStringSubmatch(s.printed()); m != nil {
		s.tcp = way{t, &http.Client{Transport: &http.Transport{}}, m[1], ""}
	}
	return s
}

func (s *server) awaitReady() {
	s.t.Helper()
	testenv.Eventually(s.t, "/readyz", func() bool { return s.get("/readyz", nil).status == http.StatusOK })
}

func (s *server) printed() string {
	text, err := os.ReadFile(s.log)
	testenv.Must(s.t, err)
	return string(text)
}

func (s *server) signal(signal syscall.Signal) { testenv.Must(s.t, s.cmd.Process.Signal(signal)) }

// stop asks the daemon to end, which it must do cleanly.
func (s *server) stop() {
	s.t.Helper()
	s.signal(syscall.SIGTERM)
	<-s.exited
	testenv.Must(s.t, s.exitErr)
}

func (s *server) kill() {
	s.signal(syscall.SIGKILL)
	<-s.exited
}

// A way leads to a daemon, by its socket or by TCP.
type way struct {
	t      *testing.T
	client *http.Client
	url    string
	socket string // "" for TCP
}

type response struct {
	status int
	header http.Header
	body   string
}

func (w way) open(method, path, body string, header http.Header) *http.Response {
	w.t.Helper()
	req, err := http.NewRequestWithContext(w.t.Context(), method, w.url+path, strings.NewReader(body))
	testenv.Must(w.t, err)
	if header != nil {
		req.Header = header
	}
	res, err := w.client.Do(req)
	testenv.Must(w.t, err)
	return res
}

func (w way) do(method, path, body string, header http.Header) response {
	w.t.Helper()
	res := w.open(method, path, body, header)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	testenv.Must(w.t, err)
	return response{res.StatusCode, res.Header, string(text)}
}

func (w way) get(path string, header http.Header) response {
	w.t.Helper()
	return w.do(http.MethodGet, path, "", header)
}

func (w way) post(path, body string, header http.Header) response {
	w.t.Helper()
	return w.do(http.MethodPost, path, body, header)
}

const chatPath = "/v1/chat/completions"

func chatBody(model, question string, stream bool) string {
	body, _ := json.Marshal(openai.ChatCompletionRequest{
		Model: model, Stream: stream, Messages: []openai.ChatCompletionMessage{{Role: "user", Content: question}},
	})
	return string(body)
}

func (w way) chat(model, question string, header http.Header) response {
	w.t.Helper()
	return w.post(chatPath, chatBody(model, question, false), header)
}

// expect asks a question that must be answered, and in the given way.
func (w way) expect(decision, model, question string, header http.Header) openai.ChatCompletionResponse {
	w.t.Helper()
	res := w.chat(model, question, header)
	if got := res.header.Get("Sooner-Decision"); got != decision || res.status != http.StatusOK {
		w.t.Fatalf("%q: %d, %s (%s); want %s\n%s", question, res.status, got, res.header.Get("Sooner-Reason"), decision, res.body)
	}
	return decode[openai.ChatCompletionResponse](w.t, res.body)
}

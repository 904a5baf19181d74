package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

func TestViewsOfADaemon(t *testing.T) {
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	provider := &sim.Provider{}
	upstream := httptest.NewServer(provider)
	defer upstream.Close()
	dir, err := os.MkdirTemp("", "sooner") // short enough for a socket
	ok(err)
	defer os.RemoveAll(dir)
	quiet, socket := slog.New(slog.DiscardHandler), filepath.Join(dir, "s")
	config := router.Config{Upstream: upstream.URL + "/v1", Small: "mini", Large: "maxi", DataDir: dir, Logger: quiet, Semantic: router.Semantic{Strictness: semcache.Off}}
	serve := func() (stop func()) {
		r, err := router.New(config)
		ok(err)
		d, err := daemon.Listen(socket, "", "")
		ok(err)
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- d.Serve(ctx, r, quiet) }()
		return func() { cancel(); ok(<-ended); ok(r.Close()) }
	}
	// sooner runs a command, and interrupts it at the first line for which enough is true.
	sooner := func(enough func(line string) bool, args ...string) string {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		cli, err := kong.Must(&commands{}, kong.BindTo(ctx, (*context.Context)(nil))).Parse(append(args, "--socket", socket))
		ok(err)
		read, write, err := os.Pipe()
		ok(err)
		defer read.Close()
		defer func(real *os.File) { os.Stdout = real }(os.Stdout)
		os.Stdout = write
		ended := make(chan error, 1)
		go func() { ended <- cli.Run(); write.Close() }()
		var out strings.Builder
		for lines := bufio.NewScanner(read); lines.Scan(); {
			if out.WriteString(lines.Text() + "\n"); enough != nil && enough(lines.Text()) {
				interrupt()
			}
		}
		if err := <-ended; err != nil {
			return "error: " + err.Error()
		}
		return out.String()
	}
	expect := func(pattern string, args ...string) {
		t.Helper()
		if out := sooner(nil, args...); !regexp.MustCompile("(?s)" + pattern).MatchString(out) {
			t.Errorf("sooner %v: no %s in:\n%s", args, pattern, out)
		}
	}

	stop := serve()
	defer func() { stop() }()
	expect("No requests since", "stats")
	expect("error: there is no decision yet", "explain")
	expect("would be +a miss, sent to the small model.*No model was called", "explain", "Hello", "there")

	t.Setenv("SOONER_API_KEY", "a-key")
	client := openai.DefaultConfig("a-key")
	client.BaseURL, client.HTTPClient = daemon.BaseURL+"/v1", daemon.NewClient(socket)
	var id string
	for range 2 {
		res, err := openai.NewClientWithConfig(client).CreateChatCompletion(t.Context(),
			openai.ChatCompletionRequest{Model: "auto", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "Hello there"}}})
		ok(err)
		id += res.Header().Get("Sooner-Id")
	}
	id = id[:len(id)/2]
	expect("would be +a hit in the exact cache", "explain", "Hello there")
	expect("It was +a hit in the exact cache", "explain")
	expect("error: no such decision", "explain", id[1:])
	expect(`50\.0%.*all misses +1 .*model mini +1 .*all hits +1 .*wait +1 `, "stats", "--by", "model")
	expect("error: last must be", "stats", "--last", "soon")

	frames := 0
	sooner(func(line string) bool { frames += strings.Count(line, "Hit rate"); return frames == 2 }, "stats", "--live")
	var bridged router.Stats
	sooner(func(line string) bool {
		link := regexp.MustCompile(`(http://.*)#token=(\w+)`).FindStringSubmatch(line)
		if link != nil {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, link[1]+"stats", nil)
			req.Header.Set("Authorization", "Bearer "+link[2])
			res, err := http.DefaultClient.Do(req)
			ok(err)
			defer res.Body.Close()
			body, _ := io.ReadAll(res.Body)
			ok(json.Unmarshal(body, &bridged))
		}
		return true
	}, "dashboard", "--no-browser")
	if frames != 2 || bridged.Requests != 2 || provider.Count() != 1 {
		t.Errorf("%d frames, %d requests over the bridge and %d upstream calls", frames, bridged.Requests, provider.Count())
	}

	stop()
	stop = serve()
	expect(id+".*sent to the small model.*wait .*[█▏]", "explain", strings.ToUpper(id))
	expect(`Requests +2 .*all misses +1 `, "stats", "--last", "1h")
	expect(`"requests": 2,`, "stats", "--json")
}

// Command floor measures the daemon's CPU per request on its socket, beside the least that Go can do:
// a bare net/http handler for a hit, and a tuned ReverseProxy for a pass-through. Each server is its
// own process, and they take turns. It needs Linux.
//
//	go build ./cmd/sooner && go run ./bench/peers/floor ./sooner
package main

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sooner-llm/sooner/internal/upstream"
	"golang.org/x/sync/errgroup"
)

var (
	size        = flag.Int("bytes", 1000, "size of a request")
	connections = flag.Int("connections", 32, "callers at once")
	requests    = flag.Int("requests", 30000, "in each round")
	rounds      = flag.Int("rounds", 7, "the median round counts")
	role        = flag.String("role", "", "internal: the server that this process is")
)

var answer = []byte(`{"id":"chatcmpl-1","object":"chat.completion","created":1,"model":"gpt-6-luna","choices":[{"index":0,"message":{"role":"assistant","content":"` +
	strings.Repeat("An answer. ", 60) + `"},"finish_reason":"stop"}],"usage":{"prompt_tokens":250,"completion_tokens":180,"total_tokens":430}}`)

func bare(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(answer)
}

type buffers struct{ sync.Pool }

func (b *buffers) Get() []byte    { return b.Pool.Get().(*[32 << 10]byte)[:] }
func (b *buffers) Put(buf []byte) { b.Pool.Put((*[32 << 10]byte)(buf)) }

func serve(socket, provider string) error {
	l, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	if *role == "bare" {
		return http.Serve(l, http.HandlerFunc(bare))
	}
	target, err := url.Parse(provider)
	if err != nil {
		return err
	}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: upstream.NewTransport(),
		BufferPool: &buffers{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
	}
	// Read first, or the proxy cuts some responses short.
	return http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
}

func main() {
	flag.Parse()
	if *role != "" {
		log.Fatal(serve(flag.Arg(0), flag.Arg(1)))
	}
	if err := measure(flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

type contender struct {
	name, server string
	header, want string // an extra header to send, and the Sooner-Decision to expect
	floor        int    // the contender that it is compared with
	cpu          []float64
}

func measure(binary string) error {
	dir, err := os.MkdirTemp("", "floor")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { _ = http.Serve(l, http.HandlerFunc(bare)) }()
	provider, socket := "http://"+l.Addr().String(), func(name string) string { return filepath.Join(dir, name) }

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	servers := map[string]*exec.Cmd{
		"bare":  exec.CommandContext(ctx, os.Args[0], "-role", "bare", socket("bare")),
		"proxy": exec.CommandContext(ctx, os.Args[0], "-role", "proxy", socket("proxy"), provider),
		"sooner": exec.CommandContext(ctx, binary, "serve", "--socket", socket("sooner"), "--data-dir", socket("data"),
			"--upstream", provider+"/v1", "--strictness", "off"),
	}
	for name, server := range servers {
		server.Stderr = os.Stderr
		if err := server.Start(); err != nil {
			return fmt.Errorf("starting %s: %w", name, err)
		}
		defer func() { stop(); _ = server.Wait() }()
	}
	for name := range servers {
		for tries := 0; drive(socket(name), "", "", 1, 1) != nil; tries++ {
			if time.Sleep(100 * time.Millisecond); tries == 300 {
				return fmt.Errorf("%s did not start", name)
			}
		}
	}

	contenders := []contender{
		{name: "bare handler", server: "bare"},
		{name: "exact hit", server: "sooner", want: "exact"},
		{name: "ReverseProxy", server: "proxy", floor: 2},
		{name: "pass-through", server: "sooner", header: "Cache-Control: no-cache, no-store\r\n", want: "direct", floor: 2},
		{name: "miss, stored", server: "sooner", header: "Cache-Control: no-cache\r\n", want: "direct", floor: 2},
	}
	for range *rounds {
		for i := range contenders {
			c, each := &contenders[i], max(*requests / *connections, 1)
			pid := servers[c.server].Process.Pid
			before := cpuOf(pid)
			if err := drive(socket(c.server), c.header, c.want, *connections, each); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			time.Sleep(300 * time.Millisecond) // what it writes in the background counts too
			c.cpu = append(c.cpu, (cpuOf(pid)-before).Seconds()*1e6/float64(each**connections))
		}
	}
	for _, c := range contenders {
		ratios := make([]float64, *rounds)
		for round, cpu := range c.cpu {
			ratios[round] = cpu / contenders[c.floor].cpu[round]
		}
		fmt.Printf("%-14s %8.1f µs of CPU  %.2f× %s\n", c.name, median(c.cpu), median(ratios), contenders[c.floor].name)
	}
	return nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// cpuOf sums the time that a process's threads have run, in user and kernel mode.
func cpuOf(pid int) (sum time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		text, _ := os.ReadFile(thread)
		field, _, _ := strings.Cut(string(text), " ")
		nanoseconds, _ := strconv.ParseInt(field, 10, 64)
		sum += time.Duration(nanoseconds)
	}
	return sum
}

// drive sends requests down several connections, with few headers, which favours the floors.
func drive(socket, header, want string, connections, each int) error {
	body := `{"model":"gpt-6-luna","temperature":0,"messages":[{"role":"system","content":"` + strings.Repeat("Be helpful. ", max(*size-150, 0)/12) +
		`"},{"role":"user","content":"Why is the sky blue?"}]}`
	request := fmt.Appendf(nil, "POST /v1/chat/completions HTTP/1.1\r\nHost: sooner\r\nAuthorization: Bearer a-key\r\nUser-Agent: floor\r\n"+
		"Content-Type: application/json\r\n%sContent-Length: %d\r\n\r\n%s", header, len(body), body)
	var callers errgroup.Group
	for range connections {
		callers.Go(func() error {
			conn, err := net.Dial("unix", socket)
			if err != nil {
				return err
			}
			defer conn.Close()
			responses := bufio.NewReader(conn)
			for range each {
				if _, err := conn.Write(request); err != nil {
					return err
				}
				res, err := http.ReadResponse(responses, nil)
				if err != nil {
					return err
				}
				n, err := io.Copy(io.Discard, res.Body)
				if got := res.Header.Get("Sooner-Decision"); err != nil || res.StatusCode != http.StatusOK || n < int64(len(answer)) || want != "" && got != want {
					return fmt.Errorf("got %s, %q, %d bytes: %w", res.Status, got, n, err)
				}
			}
			return nil
		})
	}
	return callers.Wait()
}

//go:build linux

package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/semcache"
)

func newBenchmark(t *testing.T) *benchmark {
	server := httptest.NewServer(&provider{})
	t.Cleanup(server.Close)
	b := &benchmark{
		work: t.TempDir(), options: options{Rounds: 1}, provider: server.URL,
		servers: map[string]*process{"provider": {address: server.Listener.Addr().String()}},
	}
	t.Cleanup(func() { b.stopFrom(0) })
	return b
}

func TestThePackagePassesTheChecks(t *testing.T) {
	b := newBenchmark(t)
	loads := []load{usual(uncached).callers(2).streamed(), usual(unread).callers(2), usual(storedMiss).callers(2)}
	for _, a := range dialects {
		loads = append(loads, usual(exactHit).callers(2).in(a).streamed())
	}
	table, err := b.race(t.Context(), t.Name(), loads, b.library(t.Context(), semcache.Off))
	if err != nil {
		t.Fatal(err)
	}
	for i, c := range table.Cells {
		if c.CPU <= 0 || c.P50 <= 0 || (c.FirstToken > 0) != loads[i].stream {
			t.Errorf("got %+v", c)
		}
	}
}

func TestCheatsAreCaught(t *testing.T) {
	for _, c := range []struct {
		name, want string
		load       load
		serve      func(forward http.Handler) http.HandlerFunc
	}{
		{"a hit that calls", "called 8 times, want 0", usual(exactHit), func(f http.Handler) http.HandlerFunc { return f.ServeHTTP }},
		{"a miss that is not stored", "called 1 times, want 0", usual(storedMiss), func(f http.Handler) http.HandlerFunc { return f.ServeHTTP }},
		{"another's answer", "ticket 000000000", usual(exactHit), func(http.Handler) http.HandlerFunc { return bare }},
		{"half a stream", `got 200 OK, "The parcel`, usual(uncached).streamed(), func(f http.Handler) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				whole := httptest.NewRecorder()
				f.ServeHTTP(whole, r)
				_, _ = w.Write(bytes.Join(bytes.SplitAfter(whole.Body.Bytes(), []byte("\n\n"))[:20], nil))
			}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBenchmark(t)
			target, _ := url.Parse(b.provider)
			cheat := httptest.NewServer(c.serve(proxy(target)))
			defer cheat.Close()
			at := endpoint{process: &process{}, network: "tcp", address: cheat.Listener.Addr().String()}
			err := b.turn(t.Context(), &entrant{endpoint: at, load: c.load.callers(2), count: 8})
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestAChildsCPUCounts(t *testing.T) {
	child := exec.CommandContext(t.Context(), "cat")
	input, _ := child.StdinPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = input.Close(); _ = child.Wait() }()
	if !slices.Contains(family(os.Getpid()), child.Process.Pid) {
		t.Error("the child is not in the family")
	}
	p := process{pids: []int{child.Process.Pid}}
	before := p.cpu()
	if _, err := io.WriteString(input, strings.Repeat("x", 1<<20)); err != nil {
		t.Fatal(err)
	}
	if spent := p.settledCPU() - before; spent <= 0 || spent > time.Second {
		t.Errorf("copying a megabyte took %v", spent)
	}
}

func TestTargetsAreJudgedOnTotals(t *testing.T) {
	var (
		table table
		text  strings.Builder
	)
	table.aim("steady", 1.5, series{14, 14, 14}, series{10, 10, 10})
	table.aim("one slow round", 1.5, series{14, 14, 32}, series{10, 10, 10})
	table.print(&text)
	for _, want := range []string{"| steady | 1.4 | 1.4 to 1.4 | 1.5 | met |", "| one slow round | 2 | 1.4 to 3.2 | 1.5 | missed |"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in:\n%s", want, &text)
		}
	}
}

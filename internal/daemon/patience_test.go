//go:build unix

package daemon

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

func shortSocket(t *testing.T) string {
	dir, err := os.MkdirTemp("", "daemon") // the path of t.TempDir is too long
	testenv.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

// serveWith starts a daemon whose patience is the usual but for what change does, and returns its socket.
func serveWith(t *testing.T, upstream http.Handler, change func(*patience)) string {
	t.Parallel()
	provider := httptest.NewServer(upstream)
	t.Cleanup(provider.Close)
	log := slog.New(slog.DiscardHandler)
	r, err := router.New(router.Config{Upstream: provider.URL + "/v1", Logger: log, Semantic: router.Semantic{Strictness: semcache.Off}})
	testenv.Must(t, err)
	socket := shortSocket(t)
	d, err := Listen(socket, "", "")
	testenv.Must(t, err)
	change(&d.patience)
	var serving sync.WaitGroup
	serving.Go(func() { _ = d.Serve(t.Context(), r, log) })
	t.Cleanup(func() { serving.Wait(); r.Close() })
	return socket
}

// begin opens a connection and sends the start of a request.
func begin(t *testing.T, socket, format string, args ...any) net.Conn {
	conn, err := net.Dial("unix", socket)
	testenv.Must(t, err)
	context.AfterFunc(t.Context(), func() { conn.Close() })
	testenv.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = fmt.Fprintf(conn, format, args...)
	testenv.Must(t, err)
	return conn
}

func wantResponse(t *testing.T, conn net.Conn, status int, text string) {
	t.Helper()
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testenv.Must(t, err)
	defer res.Body.Close()
	if body, err := io.ReadAll(res.Body); err != nil || res.StatusCode != status || !strings.Contains(string(body), text) {
		t.Fatalf("got %d %.300s, %v; want %d with %q", res.StatusCode, body, err, status, text)
	}
}

const (
	chatHead = "POST /v1/chat/completions HTTP/1.1\r\nHost: sooner\r\n"
	withSize = chatHead + "Content-Length: %d\r\n\r\n%s"
	plainAsk = `{"model":"m","messages":[{"role":"user","content":"Why?"}]}`
	brief    = 200 * time.Millisecond
)

func TestACallerWhoWithholdsARequestIsDropped(t *testing.T) {
	socket := serveWith(t, &sim.Provider{}, func(p *patience) { p.header, p.body = 5*brief, brief })
	noHeaders := begin(t, socket, chatHead)
	noBody := begin(t, socket, withSize, 1000, "{")
	unreadBody := begin(t, socket, "POST /nowhere HTTP/1.1\r\nHost: sooner\r\nContent-Length: 9\r\n\r\n")
	trickle := begin(t, socket, withSize, 1<<20, "{")
	go func() {
		for err := error(nil); err == nil; time.Sleep(brief / 20) {
			_, err = io.WriteString(trickle, " ")
		}
	}()
	wantResponse(t, trickle, http.StatusBadRequest, "too slow")
	wantResponse(t, noBody, http.StatusBadRequest, "too slow")
	wantResponse(t, unreadBody, http.StatusNotFound, "")
	_, err := io.ReadAll(noHeaders)
	testenv.Must(t, err)
}

func TestASlowUpstreamIsNotTheCallersFault(t *testing.T) {
	provider := &sim.Provider{Reply: func(sim.Call) sim.Reply { return sim.Reply{Text: "Because."} }}
	slow := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		time.Sleep(15 * brief)
		if req.URL.Path != "/v1/files" {
			provider.ServeHTTP(w, req)
			return
		}
		n, _ := io.Copy(io.Discard, req.Body)
		fmt.Fprint(w, n)
	})
	socket := serveWith(t, slow, func(p *patience) { p.body, p.reader = 10*brief, 10*brief })
	ask := begin(t, socket, withSize, len(plainAsk), plainAsk)
	const size = 16 << 20 // more than the sockets hold
	upload := begin(t, socket, "POST /v1/files HTTP/1.1\r\nHost: sooner\r\nContent-Length: %d\r\n\r\n%s", size, make([]byte, size))
	wantResponse(t, ask, http.StatusOK, "Because.")
	wantResponse(t, upload, http.StatusOK, fmt.Sprint(size))
}

func TestACallerWhoStopsReadingLosesTheCall(t *testing.T) {
	ended := make(chan struct{})
	endless := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for ; req.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			fmt.Fprintf(w, `data: {"choices":[{"index":0,"delta":{"content":"%10000s"}}]}`+"\n\n", "")
		}
		ended <- struct{}{}
	})
	socket := serveWith(t, endless, func(p *patience) { p.reader = brief })
	ask := strings.Replace(plainAsk, "{", `{"stream":true,`, 1)
	for _, path := range []string{"chat/completions", "passed/on"} {
		begin(t, socket, strings.Replace(withSize, "chat/completions", path, 1), len(ask), ask)
		select {
		case <-ended:
		case <-time.After(time.Minute):
			t.Fatalf("the call to %s goes on", path)
		}
	}
}

func TestLargeBodiesShareTheirRoom(t *testing.T) {
	upstream := http.NewServeMux()
	upstream.Handle("/", &sim.Provider{})
	upstream.HandleFunc("/v1/files", func(_ http.ResponseWriter, req *http.Request) { _, _ = io.Copy(io.Discard, req.Body) })
	socket := serveWith(t, upstream, func(p *patience) { p.room = brief })
	var holders []net.Conn
	for range 8 {
		conn := begin(t, socket, chatHead+"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", bodyRoom/8)
		wantResponse(t, conn, http.StatusContinue, "")
		holders = append(holders, conn)
	}
	large := plainAsk + strings.Repeat(" ", bodyStep+9000)
	chunked := func() net.Conn {
		return begin(t, socket, chatHead+"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n1\r\n \r\n0\r\n\r\n", len(large)+bodyStep/2, large+strings.Repeat(" ", bodyStep/2))
	}
	wantResponse(t, begin(t, socket, withSize, len(large), large), http.StatusServiceUnavailable, "try again")
	wantResponse(t, chunked(), http.StatusServiceUnavailable, "try again")
	at := func(path string) net.Conn {
		return begin(t, socket, strings.Replace(withSize, "v1/chat/completions", path, 1), len(large), large)
	}
	wantResponse(t, at("sooner/lookup"), http.StatusServiceUnavailable, "try again")
	wantResponse(t, at("v1/messages/count_tokens"), http.StatusServiceUnavailable, "try again")
	wantResponse(t, at("v1/files"), http.StatusOK, "") // it is streamed on
	wantResponse(t, begin(t, socket, withSize, len(plainAsk), plainAsk), http.StatusOK, "")

	for _, conn := range holders[:2] {
		testenv.Must(t, conn.(halfCloser).CloseWrite())
		wantResponse(t, conn, http.StatusBadRequest, "")
	}
	for range 3 { // each gives its room back
		wantResponse(t, begin(t, socket, withSize, len(large), large), http.StatusOK, "")
		wantResponse(t, chunked(), http.StatusOK, "")
	}
}

func TestOneOfManyTakesAStaleSocket(t *testing.T) {
	socket := shortSocket(t)
	for range 50 {
		stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
		testenv.Must(t, err)
		stale.SetUnlinkOnClose(false)
		stale.Close()
		var starting sync.WaitGroup
		var winner atomic.Pointer[Daemon]
		for range 8 {
			starting.Go(func() {
				d, err := Listen(socket, "", "")
				if err == nil && winner.Swap(d) != nil || err != nil && !strings.Contains(err.Error(), "already serving") {
					t.Errorf("a second daemon got %v", err)
				}
			})
		}
		starting.Wait()
		winner.Load().Close()
	}
}

func TestAQuietConnectionIsNotCut(t *testing.T) {
	provider := &sim.Provider{Reply: func(sim.Call) sim.Reply { return sim.Reply{Text: "Because."} }}
	echo := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Upgrade") == "" {
			provider.ServeHTTP(w, req)
		} else if conn, rest, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(conn, rest) // until the caller leaves
		}
	})
	socket := serveWith(t, echo, func(p *patience) { p.header, p.body, p.reader = 10*brief, 10*brief, brief })
	kept := begin(t, socket, withSize, len(plainAsk), plainAsk)
	wantResponse(t, kept, http.StatusOK, "Because.")
	upgraded := begin(t, socket, withSize, len(plainAsk), plainAsk)
	wantResponse(t, upgraded, http.StatusOK, "Because.")
	fmt.Fprint(upgraded, "GET /v1/realtime HTTP/1.1\r\nHost: sooner\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	wantResponse(t, upgraded, http.StatusSwitchingProtocols, "")

	time.Sleep(15 * brief)
	fmt.Fprintf(kept, withSize, len(plainAsk), plainAsk)
	wantResponse(t, kept, http.StatusOK, "Because.")
	fmt.Fprint(upgraded, "ping")
	_, err := io.ReadFull(upgraded, make([]byte, len("ping")))
	testenv.Must(t, err)
}

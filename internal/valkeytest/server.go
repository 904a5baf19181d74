// Package valkeytest starts real Valkey or Redis servers for tests.
package valkeytest

import (
	"cmp"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/valkey-io/valkey-go"
)

// A Server listens on loopback. It saves nothing unless told to, and stops with its test.
type Server struct {
	Addr string

	tb      testing.TB
	dir     string
	args    []string
	process *exec.Cmd
}

// Start runs valkey-server, or else redis-server, or the program that SOONER_TEST_VALKEY names. The
// arguments are settings, as in "--maxmemory", "1mb".
func Start(tb testing.TB, args ...string) *Server {
	tb.Helper()
	valkeyPath, _ := exec.LookPath("valkey-server")
	redisPath, _ := exec.LookPath("redis-server")
	program := cmp.Or(os.Getenv("SOONER_TEST_VALKEY"), valkeyPath, redisPath)
	if program == "" {
		testenv.Missing(tb, "neither valkey-server nor redis-server is installed")
	}
	port := FreePort(tb)
	s := &Server{Addr: "127.0.0.1:" + port, tb: tb, dir: tb.TempDir()}
	s.args = slices.Concat([]string{program}, args, []string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--logfile", "log"})
	tb.Cleanup(s.Kill)
	s.Restart()
	return s
}

// FreePort returns a port on loopback that was free just now.
func FreePort(tb testing.TB) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

// URL is the server's, with no parameters.
func (s *Server) URL() string { return "valkey://" + s.Addr }

// Kill stops the server as a crash would.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill() // it may have stopped by itself
		_ = s.process.Wait()
		s.process = nil
	}
}

// Restart kills the server and starts it again, on the same port and with whatever it has saved.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Kill()
	s.process = exec.Command(s.args[0], s.args[1:]...)
	s.process.Dir = s.dir
	if err := s.process.Start(); err != nil {
		s.tb.Fatal(err)
	}
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		_, err := s.try("PING")
		if err == nil || strings.Contains(err.Error(), "NOAUTH") {
			return
		} else if time.Now().After(deadline) {
			log, _ := os.ReadFile(s.dir + "/log")
			s.tb.Fatalf("the server did not start: %v\n%s", err, log)
		}
	}
}

// Do runs a command, which must succeed.
func (s *Server) Do(words ...string) *valkey.ValkeyMessage {
	s.tb.Helper()
	reply, err := s.try(words...)
	if err != nil {
		s.tb.Fatalf("%s: %v", words[0], err)
	}
	return &reply
}

func (s *Server) try(words ...string) (valkey.ValkeyMessage, error) {
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{s.Addr}, ForceSingleClient: true, DisableCache: true, DisableRetry: true})
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return valkey.ValkeyMessage{}, err
	}
	return client.Do(s.tb.Context(), client.B().Arbitrary(words...).Build()).ToMessage()
}

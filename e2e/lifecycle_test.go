//go:build unix

package e2e

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
)

func TestASecondDaemonLeavesTheFirstAlone(t *testing.T) {
	u := newUser(t)
	s := u.serve(routed, onTCP)
	u.ask("small", question)

	u.refused("already serving", "serve")
	u.refused("--data-dir", "serve", "--socket", "other.sock")
	u.refused("in use", "serve", "--socket", "other.sock", "--data-dir", "other", "--listen", strings.TrimPrefix(s.tcp.url, "http://"))
	u.ask("exact", question)
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	u := newUser(t)
	s := u.serve()
	s.kill()
	_, err := os.Lstat(s.socket)
	testenv.Must(t, err)
	u.refused("no daemon", "stats")
	u.serve().expect("direct", smallModel, question, nil)

	notes := u.write("notes.txt", "mine")
	u.refused("not a socket", "serve", "--socket", notes)
	text, err := os.ReadFile(notes)
	testenv.Must(t, err)
	equal(t, "the file", string(text), "mine")
	u.refused("shorter", "serve", "--socket", strings.Repeat("x", 120))
}

// openHeldStream returns a stream that has given its first word and waits for the provider's gate.
func openHeldStream(t *testing.T, w way) io.Reader {
	t.Helper()
	res := w.open(http.MethodPost, chatPath, chatBody(smallModel, getsHeld, true), nil)
	t.Cleanup(func() { res.Body.Close() })
	stream := bufio.NewReader(res.Body)
	for line := ""; !strings.Contains(line, "Simulated"); {
		var err error
		line, err = stream.ReadString('\n')
		testenv.Must(t, err)
	}
	return stream
}

func (s *server) awaitDrain() {
	s.t.Helper()
	testenv.Eventually(s.t, "the socket to close", func() bool {
		conn, err := net.Dial("unix", s.socket)
		if err == nil {
			conn.Close()
		}
		return err != nil
	})
}

func TestSIGTERMDrainsStreams(t *testing.T) {
	u := newUser(t)
	s := u.serve(onTCP)
	streams := []io.Reader{openHeldStream(t, s.way), openHeldStream(t, s.tcp)}
	s.signal(syscall.SIGTERM)
	s.awaitDrain()

	close(u.provider.gate)
	for _, stream := range streams {
		rest, err := io.ReadAll(stream)
		testenv.Must(t, err)
		mentions(t, string(rest), "kite.", `"finish_reason":"stop"`, "data: [DONE]")
	}
	<-s.exited
	testenv.Must(t, s.exitErr)
	if _, err := os.Lstat(s.socket); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket is left: %v", err)
	}
	u.serve().expect("exact", smallModel, getsHeld, nil)
}

func TestASecondSignalEndsItAtOnce(t *testing.T) {
	s := newUser(t).serve()
	stream := openHeldStream(t, s.way)
	s.signal(syscall.SIGTERM)
	s.awaitDrain()
	testenv.Eventually(t, "the end", func() bool { return s.cmd.Process.Signal(syscall.SIGTERM) != nil })
	<-s.exited
	equal(t, "ended by the signal, not by the drain's limit", s.cmd.ProcessState.Exited(), false)
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("the cut stream looks whole")
	}
}

func TestAPurgeOutlivesSIGKILL(t *testing.T) {
	u := newUser(t).withModel()
	tagged := func(tag string) http.Header { return http.Header{"Sooner-Tags": {tag}} }
	// Half of the entries are surely on disk when the purge comes, and half have only just been made.
	s := u.serve()
	s.expect("direct", "old-purged", question, tagged("prices"))
	s.expect("direct", "old-kept", question, tagged("help"))
	s.stop()
	s = u.serve()
	s.expect("semantic", "old-purged", reworded, nil)
	s.expect("direct", "new-purged", question, tagged("help,prices"))
	s.expect("direct", "new-kept", question, nil)
	u.sooner("invalidate", "--tag", "prices")

	lookOnly := http.Header{"Cache-Control": {"no-store"}}
	for range 2 {
		s.kill()
		s = u.serve()
		for _, age := range []string{"old", "new"} {
			s.expect("direct", age+"-purged", question, lookOnly)
			s.expect("direct", age+"-purged", reworded, lookOnly)
			s.expect("exact", age+"-kept", question, lookOnly)
			s.expect("semantic", age+"-kept", reworded, lookOnly)
		}
	}
}

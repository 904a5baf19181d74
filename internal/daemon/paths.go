package daemon

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/openaienv"
)

// StateDir is the user's standard place for Sooner's data.
func StateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "sooner"), nil
	}
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		dir, err := os.UserConfigDir()
		return filepath.Join(dir, "sooner"), err
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "sooner"), err
}

// DefaultSocket is where the daemon listens unless told otherwise.
func DefaultSocket() (string, error) {
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		return filepath.Join(dir, "sooner.sock"), nil
	}
	dir, err := StateDir()
	return filepath.Join(dir, "sooner.sock"), err
}

// DefaultConfig returns the path of the user's config file, or "" if there is none.
func DefaultConfig() string {
	dir, err := os.UserConfigDir()
	path := filepath.Join(dir, "sooner", "sooner.toml")
	if _, missing := os.Stat(path); err != nil || missing != nil {
		return ""
	}
	return path
}

// Announce leaves a note of the socket for [Find], and returns a function that removes it.
func Announce(socket string) (withdraw func(), err error) {
	dir, err := notesDir()
	if err != nil {
		return nil, err
	}
	note := filepath.Join(dir, fmt.Sprint(os.Getpid()))
	return func() { os.Remove(note) }, cmp.Or(os.MkdirAll(dir, 0o700), os.WriteFile(note, []byte(socket), 0o600))
}

func notesDir() (string, error) {
	dir, err := StateDir()
	return filepath.Join(dir, "running"), err
}

// Find returns the socket of the user's running daemon. With several it does not guess, since an
// invalidation sent to the wrong one would seem to have worked.
func Find() (string, error) {
	live := map[string]bool{}
	if socket, err := DefaultSocket(); err == nil && answers(socket) {
		return socket, nil
	}
	dir, _ := notesDir()
	notes, _ := os.ReadDir(dir) // no notes, no daemons
	var sockets []string
	for _, note := range notes {
		if socket, err := os.ReadFile(filepath.Join(dir, note.Name())); err == nil && !live[string(socket)] && answers(string(socket)) {
			live[string(socket)], sockets = true, append(sockets, string(socket))
		}
	}
	switch len(sockets) {
	case 0:
		return "", errors.New("no daemon is running: start one with `sooner serve`, or name its socket with --socket")
	case 1:
		return sockets[0], nil
	}
	return "", fmt.Errorf("several daemons are running: choose one with --socket (%s)", strings.Join(sockets, ", "))
}

func answers(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Token returns the token that is kept in a file, making one the first time.
func Token(path string) (string, error) {
	text, err := os.ReadFile(path)
	if token := strings.TrimSpace(string(text)); token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token := openaienv.TokenPrefix + rand.Text()
	return token, cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(token+"\n"), 0o600))
}

//go:build unix

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/testenv"
)

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "sooner-bin"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var buildOnce = sync.OnceValue(func() error {
	// go test cannot see what the binary is made of. Listing the folders ties its cached result to them.
	err := filepath.WalkDir(testenv.Root(), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "testdata" || entry.Name()[0] == '.') {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return err
	}
	return goBuild(filepath.Join(binDir, "sooner"), "./cmd/sooner")
})

func goBuild(binary, source string) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary, source)
	cmd.Dir, cmd.Env = testenv.Root(), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build %s: %w\n%s", source, err, out)
	}
	return nil
}

// A user has an empty home folder, sooner on the PATH, and none of the tester's variables.
type user struct {
	t    *testing.T
	home string
	env  map[string]string
	// provider is at OPENAI_BASE_URL and ANTHROPIC_BASE_URL, so that no default leads off this machine.
	provider *provider
}

// newUser makes the test parallel. The user's semantic cache is off until withModel.
func newUser(t *testing.T) *user {
	t.Helper()
	t.Parallel()
	testenv.Must(t, buildOnce())
	home, err := os.MkdirTemp("", "e2e") // the path of t.TempDir is too long for a socket
	testenv.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(home) })
	u := &user{t: t, home: home, provider: newProvider(t)}
	u.env = map[string]string{
		"PATH": binDir + ":" + os.Getenv("PATH"), "HOME": home, "XDG_CONFIG_HOME": u.path("config"),
		"XDG_STATE_HOME": u.path("state"), "XDG_RUNTIME_DIR": u.path("run"), "XDG_CACHE_HOME": u.path("cache"),
		"OPENAI_BASE_URL": u.provider.url, "ANTHROPIC_BASE_URL": strings.TrimSuffix(u.provider.url, "/v1"),
		"HF_HUB_OFFLINE": "1", "SOONER_STRICTNESS": "off",
	}
	return u
}

// withModel turns the semantic cache on, with the default model from the tester's own cache.
func (u *user) withModel() *user {
	u.t.Helper()
	hubtest.Model(u.t, hub.Default)
	packs, err := hub.PackDir()
	testenv.Must(u.t, err)
	u.env["SOONER_CACHE_DIR"] = filepath.Dir(packs)
	delete(u.env, "SOONER_STRICTNESS")
	return u
}

func (u *user) path(elem ...string) string { return filepath.Join(u.home, filepath.Join(elem...)) }

// write makes a file in the user's home, and returns its path.
func (u *user) write(name, text string) string {
	u.t.Helper()
	path := u.path(name)
	testenv.Must(u.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testenv.Must(u.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// command prepares a program to run as the user. It is killed when the test ends.
func (u *user) command(program string, args ...string) *exec.Cmd {
	if program == "sooner" {
		program = filepath.Join(binDir, program)
	}
	ctx, cancel := context.WithTimeout(u.t.Context(), 2*testenv.Patience)
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = u.home
	for name, value := range u.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// output runs a command to its end.
func output(cmd *exec.Cmd) (stdout, stderr string, err error) {
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	err = cmd.Run()
	return out.String(), errs.String(), err
}

// succeed returns the standard output of a command that must work.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, stderr, err := output(cmd)
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, stderr)
	}
	return stdout
}

func (u *user) sooner(args ...string) string {
	u.t.Helper()
	return succeed(u.t, u.command("sooner", args...))
}

// soonerJSON adds --json to a command, and decodes what it prints.
func soonerJSON[T any](u *user, args ...string) T {
	u.t.Helper()
	return decode[T](u.t, u.sooner(append(args, "--json")...))
}

// refused runs a command that must fail and say why. It returns all that the command printed.
func (u *user) refused(cause string, args ...string) string {
	u.t.Helper()
	stdout, stderr, err := output(u.command("sooner", args...))
	if err == nil || !strings.Contains(stderr, cause) || strings.Contains(stderr, "goroutine ") {
		u.t.Errorf("sooner %q: %v; want a failure that says %q\n%s%s", args, err, cause, stdout, stderr)
	}
	return stdout + stderr
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

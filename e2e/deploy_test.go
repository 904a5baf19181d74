//go:build unix

package e2e

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/sooner-llm/sooner/internal/configfile"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
)

func checkedIn(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(), path))
	testenv.Must(t, err)
	return string(text)
}

// nowhere stands in for the providers and the embedder that an example names.
type nowhere struct{}

func (nowhere) Name() string                                     { return "nowhere" }
func (nowhere) Embed(context.Context, string) ([]float32, error) { return nil, errors.ErrUnsupported }
func (nowhere) RoundTrip(*http.Request) (*http.Response, error)  { return nil, errors.ErrUnsupported }

// configFile is what the daemon reads.
type configFile struct {
	router.Config
	configfile.Daemon
}

// loadConfig has a router accept a config file, less what would touch the places that it names.
func loadConfig(t *testing.T, text string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "sooner.toml")
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	var file configFile
	testenv.Must(t, configfile.Load(path, &file))
	c := file.Config
	if c.Small+c.Large == "" {
		c.Small, c.Large = smallModel, largeModel
	}
	for name, u := range c.Upstreams {
		u.APIKeyEnv = ""
		c.Upstreams[name] = u
	}
	c.DataDir, c.Record = "", ""
	c.Transport, c.Semantic.Embedder, c.Logger = nowhere{}, nowhere{}, slog.New(slog.DiscardHandler)
	r, err := router.New(c)
	testenv.Must(t, err)
	testenv.Must(t, r.Close())
}

func TestTheExampleConfigLoadsAndHasEverySetting(t *testing.T) {
	t.Parallel()
	asItIs := checkedIn(t, "deploy/sooner.toml")
	allOn := regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(asItIs, "$1")
	loadConfig(t, asItIs)
	loadConfig(t, allOn)

	var file map[string]any
	testenv.Must(t, toml.Unmarshal([]byte(allOn), &file))
	for _, path := range settingsOf(reflect.TypeFor[configFile]()) {
		if !has(file, path) {
			t.Errorf("deploy/sooner.toml lacks %s", strings.Join(path, "."))
		}
	}
}

// settingsOf lists the paths of a type's settings. A name of the user's choice is "*".
func settingsOf(t reflect.Type) (paths [][]string) {
	under := func(name string, t reflect.Type) {
		paths = append(paths, []string{name})
		for _, path := range settingsOf(t) {
			paths = append(paths, append([]string{name}, path...))
		}
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		return settingsOf(t.Elem())
	case reflect.Map:
		under("*", t.Elem())
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			if name := field.Tag.Get("toml"); name != "" && name != "-" {
				under(name, field.Type)
			}
		}
	}
	return paths
}

func has(value any, path []string) bool {
	found := len(path) == 0
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = found || has(item, path)
		}
	case map[string]any:
		for name, item := range value {
			found = found || (path[0] == name || path[0] == "*") && has(item, path[1:])
		}
	}
	return found
}

// The test plays systemd's part, with the user's home for the root folder.
func TestTheSystemdUnit(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("systemd is Linux's")
	}
	u := newUser(t)
	unit := strings.ReplaceAll(checkedIn(t, "deploy/sooner.service"), "/usr/local/bin", binDir)
	// An unknown setting is only a warning to it, so any mention of the file fails.
	if out, err := u.command(program(t, "systemd-analyze"), "verify", u.write("sooner.service", unit)).CombinedOutput(); err != nil || strings.Contains(string(out), "sooner.service") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
	setting := func(name string) string {
		return regexp.MustCompile(`(?m)^` + name + `=(.*)`).FindStringSubmatch(unit)[1]
	}
	for variable := range strings.FieldsSeq(setting("Environment")) {
		name, path, _ := strings.Cut(variable, "=")
		u.env[name] = u.path(path)
	}
	u.env["NOTIFY_SOCKET"] = u.path("notify")
	notices, err := net.ListenPacket("unixgram", u.env["NOTIFY_SOCKET"])
	testenv.Must(t, err)
	defer notices.Close()
	u.write("etc/sooner/sooner.toml", "small = 'first'\nlarge = 'large'")

	s := u.start(u.command("sh", "-c", "exec "+setting("ExecStart")))
	notice := make([]byte, 100)
	testenv.Must(t, notices.SetReadDeadline(time.Now().Add(testenv.Patience)))
	n, _, err := notices.ReadFrom(notice)
	testenv.Must(t, err)
	equal(t, "the notice", string(notice[:n]), "READY=1")
	equal(t, "the socket", s.socket, u.path("run", setting("RuntimeDirectory"), "sooner.sock"))
	mentions(t, s.printed(), u.path("var/lib", setting("StateDirectory")))
	equal(t, "the small model", s.expect("small", "auto", easy, nil).Model, "first")

	u.write("etc/sooner/sooner.toml", "small = 'second'\nlarge = 'large'")
	u.env["MAINPID"] = strconv.Itoa(s.cmd.Process.Pid)
	succeed(t, u.command("sh", "-c", setting("ExecReload")))
	testenv.Eventually(t, "the reload", func() bool { return strings.Contains(s.printed(), "reloaded") })
	equal(t, "the small model", s.expect("small", "auto", easy, nil).Model, "second")
	s.stop()
}

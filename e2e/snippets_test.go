//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/internal/valkeytest"
	"github.com/sooner-llm/sooner/router"
)

const (
	module          = "github.com/sooner-llm/sooner"
	addressInManual = "127.0.0.1:8080"
)

// A block is fenced in a page of the manual. Its place is the file and the line.
type block struct{ page, place, language, code string }

var fence = regexp.MustCompile("^([ \t>]*)(?:```+|~~~+) *(.*?)\\s*$")

func blocksOf(t *testing.T, page string) (blocks []block) {
	var open *block
	var indent string
	for i, line := range strings.SplitAfter(checkedIn(t, page), "\n") {
		switch m := fence.FindStringSubmatch(line); {
		case m != nil && open == nil:
			open, indent = &block{page: page, place: fmt.Sprint(page, ":", i+1), language: m[2]}, m[1]
		case m != nil:
			blocks, open = append(blocks, *open), nil
		case open != nil:
			open.code += strings.TrimPrefix(line, indent)
		}
	}
	if open != nil {
		t.Fatalf("%s is never closed", open.place)
	}
	return blocks
}

// TestTheManual follows each page from top to bottom, as a reader with an empty home folder.
func TestTheManual(t *testing.T) {
	t.Parallel()
	pages, err := fs.Glob(os.DirFS(testenv.Root()), "docs/*.md")
	testenv.Must(t, err)
	pages = append(pages, "README.md")
	var all []block
	for _, page := range pages {
		all = append(all, blocksOf(t, page)...)
	}
	if !slices.ContainsFunc(all, func(b block) bool { return b.page != "README.md" }) {
		t.Fatal("found no blocks under docs/")
	}
	goSnippets := buildGoSnippets(t, all)
	for _, page := range pages {
		t.Run(filepath.Base(page), func(t *testing.T) {
			r := &reader{user: newUser(t), goSnippets: goSnippets}
			for _, b := range all {
				if b.page == page {
					t.Log(b.place)
					r.follow(b)
				}
			}
		})
	}
}

type reader struct {
	*user
	goSnippets string
	daemon     *server // nil until a block needs it
	valkey     string
}

var (
	// Commands for the checkout measure, train or test: too long to run here, or they need data.
	forTheCheckout = regexp.MustCompile(`\b(bench|internal)/|\bgo test\b|\$DATA`)
	checkoutPath   = regexp.MustCompile(`\b(bench|cmd|deploy|e2e|internal)/[\w./-]*\w`)
	compiles       = regexp.MustCompile(`\bgo (build|install|mod)\b`)
)

func (r *reader) follow(b block) {
	t := r.t
	switch sh := b.language == "sh"; {
	case b.language == "" || b.language == "text" || b.language == "console":
		if regexp.MustCompile(`(?m)^(\$ )?(curl|import|package) `).MatchString(b.code) {
			t.Errorf("%s looks like code: name its language, so that it is run", b.place)
		}
		fallthrough
	case sh && forTheCheckout.MatchString(b.code):
		for _, path := range checkoutPath.FindAllString(b.code, -1) {
			if _, err := os.Stat(filepath.Join(testenv.Root(), path)); err != nil {
				t.Errorf("%s: %v", b.place, err)
			}
		}
	case sh && compiles.MatchString(b.code): // TestEveryWayToInstall runs it
	case sh && b.page == "docs/bench.md": // one session, which TestBenchThroughTheBinary runs
	case b.language == "json":
		if !json.Valid([]byte(b.code)) {
			t.Errorf("%s is not JSON", b.place)
		}
	case b.language == "toml":
		loadConfig(t, b.code)
	case sh:
		r.shell(b.code)
	case b.language == "go":
		r.prepare()
		r.env["DAEMON_URL"], r.env["PROVIDER_URL"] = r.daemon.tcp.url, r.local("http://provider")
		if storeURL.MatchString(b.code) {
			r.env["VALKEY_URL"] = r.local("redis://store")
		}
		succeed(t, r.command(r.goSnippets, b.place))
	case b.language == "python" || b.language == "js":
		r.prepare()
		requests := func() int64 { return decode[router.Stats](t, r.daemon.get("/sooner/stats", nil).body).Requests }
		before := requests()
		if r.run(b.language, r.local(b.code)); requests() == before {
			t.Errorf("%s did not reach the daemon", b.place)
		}
	default:
		t.Errorf("%s: no way to run a block of %q", b.place, b.language)
	}
}

// prepare gives the reader what the pages take for granted.
func (r *reader) prepare() {
	if r.daemon != nil {
		return
	}
	r.withModel()
	r.env["OPENAI_API_KEY"], r.env["ANTHROPIC_API_KEY"], r.env["SOONER_TOKEN"] = "sk-own", "sk-ant-own", "the-token"
	r.env["HTTPS_PROXY"] = r.provider.url // which refuses, so that no default leads off this machine
	r.write(".curlrc", "fail-with-body")
	r.write("faq.csv", "question,answer\nAre you open on Sunday?,No.\n")
	r.replaceDaemon(strings.Join(slices.Concat([]string{"sooner serve"}, routed, onTCP), " "))
}

var (
	serveCommand = regexp.MustCompile(`(?m)^(?:\w+=\S+ )*sooner (?:serve|demo --serve)\b(?:.*\\\n)*.*`)
	listenFlag   = regexp.MustCompile(`--listen \S+`)
	background   = regexp.MustCompile(` &( .*)?$`)
)

func (r *reader) replaceDaemon(command string) {
	if r.daemon != nil {
		r.daemon.stop()
	}
	delete(r.env, "SOONER_SOCKET")
	command = listenFlag.ReplaceAllString(background.ReplaceAllString(command, ""), strings.Join(onTCP, " "))
	r.daemon = r.start(r.command("sh", "-c", "exec env "+r.local(command)))
	r.daemon.awaitReady()
	r.env["SOONER_SOCKET"] = r.daemon.socket
}

// shell runs a block. A command that starts a daemon has, as it were, a terminal of its own.
func (r *reader) shell(code string) {
	r.prepare()
	daemons := serveCommand.FindAllString(code, -1)
	for i, commands := range serveCommand.Split(code, -1) {
		r.commands(commands)
		if i < len(daemons) {
			r.replaceDaemon(daemons[i])
		}
	}
}

var (
	askCommand = regexp.MustCompile(`(?m)^sooner ask (?:.*# (exact|semantic|small|large|direct)\b)?`)
	askOutcome = regexp.MustCompile(`(?m)^(\w+) \(.*first token`)
)

// commands holds `sooner ask` to the outcome that its comment names.
func (r *reader) commands(code string) {
	if strings.Contains(code, "curl") {
		program(r.t, "curl")
	}
	if strings.Contains(code, "DECISION") {
		asked := r.daemon.chat(smallModel, question, nil)
		equal(r.t, "status", asked.status, http.StatusOK)
		code = strings.ReplaceAll(code, "DECISION", asked.header.Get("Sooner-Id"))
	}
	stdout, stderr, err := output(r.command(program(r.t, "bash"), "-o", "pipefail", "-euc", r.local(code)))
	asks, outcomes := askCommand.FindAllStringSubmatch(code, -1), askOutcome.FindAllStringSubmatch(stderr, -1)
	if err != nil || len(asks) != len(outcomes) {
		r.t.Fatalf("%v\n%s\n%s%s", err, code, stdout, stderr)
	}
	for i, ask := range asks {
		if ask[1] != "" {
			equal(r.t, ask[0], outcomes[i][1], ask[1])
		}
	}
}

var (
	anyURL   = regexp.MustCompile(`\b(?:https?|rediss?|valkeys?)://[^/\s"'` + "`" + `]+`)
	storeURL = regexp.MustCompile(`\b(?:rediss?|valkeys?)://`)
)

// local points every URL at a server of the test's.
func (r *reader) local(code string) string {
	return anyURL.ReplaceAllStringFunc(code, func(url string) string {
		switch {
		case url == "http://sooner":
			return url
		case url == "http://"+addressInManual:
			if r.daemon.tcp.url == "" {
				r.t.Fatalf("the page's daemon does not listen at %s", url)
			}
			return r.daemon.tcp.url
		case storeURL.MatchString(url):
			if r.valkey == "" {
				r.valkey = valkeytest.Start(r.t).URL()
			}
			return r.valkey
		}
		return strings.TrimSuffix(r.provider.url, "/v1")
	})
}

//go:build unix

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
)

func TestFlagsOverrideVariablesWhichOverrideTheFile(t *testing.T) {
	u := newUser(t)
	inFile, inVariable, inFlag := newProvider(t), newProvider(t), newProvider(t)
	file := "config/sooner/sooner.toml"
	if runtime.GOOS == "darwin" {
		file = "Library/Application Support/sooner/sooner.toml"
	}
	u.write(file, fmt.Sprintf("upstream = %q\napi_key = 'sk-file'\nsmall = 'file-small'\nlarge = 'file-large'\n", inFile.url))
	expect := func(p *provider, small, key string, flags ...string) {
		t.Helper()
		s := u.serve(flags)
		equal(t, "the small model", s.expect("small", "auto", easy, nil).Model, small)
		equal(t, "the large model, which only the file names", s.expect("large", "auto", hard, nil).Model, "file-large")
		equal(t, "calls to the chosen upstream", p.count(), 2)
		equal(t, "its key", p.lastKey(t), key)
		s.stop()
	}

	expect(inFile, "file-small", "sk-file")
	u.env["SOONER_UPSTREAM"], u.env["SOONER_SMALL"] = inVariable.url, "variable-small"
	expect(inVariable, "variable-small", "")
	expect(inFlag, "flag-small", "", "--upstream", inFlag.url, "--small", "flag-small")
	equal(t, "calls to OPENAI_BASE_URL", u.provider.count(), 0)
}

func TestSIGHUPReloadsOnlyGoodSettings(t *testing.T) {
	u := newUser(t)
	s := u.serve([]string{"--config", u.write("sooner.toml", "small = 'first'\nlarge = 'large'")})
	reload := func(text, logged string) {
		u.write("sooner.toml", text)
		s.signal(syscall.SIGHUP)
		testenv.Eventually(t, logged, func() bool { return strings.Contains(s.printed(), logged) })
	}
	s.expect("direct", smallModel, question, nil)
	equal(t, "the small model", s.expect("small", "auto", easy, nil).Model, "first")

	reload("smal = 'second'", "unknown setting smal")
	s.expect("exact", "auto", easy, nil)
	reload("small = 'second'\nlarge = 'large'", "reloaded")
	equal(t, "the small model", s.expect("small", "auto", easy, nil).Model, "second")
	s.expect("exact", smallModel, question, nil)
}

func TestABadSettingStopsTheStartAndIsNamed(t *testing.T) {
	u := newUser(t)
	delete(u.env, "SOONER_STRICTNESS")
	for text, cause := range map[string]string{
		`upstraem = "x"`:                      "upstraem",
		"[semantic]\nstrictnes = 'strict'":    "semantic.strictnes",
		"ttl = 60":                            "ttl",
		"[timeouts]\nfirst_token = '30'":      "timeouts.first_token",
		"ttl = 1h":                            `line 1, "ttl"`,
		"[semantic]\nstrictness = 'careless'": "careless",
	} {
		u.refused(cause, "serve", "--config", u.write("bad.toml", text))
	}
	u.refused("absent.toml", "serve", "--config", "absent.toml")
	u.refused("--upstraem", "serve", "--upstraem", u.provider.url)
	u.refused("small and large go together", "serve", "--small", smallModel)
	u.refused("base URL", "serve", "--upstream", strings.TrimPrefix(u.provider.url, "http://"))
	u.refused("127.0.0.1:8080", "serve", "--listen", "8080")
	mentions(t, u.refused("ttl", "serve", "--ttl", "60"), "unit")
	u.env["SOONER_TTL"] = "60"
	mentions(t, u.refused("ttl", "serve"), "unit")
}

func TestOpenAIsKeyGoesOnlyToOpenAIsBaseURL(t *testing.T) {
	u := newUser(t)
	const key = "sk-openai"
	u.env["OPENAI_API_KEY"] = key
	other, local := newProvider(t), newProvider(t)

	s := u.serve(routed, []string{"--small-upstream", local.url})
	u.ask("large", hard)
	equal(t, "the key at OPENAI_BASE_URL", u.provider.lastKey(t), key)
	u.ask("small", easy)
	s.expect("small", "auto", easy, bearer(key)) // an SDK sends the variable too
	s.expect("direct", smallModel, question, bearer(key))
	equal(t, "calls to --small-upstream", local.count(), 3)
	equal(t, "--small-upstream saw the key", local.saw(key), false)
	equal(t, "the banner shows the key", strings.Contains(s.printed(), key), false)
	s.stop()

	u.env["SOONER_SMALL_API_KEY"] = "sk-local"
	s = u.serve(routed, []string{"--upstream", other.url, "--small-upstream", local.url})
	u.ask("large", hard)
	s.post("/v1/embeddings", "{}", nil)
	equal(t, "calls to --upstream", other.count(), 2)
	equal(t, "--upstream saw a key", other.saw("sk-"), false)
	u.ask("small", "--no-cache", easy)
	equal(t, "the key at --small-upstream", local.lastKey(t), "sk-local")
}

func TestItRefusesItselfAsAnUpstream(t *testing.T) {
	u := newUser(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	testenv.Must(t, free.Close())
	// As when the daemon is started again in the shell where its own advice was followed.
	u.env["OPENAI_BASE_URL"] = fmt.Sprintf("http://localhost:%d/v1", free.Addr().(*net.TCPAddr).Port)
	u.refused("is this daemon", "serve", "--listen", free.Addr().String())

	// Behind a proxy it can tell only when a call comes back.
	var back atomic.Pointer[url.URL]
	var laps atomic.Int32
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		laps.Add(1)
		r.SetURL(back.Load())
	}})
	defer proxy.Close()
	s := u.serve(onTCP, []string{"--upstream", proxy.URL + "/v1"})
	address, err := url.Parse(s.tcp.url)
	testenv.Must(t, err)
	back.Store(address)
	res := s.chat(smallModel, question, nil)
	equal(t, "status", res.status, http.StatusLoopDetected)
	mentions(t, res.body, "Sooner itself")
	equal(t, "laps", laps.Load(), 1)
}

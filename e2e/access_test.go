//go:build unix

package e2e

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
)

// token returns the token that the daemon has made.
func (u *user) token() string {
	u.t.Helper()
	text, err := os.ReadFile(u.path("state", "sooner", "token"))
	testenv.Must(u.t, err)
	return strings.TrimSpace(string(text))
}

func TestOverTCPTheDaemonsKeyAndAdminNeedTheToken(t *testing.T) {
	u := newUser(t)
	u.env["SOONER_API_KEY"] = "sk-daemon"
	s := u.serve(routed, onTCP)
	token := u.token()
	s.expect("direct", smallModel, question, nil) // a hit is no more to be had than a call

	guarded := []struct{ method, path, body string }{
		{"POST", chatPath, chatBody(smallModel, question, false)},
		{"POST", chatPath, chatBody("auto", easy, true)},
		{"GET", "/v1/models", ""},
		{"GET", "/metrics", ""},
		{"GET", "/sooner/stats", ""},
		{"POST", "/sooner/lookup", `{"scope": "s", "question": "Why?"}`},
		{"POST", "/sooner/invalidate", `{"all": true}`},
	}
	for _, header := range []http.Header{nil, bearer("sk-guest"), bearer(token + "x"), {"Sooner-Token": {"wrong"}}} {
		for _, c := range guarded {
			if res := s.tcp.do(c.method, c.path, c.body, header); res.status != http.StatusUnauthorized || !strings.Contains(res.body, "token") {
				t.Errorf("%s with %v: %d %s", c.path, header, res.status, res.body)
			}
		}
	}
	equal(t, "upstream calls", u.provider.count(), 1)
	s.expect("exact", smallModel, question, nil)
	for _, path := range []string{"/healthz", "/readyz"} {
		equal(t, path, s.tcp.get(path, nil).status, http.StatusOK)
	}

	for _, header := range []http.Header{bearer(token), {"Sooner-Token": {token}}, {"Api-Key": {token}}, {"X-Api-Key": {token}}} {
		for _, c := range guarded {
			if res := s.tcp.do(c.method, c.path, c.body, header); res.status != http.StatusOK {
				t.Errorf("%s with %v: %d %s", c.path, header, res.status, res.body)
			}
		}
		equal(t, "the key upstream", u.provider.lastKey(t), "sk-daemon")
	}
	equal(t, "the token went upstream", u.provider.saw(token), false)
	equal(t, "the token was printed", strings.Contains(s.printed(), token), false)

	s.stop()
	equal(t, "the token after a restart", u.serve(onTCP).tcp.get("/metrics", bearer(token)).status, http.StatusOK)
}

func TestNoOtherPathGetsRoundTheToken(t *testing.T) {
	u := newUser(t)
	u.env["SOONER_API_KEY"], u.env["ANTHROPIC_API_KEY"] = "sk-daemon", "sk-ant-daemon"
	s := u.serve(onTCP)
	s.expect("direct", smallModel, question, nil)
	bodies := map[string]string{
		chatPath: chatBody(smallModel, question, false), "/v1/messages": chatBody(smallModel, question, false),
		"/v1/responses": `{"model": "m", "input": "Why?", "store": false}`, "/v1/embeddings": `{"model": "m", "input": "Why?"}`,
		"/v1/files": "any", chatPath + "?unread": "not JSON",
	}
	for _, name := range []string{"invalidate", "feedback", "lookup", "store", "preload", "explain", "timing", "probe", "complexity", "decisions", "history", "stats"} {
		for _, way := range []string{"/sooner/", "//sooner/", "/v1/../sooner/", "/v1/%2e%2e/sooner/", "/healthz/../sooner/", "/v1/sooner/"} {
			bodies[way+name] = `{"all": true}`
		}
	}
	for path, body := range bodies {
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			res := s.tcp.do(method, path, body, http.Header{"Cache-Control": {"only-if-cached"}})
			if res.status != http.StatusUnauthorized && !strings.Contains(res.body, "invalid_path") {
				t.Errorf("%s %s: %d %s", method, path, res.status, res.body)
			}
		}
	}
	equal(t, "upstream calls", u.provider.count(), 1)
	s.expect("exact", smallModel, question, nil)
}

// With a local model no key tells the owner from a guest, and a named tenant sets keys aside.
func TestAGuestNeitherReadsNorReplacesTheOwnersEntries(t *testing.T) {
	u := newUser(t)
	u.write("config/sooner/sooner.toml", "tenant = \"acme\"\nshare_across_users = true")
	s := u.serve(onTCP)
	owners := s.expect("direct", smallModel, question, nil).Choices[0].Message.Content
	for _, header := range []http.Header{{}, {"Sooner-Tenant": {"acme"}}, bearer("sk-guest")} {
		header.Set("Cache-Control", "only-if-cached")
		equal(t, "a guest's look", s.tcp.chat(smallModel, question, header).status, http.StatusGatewayTimeout)
	}
	s.tcp.expect("direct", smallModel, question, http.Header{"Cache-Control": {"no-cache"}})
	equal(t, "the owner's answer", s.expect("exact", smallModel, question, nil).Choices[0].Message.Content, owners)
}

func TestAGuestSpendsOnlyTheirOwnKey(t *testing.T) {
	u := newUser(t)
	const token = "chosen-by-the-owner"
	u.env["SOONER_TOKEN"], u.env["SOONER_LARGE_API_KEY"] = token, "sk-daemon"
	paid := newProvider(t)
	s := u.serve(routed, onTCP, []string{"--large-upstream", paid.url})

	for _, key := range []string{"sk-ann", "sk-bob"} {
		s.tcp.expect("direct", smallModel, question, bearer(key))
		equal(t, "the key upstream", u.provider.lastKey(t), key)
		s.tcp.expect("exact", smallModel, question, bearer(key))
	}
	for _, model := range []string{"auto", largeModel} {
		equal(t, "a guest asking "+model, s.tcp.chat(model, hard, bearer("sk-ann")).status, http.StatusUnauthorized)
	}
	equal(t, "calls with the daemon's key", paid.count(), 0)

	both := http.Header{"Authorization": {"Bearer sk-ann"}, "Sooner-Token": {token}}
	s.tcp.expect("small", "auto", easy, both)
	equal(t, "the default upstream's key", u.provider.lastKey(t), "sk-ann")
	s.tcp.expect("large", "auto", hard, both)
	equal(t, "the large upstream's key", paid.lastKey(t), "sk-daemon")
	s.tcp.expect("direct", smallModel, nearMiss, bearer(token))
	equal(t, "the token went upstream", u.provider.saw(token) || paid.saw(token), false)
}

// An app that is moved from TCP to the socket keeps the token as its key.
func TestTheTokenDoesNotGoUpstreamFromTheSocket(t *testing.T) {
	u := newUser(t)
	s := u.serve(onTCP)
	s.expect("direct", smallModel, question, http.Header{"Sooner-Token": {u.token()}})
	s.expect("direct", smallModel, nearMiss, bearer(u.token()))
	equal(t, "the token went upstream", u.provider.saw(u.token()), false)
}

// A local model needs no key, so nothing else would keep a page in the user's browser from it.
func TestAWebPageNeedsTheToken(t *testing.T) {
	u := newUser(t)
	s := u.serve(onTCP)
	for _, header := range []http.Header{{"Origin": {"https://example.com"}}, {"Sec-Fetch-Site": {"same-origin"}}} {
		res := s.tcp.chat(smallModel, question, header)
		equal(t, "status", res.status, http.StatusUnauthorized)
		equal(t, "allowed origin", res.header.Get("Access-Control-Allow-Origin"), "")
	}
	equal(t, "upstream calls", u.provider.count(), 0)
	s.tcp.expect("direct", smallModel, question, http.Header{"Origin": {"https://example.com"}, "Sooner-Token": {u.token()}})
}

func TestTheSocketAndDataAreTheOwnersAlone(t *testing.T) {
	u := newUser(t)
	u.env["OPENAI_API_KEY"] = "sk-daemon"
	s := u.start(u.command("sh", "-c", "umask 0; exec sooner serve --listen 127.0.0.1:0"))
	s.expect("direct", smallModel, question, bearer("sk-caller"))
	u.sooner("invalidate", "--tag", "any") // which syncs the store

	seen := map[string]bool{}
	testenv.Must(t, filepath.Walk(u.home, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		seen[filepath.Base(path)] = true
		return err
	}))
	for _, name := range []string{"sooner.sock", "token", "store"} {
		equal(t, "found "+name, seen[name], true)
	}
	s.stop()
	for _, private := range []string{"sk-daemon", "sk-caller", question} {
		equal(t, "logged "+private, strings.Contains(s.printed(), private), false)
	}
}

//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
)

type asked struct{ Answer, Outcome, Reason, ID, Model string }

// ask runs `sooner ask`, which must be answered in the given way.
func (u *user) ask(outcome string, args ...string) asked {
	u.t.Helper()
	got := soonerJSON[asked](u, append([]string{"ask"}, args...)...)
	if got.Outcome != outcome {
		u.t.Fatalf("ask %q: %+v; want %s", args, got, outcome)
	}
	return got
}

func TestAskAndStats(t *testing.T) {
	u := newUser(t)
	s := u.serve(routed)

	stdout, stderr, err := output(u.command("sooner", append([]string{"ask"}, strings.Fields(question)...)...))
	testenv.Must(t, err)
	equal(t, "standard output", stdout, fmt.Sprintf("Simulated answer 1 from %s to: %s\n", smallModel, question))
	mentions(t, stderr, "small", "first token in")
	piped := u.command("sooner", "ask")
	piped.Stdin = strings.NewReader(question + "\n")
	equal(t, "the same question on standard input", succeed(t, piped), stdout)

	fresh := u.ask("small", "--no-cache", question)
	equal(t, "the answer after --no-cache", u.ask("exact", question).Answer, fresh.Answer)
	u.ask("small", "--system", "Reply in Greek.", question)
	equal(t, "model", u.ask("large", hard).Model, largeModel)
	u.ask("direct", "--model", smallModel, hard)
	u.refused("give a question", "ask")

	stats := soonerJSON[router.Stats](u, "stats")
	equal(t, "requests", stats.Requests, 7)
	equal(t, "hits", stats.Hits, 2)
	equal(t, "calls", int(stats.Calls), u.provider.count())
	if stats.CostSaved.USD <= 0 || stats.RoutingSaved.USD <= 0 {
		t.Errorf("saved %v by caching and %v by routing", stats.CostSaved, stats.RoutingSaved)
	}
	mentions(t, u.sooner("stats"), "28.6%", "2 exact", stats.CostSaved.String())
	mentions(t, s.get("/metrics", nil).body, `sooner_requests_total{outcome="exact"} 2`+"\n")
	mentions(t, s.get("/v1/models", nil).body, `"auto"`, `"sim-small"`)

	u.refused("not a duration", "ask", "--ttl", "60", question)
	u.refused("sooner:", "ask", getsCut)
}

func TestAskSaysWhoRefused(t *testing.T) {
	u := newUser(t)
	keyless := httptest.NewServer(&sim.Provider{Reply: func(sim.Call) sim.Reply { return sim.Reply{Status: http.StatusUnauthorized} }})
	defer keyless.Close()
	u.serve(routed, []string{"--upstream", keyless.URL + "/v1"})
	mentions(t, u.refused("the provider answered 401", "ask", question), "SOONER_API_KEY")
	equal(t, "the daemon's own refusal", strings.Contains(u.refused("careless", "ask", "--strictness", "careless", question), "provider"), false)
}

func TestAskNeedsAModelWithoutARoute(t *testing.T) {
	u := newUser(t)
	u.serve()
	u.refused("--model", "ask", question)
	u.ask("direct", "--model", smallModel, question)
}

func TestInvalidateDropsWhatItNamesAndNoMore(t *testing.T) {
	u := newUser(t)
	u.serve(routed)
	entries := [][]string{{"--tag", "a,b", "Hello"}, {"--version", "v1", "Hi"}, {"Thanks"}, {"Goodbye"}}
	var ids []string
	for _, args := range entries {
		ids = append(ids, u.ask("small", args...).ID)
	}
	for dropped, target := range [][]string{{"--tag", "other,b"}, {"--version", "v1"}, {"--id", ids[2]}, {"--all"}} {
		u.sooner(append([]string{"invalidate"}, target...)...)
		for i, args := range entries {
			if i == dropped || target[0] == "--all" {
				u.ask("small", args...)
			} else {
				u.ask("exact", args...)
			}
		}
	}
	u.refused("say what to drop", "invalidate")
	u.refused("together", "invalidate", "--all", "--tag", "a")
	u.refused("id", "invalidate", "--id", "nonsense")
}

func TestAHitReportedWrongStaysAwayAfterACrash(t *testing.T) {
	u := newUser(t).withModel()
	s := u.serve(routed)
	u.ask("small", question)
	hit := u.ask("semantic", reworded)

	u.refused("right", "feedback", hit.ID, "bad")
	u.sooner("feedback", hit.ID, "wrong")
	mentions(t, u.sooner("stats"), "0 right, 1 wrong")
	s.kill()

	u.serve(routed)
	u.ask("exact", question)
	mentions(t, u.ask("small", reworded).Reason, "reported wrong")
}

func TestCommandsFindTheDaemon(t *testing.T) {
	u := newUser(t)
	u.refused("no daemon is running", "stats")
	u.refused(u.path("none.sock"), "stats", "--socket", u.path("none.sock"))

	first := u.serve(routed, []string{"--socket", "first.sock", "--data-dir", "first"})
	u.ask("small", question)

	second := u.serve(routed, []string{"--socket", "second.sock", "--data-dir", "second"})
	mentions(t, u.refused("several daemons", "invalidate", "--all"), first.socket, second.socket)
	u.ask("exact", "--socket", first.socket, question)

	first.kill()
	u.ask("small", question)
	second.stop()
	u.refused("no daemon is running", "stats")
}

func TestLookUpAndStoreAheadOfRetrieval(t *testing.T) {
	u := newUser(t).withModel()
	s := u.serve()
	type found struct {
		Hit            bool
		Answer, Ticket string
		Decision       router.Decision
	}
	query := func(scope, question, more string) string {
		return fmt.Sprintf(`{"scope": %q, "question": %q, "version": "docs-1"%s}`, scope, question, more)
	}
	lookUp := func(scope, question string) found {
		res := s.post("/sooner/lookup", query(scope, question, ""), nil)
		equal(t, res.body, res.status, http.StatusOK)
		return decode[found](t, res.body)
	}

	miss := lookUp("public", question)
	equal(t, "a hit in an empty cache", miss.Hit, false)
	stored := s.post("/sooner/store", query("public", question, fmt.Sprintf(`, "answer": "In Settings.", "ticket": %q`, miss.Ticket)), nil)
	mentions(t, stored.body, `"stored":true`)
	equal(t, "the same question", lookUp("public", question).Decision.Outcome, router.OutcomeExact)
	equal(t, "a rewording", lookUp("public", reworded).Answer, "In Settings.")
	equal(t, "a hit on a near miss", lookUp("public", nearMiss).Hit, false)
	equal(t, "a hit in another scope", lookUp("staff", question).Hit, false)
	u.sooner("invalidate", "--version", "docs-1")
	equal(t, "a hit after its version was dropped", lookUp("public", question).Hit, false)
	equal(t, "upstream calls", u.provider.count(), 0)

	for text, tier := range map[string]string{easy: "small", hard: "large"} {
		mentions(t, s.post("/sooner/complexity", fmt.Sprintf(`{"question": %q}`, text), nil).body, `"tier":"`+tier+`"`)
	}
}

func TestBadAdminCallsNameTheCause(t *testing.T) {
	s := newUser(t).serve()
	for _, c := range []struct{ path, body, cause string }{
		{"lookup", `{"question": "Why?"}`, "scope"},
		{"lookup", `{"scope": "s", "question": "Why?", "revision": "1"}`, "revision"},
		{"store", `{"scope": "s", "question": "Why?", "answer": "So.", "ttl": "60"}`, "ttl"},
		{"store", `{"scope": "s", "question": "Why?", "answer": "So.", "ticket": "made up"}`, "ticket"},
		{"complexity", `{"question": " "}`, "empty"},
		{"invalidate", `{"tag": "a", "all": true}`, "exactly one"},
		{"invalidate", `{`, "JSON"},
		{"feedback", `{"id": "x"}`, "right"},
	} {
		res := s.post("/sooner/"+c.path, c.body, nil)
		equal(t, c.body, res.status, http.StatusBadRequest)
		mentions(t, res.body, c.cause)
	}
	mentions(t, s.post("/chat/completions", chatBody(smallModel, question, false), nil).body, "must end in /v1")
}

//go:build unix

package e2e

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/sooner-llm/sooner/internal/demo"
	"github.com/sooner-llm/sooner/router"
)

func TestTheDemoShowsEveryOutcomeInBothLanguages(t *testing.T) {
	u := newUser(t).withModel()
	played := soonerJSON[struct {
		Simulated bool
		Steps     []demo.Step
		Stats     router.Stats
	}](u, "demo")

	shown := map[string][]string{}
	for _, step := range played.Steps {
		language, outcome := "English", string(step.Decision.Outcome)
		if strings.ContainsFunc(step.Question, func(r rune) bool { return unicode.Is(unicode.Han, r) }) {
			language = "Chinese"
		}
		if step.Label == "near miss" && step.Decision.Nearest == "" {
			t.Errorf("%q was not refused, but had no candidate: %s", step.Question, step.Decision.Reason)
		}
		shown[language] = append(shown[language], step.Label+": "+outcome)
	}
	want := []string{"first time: small", "again: exact", "easy: small", "hard: large", "invalidated: small", "reworded: semantic", "near miss: small"}
	if diff := cmp.Diff(map[string][]string{"English": want, "Chinese": want}, shown); diff != "" {
		t.Error(diff)
	}
	equal(t, "simulated", played.Simulated, true)
	equal(t, "hits", played.Stats.Hits, 4)
	equal(t, "calls to the user's own provider", u.provider.count(), 0)
	if played.Stats.CostSaved.USD <= 0 {
		t.Errorf("cost saved: %v", played.Stats.CostSaved)
	}
}

func TestTheDemoShowsTheRestWithoutTheModel(t *testing.T) {
	u := newUser(t)
	empty := httptest.NewServer(http.NotFoundHandler())
	defer empty.Close()
	u.useHub(empty.URL)

	printed := u.refused("semantic steps were skipped", "demo")
	mentions(t, printed, "SIMULATED", "English", "中文", "Totals", "Hit rate", "404", "HF_ENDPOINT")
	for verdict, times := range map[string]int{"exact hit in": 2, "miss, large model": 2, "miss, small model": 6, "semantic hit in": 0} {
		equal(t, verdict, strings.Count(printed, verdict), times)
	}
}

func TestTheDemoCanUseARealProvider(t *testing.T) {
	u := newUser(t).withModel()
	other := newProvider(t)
	u.env["OPENAI_API_KEY"], u.env["SOONER_API_KEY"] = "sk-openai", "sk-other"

	u.refused("--small and --large", "demo", "--upstream", other.url)
	printed := u.sooner(slices.Concat([]string{"demo", "--upstream", other.url}, routed)...)
	equal(t, "calls it simulated", strings.Contains(printed, "SIMULATED"), false)
	equal(t, "calls", other.count(), 10)
	equal(t, "key", other.lastKey(t), "sk-other")
}

func TestTheDemosDaemonIsFoundAndLeavesARealOneAlone(t *testing.T) {
	u := newUser(t) // without the model, which it can do without
	demo := u.start(u.command("sooner", "demo", "--serve"))
	u.ask("small", question)
	u.ask("exact", question)
	equal(t, "calls to the user's own provider", u.provider.count(), 0)
	demo.stop()

	u.serve(routed)
	demo = u.start(u.command("sooner", "demo", "--serve"))
	mentions(t, demo.printed(), "sooner ask --socket "+demo.socket)
	u.ask("small", question)
	equal(t, "calls through the real daemon", u.provider.count(), 1)
}

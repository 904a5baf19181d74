package router_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/router"
)

func TestPreloadedAnswersKeepTheirScopeTagsAndLives(t *testing.T) {
	g := newRig(t, router.Config{})
	q := router.Query{Scope: "public", Options: router.Options{Version: "v1", Tags: []string{"faq"}}}
	result, err := g.Preload(t.Context(), q, strings.NewReader("问题,答案,TTL,Tags\n"+
		"How long is delivery?,Two days,,\nIs the sale on?,Yes,2h,\n怎么退货？,七天内可退,,\"returns, zh\"\n"+
		"What is the key?,sk-proj-Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4zAb3dEf6h,,\n"))
	if err != nil || result.Stored != 3 || len(result.Skipped) != 1 || !strings.HasPrefix(result.Skipped[0], "line 5: ") {
		t.Fatalf("got %+v, %v", result, err)
	}
	expect := func(scope, question, want string) {
		t.Helper()
		got, _, _, err := g.Lookup(t.Context(), router.Query{Scope: scope, Question: question, Options: router.Options{Version: "v1"}})
		if err != nil || got != want {
			t.Errorf("%s in %s: got %q, %v; want %q", question, scope, got, err, want)
		}
	}
	expect("public", "Is the sale on?", "Yes")
	expect("staff", "Is the sale on?", "")
	g.advance(29 * 24 * time.Hour)
	expect("public", "Is the sale on?", "")
	expect("public", "怎么退货？", "七天内可退")
	g.ok(g.InvalidateTag("zh"))
	expect("public", "怎么退货？", "")
	expect("public", "How long is delivery?", "Two days")
	g.advance(2 * 24 * time.Hour)
	expect("public", "How long is delivery?", "")
}

func TestPreloadStoresNothingOfABadFile(t *testing.T) {
	g := newRig(t, router.Config{})
	for row, part := range map[string]string{
		"Who?,,":      "line 3: no answer",
		"Who?,Me,5":   "line 3: ttl",
		"Why?,Other,": "line 3: line 2 gives the same question another answer",
	} {
		_, err := g.Preload(t.Context(), router.Query{Scope: "public"}, strings.NewReader("question,answer,ttl\nWhy?,Because,\n"+row))
		if !errors.Is(err, router.ErrInvalid) || !strings.Contains(err.Error(), part) || g.Stats().Entries != 0 {
			t.Errorf("%s: got %v, with %d entries", row, err, g.Stats().Entries)
		}
	}
	if _, err := g.Preload(t.Context(), router.Query{}, strings.NewReader("question,answer\nWhy?,Because")); !errors.Is(err, router.ErrInvalid) {
		t.Errorf("without a scope: %v", err)
	}
}

package bench

import (
	"slices"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/verify"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

func withModel(tb testing.TB, name string) router.Config {
	model, err := semcache.Load(tb.Context(), hubtest.Model(tb, name), nil)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { model.Close() })
	return router.Config{Upstream: "http://127.0.0.1:1/v1", Semantic: router.Semantic{Embedder: model}}
}

func TestFittedWeightsGainHitsAndKeepTheFirmRules(t *testing.T) {
	t.Parallel()
	c, traffic := withModel(t, hub.Default), Sample()
	// Labels that say the rules are wrong must not turn them off.
	topics := []string{"return_14", "return_60", "notifications_on", "notifications_off"}
	traffic.requests = slices.DeleteFunc(traffic.requests, func(q *request) bool {
		if i := slices.Index(topics, q.class); i >= 0 {
			q.class = topics[i&^1]
		}
		return !slices.Contains(append(topics, "refund_time", "payment_methods", "shipping_cost"), q.class)
	})
	for _, q := range traffic.requests {
		q.at = traffic.requests[0].at
	}
	b := open(t, traffic, Options{})
	e, err := b.embedderFor(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	weights, err := e.Fit(b.labels.groups(traffic.requests))
	if err != nil {
		t.Fatal(err)
	}
	shipped, fitted, loosest := c, c, c
	shipped.Semantic.MinScore = 0.95
	fitted.Semantic.MinScore, fitted.Fitted.Verifier = 0.95, weights
	loosest.Semantic.MinScore, loosest.Fitted.Verifier = 1e-6, weights
	runs, err := b.runAll(t.Context(), "", traffic.requests, []trial{{config: shipped}, {config: fitted}, {config: loosest}})
	if err != nil {
		t.Fatal(err)
	}
	if before, after := len(runs[0].matches), len(runs[1].matches); after <= before {
		t.Errorf("%d hits with the shipped score, and %d with the fitted one", before, after)
	}
	for _, m := range runs[2].matches {
		if why := verify.Conflict(verify.Read(m.asked.question), verify.Read(m.stored.question)); why != "" {
			t.Errorf("%q got the answer to %q, though %s", m.asked.question, m.stored.question, why)
		}
	}
	for _, damaged := range []string{"AAAA", weights[:len(weights)/8*4], "?"} {
		fitted.Fitted.Verifier = damaged
		if _, err := router.New(fitted); err == nil || !strings.Contains(err.Error(), "fitted.verifier") {
			t.Errorf("damaged weights gave %v", err)
		}
	}
}

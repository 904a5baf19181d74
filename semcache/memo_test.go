package semcache

import (
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
)

func TestAMemoChangesNoDecision(t *testing.T) {
	model, err := Load(t.Context(), hubtest.Model(t, hub.Default), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer model.Close()
	stored := []string{"How do I lock my card?", "How can I block my card?", "How do I freeze my card?", "How do I lock my account?"}
	asked := []string{"How can I lock my card?", "How do I unlock my card?", "I want to block my bank card", "怎么锁卡？"}
	memo, err := NewMemo(t.Context(), model, append(stored, asked...), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer memo.Close()

	plain, remembering := newCache(t, model), newCache(t, memo)
	hits := map[bool]int{}
	for _, room := range []int{maxEncodingBytes, 0} { // with none, the limit on encoding again binds
		for _, c := range []*Cache[int]{plain, remembering} {
			c.encodings = newEncodings(room)
			for i, text := range stored {
				c.Add(here, embed(t, c, text), i)
			}
		}
		for _, o := range []Options[int]{{}, {Strictness: Loose}, {MinScore: 0.999}, {MinScore: 0.1}, {Threshold: 0.99}, {Threshold: 0.6}} {
			for _, text := range asked {
				want, got := lookUp(t, plain, text, o), lookUp(t, remembering, text, o)
				if got.Search, got.Verify = want.Search, want.Verify; got != want {
					t.Errorf("%s with %+v: got %+v, want %+v", text, o, got, want)
				}
				hits[got.Hit]++
			}
		}
	}
	if hits[true] == 0 || hits[false] == 0 {
		t.Errorf("hits and misses: %v", hits)
	}
}

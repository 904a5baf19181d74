package main

import (
	"math"
	"testing"

	"github.com/sooner-llm/sooner/internal/complexity"
)

func TestAPGR(t *testing.T) {
	// The large model is needed on the first half, which the model ranks first and length last.
	var rows []ranked
	for i := range 10 {
		rows = append(rows, ranked{gain: float64(1 - i/5), model: float64(-i), length: float64(i)})
	}
	if model, length := (bySource{"a": rows}).mean(); math.Abs(model-0.75) > 1e-9 || math.Abs(length-0.25) > 1e-9 {
		t.Errorf("got %v and %v, want 0.75 and 0.25", model, length)
	}
}

func TestRidgeMatchesTheClosedForm(t *testing.T) {
	length := func(x float32) []complexity.Feature {
		return []complexity.Feature{{Index: complexity.Length, Value: x}}
	}
	data := []complexity.Observation{{Features: length(1), Target: 2, Weight: 1}, {Features: length(3), Target: 5, Weight: 2}}
	w := complexity.Ridge(data, complexity.Penalty{Signal: 4, Term: 1, Dimension: 1}, 0.5)
	if got, want := float64(w[complexity.Length]), (1*2+2*3*5+4*0.5)/(1+2*9+4); math.Abs(got-want) > 1e-6 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoExampleIsHeldOut(t *testing.T) {
	heldOut, err := readRows("../../../policy/testdata/chat-holdout.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	held := map[string]bool{}
	for _, r := range heldOut {
		held[r.Prompt] = true
	}
	shared := 0
	for _, r := range examples() {
		if held[r.Prompt] {
			shared++
		}
	}
	// Two writers will both think of "hi".
	if t.Logf("%d shared", shared); shared > len(heldOut)/50 {
		t.Errorf("%d examples are also held-out prompts", shared)
	}
}

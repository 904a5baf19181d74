package main

import (
	"slices"

	"github.com/sooner-llm/sooner/internal/complexity"
)

// sample is a row as the model sees it.
type sample struct {
	row
	request, whole []complexity.Feature
}

// samples reads the rows, with their vectors if there are any.
func samples(rows []row, vectors map[string][]float32) []sample {
	all := make([]sample, len(rows))
	for i, r := range rows {
		all[i].row = r
		all[i].request, all[i].whole = complexity.Read(r.Prompt).Features(vectors[r.Prompt])
	}
	return all
}

// These were chosen by cross-validation on the training rows.
var (
	hardPenalty = complexity.Penalty{Signal: 10, Term: 0.7, Dimension: 1}
	examPenalty = complexity.Penalty{Signal: 5, Term: 2, Dimension: 4}
	// Length is the one signal that helps on nearly every source, so its weight is drawn towards
	// this value and not towards zero.
	lengthPrior = 0.04
)

// chatSource is the one source of outcomes whose prompts are chat, not exam questions.
const chatSource = "arenabench"

func fit(all []sample) *complexity.Model {
	var hard, exam, gain []complexity.Observation
	for _, s := range all {
		if s.source == chat {
			hard = append(hard, complexity.Observation{Features: s.request, Target: sign(s.Tier == "large"), Weight: 1})
		} else {
			gain = append(gain, complexity.Observation{Features: s.whole, Target: s.gain(), Weight: 1})
			if s.gain() > 0.5 {
				hard = append(hard, complexity.Observation{Features: s.request, Target: 1, Weight: 0.03}) // the large model was needed
			}
		}
		if s.source == chat || s.source == chatSource {
			exam = append(exam, complexity.Observation{Features: s.request, Target: -1, Weight: 1})
		} else {
			exam = append(exam, complexity.Observation{Features: s.request, Target: 1, Weight: 0.2}) // they outnumber chat
		}
	}
	return &complexity.Model{
		Hard: separate(hard, hardPenalty),
		Exam: complexity.Ridge(exam, examPenalty, 0),
		Gain: complexity.Ridge(gain, complexity.GainPenalty, lengthPrior),
	}
}

func sign(positive bool) float64 {
	if positive {
		return 1
	}
	return -1
}

// separate fits a classifier with the squared hinge loss: ridge regression on the observations
// that are not yet beyond their target, so that the obvious ones do not hold the weights back.
func separate(data []complexity.Observation, p complexity.Penalty) complexity.Weights {
	w := complexity.Ridge(data, p, 0)
	for range 4 {
		w = complexity.Ridge(slices.DeleteFunc(slices.Clone(data), func(o complexity.Observation) bool {
			return o.Target*w.Apply(o.Features) > 1
		}), p, 0)
	}
	return w
}

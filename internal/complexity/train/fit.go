package main

import (
	"slices"

	"github.com/sooner-llm/sooner/internal/complexity"
	"gonum.org/v1/gonum/floats"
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

// penalty holds the ridge penalties on each kind of input.
type penalty struct{ signal, term, dimension float64 }

// These were chosen by cross-validation on the training rows.
var (
	hardPenalty = penalty{signal: 10, term: 0.7, dimension: 1}
	examPenalty = penalty{signal: 5, term: 2, dimension: 4}
	gainPenalty = penalty{signal: 3000, term: 12, dimension: 30}
	// Length is the one signal that helps on nearly every source, so its weight is drawn towards
	// this value and not towards zero.
	lengthPrior = 0.04
)

// chatSource is the one source of outcomes whose prompts are chat, not exam questions.
const chatSource = "arenabench"

func fit(all []sample) *complexity.Model {
	var hard, exam, gain []observation
	for _, s := range all {
		if s.source == chat {
			hard = append(hard, observation{s.request, sign(s.Tier == "large"), 1})
		} else {
			gain = append(gain, observation{s.whole, s.gain(), 1})
			if s.gain() > 0.5 {
				hard = append(hard, observation{s.request, 1, 0.03}) // the large model was needed
			}
		}
		if s.source == chat || s.source == chatSource {
			exam = append(exam, observation{s.request, -1, 1})
		} else {
			exam = append(exam, observation{s.request, 1, 0.2}) // they outnumber chat
		}
	}
	return &complexity.Model{
		Hard: separate(hard, hardPenalty),
		Exam: ridge(exam, examPenalty, 0),
		Gain: ridge(gain, gainPenalty, lengthPrior),
	}
}

func sign(positive bool) float64 {
	if positive {
		return 1
	}
	return -1
}

type observation struct {
	features       []complexity.Feature
	target, weight float64
}

func (p penalty) of(index int) float64 {
	switch {
	case index == complexity.Bias:
		return 0.01
	case index < complexity.FirstTerm:
		return p.signal
	case index < complexity.FirstDim:
		return p.term
	}
	return p.dimension
}

// separate fits a classifier with the squared hinge loss: ridge regression on the observations
// that are not yet beyond their target, so that the obvious ones do not hold the weights back.
func separate(data []observation, p penalty) complexity.Weights {
	w := ridge(data, p, 0)
	for range 4 {
		w = ridge(slices.DeleteFunc(slices.Clone(data), func(o observation) bool {
			return o.target*w.Apply(o.features) > 1
		}), p, 0)
	}
	return w
}

// ridge solves penalised least squares by preconditioned conjugate gradients.
func ridge(data []observation, p penalty, lengthPrior float64) (w complexity.Weights) {
	vector := func() []float64 { return make([]float64, complexity.Inputs) }
	solution, residual, diagonal := vector(), vector(), vector()
	for i := range diagonal {
		diagonal[i] = p.of(i)
	}
	residual[complexity.Length] = lengthPrior * p.signal
	for _, o := range data {
		for _, f := range o.features {
			residual[f.Index] += o.weight * o.target * float64(f.Value)
			diagonal[f.Index] += o.weight * float64(f.Value*f.Value)
		}
	}
	scaled, product := floats.DivTo(vector(), residual, diagonal), vector()
	direction := append([]float64(nil), scaled...)
	size := floats.Dot(residual, scaled)
	for enough := size * 1e-7; size > enough; {
		multiply(product, data, p, direction)
		stride := size / floats.Dot(direction, product)
		floats.AddScaled(solution, stride, direction)
		floats.AddScaled(residual, -stride, product)
		before := size
		size = floats.Dot(residual, floats.DivTo(scaled, residual, diagonal))
		floats.AddScaledTo(direction, scaled, size/before, direction)
	}
	for i, x := range solution {
		w[i] = float32(x)
	}
	return w
}

// multiply sets out to the matrix of the normal equations times v.
func multiply(out []float64, data []observation, p penalty, v []float64) {
	for i := range out {
		out[i] = p.of(i) * v[i]
	}
	for _, o := range data {
		var sum float64
		for _, f := range o.features {
			sum += v[f.Index] * float64(f.Value)
		}
		sum *= o.weight
		for _, f := range o.features {
			out[f.Index] += sum * float64(f.Value)
		}
	}
}

package complexity

import "gonum.org/v1/gonum/floats"

// Penalty holds the ridge penalties on each kind of input.
type Penalty struct{ Signal, Term, Dimension float64 }

// GainPenalty suits outcomes of real models. It was chosen by cross-validation.
var GainPenalty = Penalty{Signal: 3000, Term: 12, Dimension: 30}

// An Observation is a row to fit.
type Observation struct {
	Features       []Feature
	Target, Weight float64
}

func (p Penalty) of(index int) float64 {
	switch {
	case index == Bias:
		return 0.01
	case index < FirstTerm:
		return p.Signal
	case index < FirstDim:
		return p.Term
	}
	return p.Dimension
}

// Ridge solves penalised least squares by preconditioned conjugate gradients.
func Ridge(data []Observation, p Penalty, lengthPrior float64) (w Weights) {
	vector := func() []float64 { return make([]float64, Inputs) }
	solution, residual, diagonal := vector(), vector(), vector()
	for i := range diagonal {
		diagonal[i] = p.of(i)
	}
	residual[Length] = lengthPrior * p.Signal
	for _, o := range data {
		for _, f := range o.Features {
			residual[f.Index] += o.Weight * o.Target * float64(f.Value)
			diagonal[f.Index] += o.Weight * float64(f.Value*f.Value)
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
func multiply(out []float64, data []Observation, p Penalty, v []float64) {
	for i := range out {
		out[i] = p.of(i) * v[i]
	}
	for _, o := range data {
		var sum float64
		for _, f := range o.Features {
			sum += v[f.Index] * float64(f.Value)
		}
		sum *= o.Weight
		for _, f := range o.Features {
			out[f.Index] += sum * float64(f.Value)
		}
	}
}

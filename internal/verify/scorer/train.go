package scorer

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas/gonum"
)

// An Example is a labelled pair of questions.
type Example struct {
	Differences []Difference
	Same        bool
	// Weight is how often the example is drawn, relative to the others.
	Weight float64
}

var (
	Members = 1
	Steps   = 3000
	Rate    = 0.004
	Decay   = 0.05
	VDecay  = 1.0
	Noise   = 0.01
)

const batch = 64

// Train fits a model. The same examples in the same order give the same weights.
func Train(examples []Example) *Model {
	m := &Model{make([]network, Members)}
	for i := range m.networks {
		m.networks[i].fit(examples, rand.New(rand.NewPCG(uint64(i), 0)))
	}
	return m
}

// rows returns all the weights, the directions first.
func (n *network) rows() [][]float32 {
	var rows [][]float32
	for k := range n.Directions {
		rows = append(rows, n.Directions[k][:])
	}
	for h := range n.Hidden {
		rows = append(rows, n.Hidden[h][:])
	}
	return append(rows, n.Output[:], n.HiddenBias[:], n.OutputBias[:])
}

// fit runs AdamW with a rate that falls to zero.
func (n *network) fit(examples []Example, random *rand.Rand) {
	var gradient, mean, square network
	weights, gradients, means, squares := n.rows(), gradient.rows(), mean.rows(), square.rows()
	for _, row := range weights[:rank+hidden+1] {
		for i := range row {
			row[i] = float32(random.NormFloat64() / math.Sqrt(float64(len(row))))
		}
	}
	n.OutputBias[0] = -2
	draw := sampler(examples, random)
	var scratch []activations
	for step := range Steps {
		gradient = network{}
		for range batch {
			scratch = n.accumulate(draw(), &gradient, scratch)
		}
		rate := Rate * min(float64(step+1)/100, 1-float64(step)/float64(Steps))
		for r, row := range weights {
			decay := Decay
			if r < rank {
				decay = VDecay
			}
			for i, g := range gradients[r] {
				means[r][i] += 0.1 * (g - means[r][i])
				squares[r][i] += 0.01 * (g*g + 1e-12 - squares[r][i])
				row[i] -= float32(rate * (float64(means[r][i])/math.Sqrt(float64(squares[r][i])) + decay*float64(row[i])))
			}
		}
	}
}

// sampler returns a function that draws examples by weight.
func sampler(examples []Example, random *rand.Rand) func() *Example {
	cumulative := make([]float64, len(examples))
	total := 0.0
	for i, e := range examples {
		total += e.Weight
		cumulative[i] = total
	}
	return func() *Example {
		i, _ := slices.BinarySearch(cumulative, random.Float64()*total)
		return &examples[i]
	}
}

// accumulate adds the gradient of one example's log loss.
func (n *network) accumulate(e *Example, gradient *network, scratch []activations) []activations {
	scratch = slices.Grow(scratch[:0], len(e.Differences))[:len(e.Differences)]
	surprises := make([]float64, len(e.Differences))
	total := 0.0
	for i := range e.Differences {
		surprises[i] = surprise(n.logit(&e.Differences[i], &scratch[i]))
		total += surprises[i]
	}
	// Some labels are wrong, so neither outcome is ever taken for impossible.
	same := math.Exp(-total)
	slope := same / (same + Noise)
	if !e.Same {
		slope = -same / (1 - same + Noise/10)
	}
	for i := range e.Differences {
		n.backward(&e.Differences[i], &scratch[i], float32(slope*-math.Expm1(-surprises[i])), gradient)
	}
	return scratch
}

func (n *network) backward(d *Difference, a *activations, slope float32, gradient *network) {
	var projected [2 * rank]float32
	gradient.OutputBias[0] += slope
	for h, active := range a.hidden {
		if active > 0 {
			g := slope * n.Output[h]
			gradient.Output[h] += slope * active
			gradient.HiddenBias[h] += g
			addScaled(gradient.Hidden[h][:], g, a.input[:])
			addScaled(projected[:], g, n.Hidden[h][Features:])
		}
	}
	for k := 0; k < rank && d.Word != nil; k++ {
		gap := 2 * a.gap[k] * projected[rank+k]
		addScaled(gradient.Directions[k][:], projected[k]+gap, d.Word)
		addScaled(gradient.Directions[k][:], -gap, d.Rival)
	}
}

func addScaled(sum []float32, scale float32, x []float32) {
	gonum.Implementation{}.Saxpy(len(x), scale, x, 1, sum, 1)
}

package scorer

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"gonum.org/v1/gonum/blas/gonum"
)

// An Example is a labelled pair of questions.
type Example struct {
	Differences []Difference
	Same        bool
	// Weight is how often the example is drawn, relative to the others.
	Weight float64
}

// These were chosen on held-out training data, where they matter little.
const (
	batch    = 64
	peakRate = 0.004
	// Weight decay is heaviest where a network could memorise topics and words.
	directionDecay, traitDecay, otherDecay = 4, 1, 0.2
	// Some labels are wrong, so neither outcome is ever taken for impossible.
	wronglySame, wronglyDifferent = 0.01, 0.001
)

// Train fits a model. The same examples in the same order give the same weights.
func Train(examples []Example) *Model { return train(examples, 2, 6000) }

func train(examples []Example, networks, steps int) *Model {
	m := &Model{commonest(examples), make([]network, networks)}
	var group sync.WaitGroup
	for i := range m.networks {
		group.Go(func() { m.networks[i].fit(m, examples, steps, rand.New(rand.NewPCG(uint64(i), 0))) })
	}
	group.Wait()
	return m
}

// commonest returns the keys of the words that differ most often, sorted.
func commonest(examples []Example) (vocabulary [known]uint64) {
	weight := map[uint64]float64{}
	for _, e := range examples {
		for _, d := range e.Differences {
			weight[d.Key] += e.Weight
		}
	}
	keys := slices.Sorted(maps.Keys(weight))
	slices.SortStableFunc(keys, func(a, b uint64) int { return cmp.Compare(weight[b], weight[a]) })
	copy(vocabulary[:], keys)
	slices.Sort(vocabulary[:])
	return vocabulary
}

// rows returns all the weights, the directions first and the traits last.
func (n *network) rows() [][]float32 {
	var rows [][]float32
	for k := range n.Directions {
		rows = append(rows, n.Directions[k][:])
	}
	for h := range n.Hidden {
		rows = append(rows, n.Hidden[h][:])
	}
	return append(rows, n.Output[:], n.HiddenBias[:], n.OutputBias[:], n.Traits[:])
}

// fit runs AdamW with a rate that falls to zero.
func (n *network) fit(m *Model, examples []Example, steps int, random *rand.Rand) {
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
	for step := range steps {
		gradient = network{}
		for range batch {
			scratch = n.accumulate(m, draw(), &gradient, scratch)
		}
		rate := peakRate * min(float64(step+1)/100, 1-float64(step)/float64(steps))
		for r, row := range weights {
			decay := otherDecay
			if r < rank {
				decay = directionDecay
			} else if r == len(weights)-1 {
				decay = traitDecay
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
func (n *network) accumulate(m *Model, e *Example, gradient *network, scratch []activations) []activations {
	scratch = slices.Grow(scratch[:0], len(e.Differences))[:len(e.Differences)]
	surprises := make([]float64, len(e.Differences))
	total := 0.0
	for i := range e.Differences {
		scratch[i].traitsAt = m.traitsOf(&e.Differences[i])
		surprises[i] = surprise(n.logit(&e.Differences[i], &scratch[i]))
		total += surprises[i]
	}
	same := math.Exp(-total)
	slope := same / (same + wronglySame)
	if !e.Same {
		slope = -same / (1 - same + wronglyDifferent)
	}
	for i := range e.Differences {
		n.backward(&e.Differences[i], &scratch[i], float32(slope*-math.Expm1(-surprises[i])), gradient)
	}
	return scratch
}

func (n *network) backward(d *Difference, a *activations, slope float32, gradient *network) {
	var projected [learnt]float32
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
	for side, at := range a.traitsAt {
		addScaled(gradient.Traits[at:], 1, projected[2*rank+side*traits:][:traits])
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

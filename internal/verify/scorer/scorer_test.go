package scorer

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
)

// examples are the same unless a difference has its first feature set.
func examples(random *rand.Rand) []Example {
	vector := func() []float32 {
		v := make([]float32, Width)
		for i := range v {
			v[i] = float32(random.NormFloat64() / 20)
		}
		return v
	}
	all := make([]Example, 600)
	for i := range all {
		e := Example{Same: i%2 == 0, Weight: 1, Differences: make([]Difference, 3)}
		for k := range e.Differences {
			e.Differences[k] = Difference{Word: vector(), Rival: vector(), Key: random.Uint64N(5)}
		}
		if !e.Same {
			e.Differences[i%3].Features[0] = 4
		}
		all[i] = e
	}
	return all
}

func TestTrainingFindsTheTellingDifference(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	training := examples(random)
	weights := train(training, 1, 250).Bytes()
	if !bytes.Equal(weights, train(training, 1, 250).Bytes()) {
		t.Error("training is not deterministic")
	}
	m, err := Load(weights)
	if err != nil {
		t.Fatal(err)
	}
	for i, e := range examples(random) {
		if score, worst := m.Score(e.Differences); (score > 0.5) != e.Same || !e.Same && worst != i%3 {
			t.Fatalf("example %d: score %v, worst %d", i, score, worst)
		}
	}
	for _, damaged := range [][]byte{nil, weights[:len(weights)-1], append([]byte{version + 1}, weights[1:]...)} {
		if _, err := Load(damaged); err == nil {
			t.Errorf("%d damaged bytes were loaded", len(damaged))
		}
	}
}

func TestGradientMatchesFiniteDifferences(t *testing.T) {
	all := examples(rand.New(rand.NewPCG(3, 4)))
	m, d := train(all, 1, 20), &all[1].Differences[1]
	n, a := &m.networks[0], activations{traitsAt: m.traitsOf(d)}
	var gradient network
	n.logit(d, &a)
	n.backward(d, &a, 1, &gradient)
	for r, row := range n.rows() {
		i := min(len(row)-1, a.traitsAt[0])
		const step = 1e-3
		before := n.logit(d, &a)
		row[i] += step
		slope := (n.logit(d, &a) - before) / step
		row[i] -= step
		if got := gradient.rows()[r][i]; math.Abs(float64(got-slope)) > 2e-3 {
			t.Errorf("row %d: gradient %v, slope %v", r, got, slope)
		}
	}
}

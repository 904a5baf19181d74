package kernel

import (
	"math"
	"slices"
)

// agrees reports whether s computes what Portable does on a small input.
func (s Set) agrees() bool {
	return slices.EqualFunc(s.sample(), Portable.sample(), func(got, want float32) bool {
		return math.Abs(float64(got-want)) <= 0.01*max(1, math.Abs(float64(want)))
	})
}

// sample runs every kernel once and returns all that they produced.
func (s Set) sample() []float32 {
	const rows, in, width, head = tileRows + 1, 2 * BlockLen, BlockLen, strip
	x := make([]float32, width*in)
	for i := range x {
		x[i] = float32(i*i%251-125) / 128
	}
	w := Weights{Gains: x[:in]}
	for p := range width / PanelRows {
		w.Panels = AppendPanel(w.Panels, x[p*PanelRows*in:][:PanelRows*in], x[:PanelRows])
	}

	var a Activations
	s.Quantize(&a, x[:rows*in], w)
	product := make([]float32, rows*width)
	s.Linear(product, width, &a, w)

	curved, normed := slices.Clone(x[:width]), slices.Clone(x[:width])
	s.gelu(curved)
	s.AddNorm(normed, x[width:2*width], Norm{Gain: x[:width], Bias: x[:width], Epsilon: 1e-12})

	attended := make([]float32, rows*head)
	s.Attention(attended, x, Heads{Count: 1, Dim: head, Tokens: rows, Stride: 3 * head}, new(Scratch))

	var dot [2]int32
	s.dotMany(a.blocks[0].values[:], a.blocks[1].values[:], dot[:1])
	s.dotEach(a.blocks[0].values[1:], [][]int8{a.blocks[1].values[1:]}, dot[1:])
	dots := []float32{float32(dot[0]), float32(dot[1]), s.dotFloat(x[:width-1], x[:width-1])}
	return slices.Concat(product, curved, normed, attended, dots)
}

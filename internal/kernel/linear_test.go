package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func pack(matrix, bias []float32) Weights {
	inputs := len(matrix) / len(bias)
	w := Weights{Gains: slices.Repeat([]float32{1}, inputs)}
	for r := 0; r < len(bias); r += PanelRows {
		w.Panels = AppendPanel(w.Panels, matrix[r*inputs:][:PanelRows*inputs], bias[r:])
	}
	return w
}

// row returns the values that a row of a stands for.
func (a *Activations) row(r int) (x []float32) {
	for ; r < len(a.blocks); r += a.rows {
		for _, v := range a.blocks[r].values {
			x = append(x, float32(v)*a.blocks[r].scale)
		}
	}
	return x
}

// row returns the values that a row of w stands for.
func (w Weights) row(r, inputs int) (x []float32) {
	panel := w.Panels[r/PanelRows*PanelSize(inputs):]
	r %= PanelRows
	for i := range inputs {
		x = append(x, (float32(panel[(i/group*PanelRows+r)*group+i%group])-zeroPoint)*floatAt(panel[inputs*PanelRows:], r))
	}
	return x
}

// awkward returns rows that are ordinary, or that press on the limits of 16-bit sums.
func awkward(r *rand.Rand, rows, width int) (x []float32) {
	for range rows {
		row := normal(r, width, 1)
		kind, run := r.IntN(7), 1+r.IntN(BlockLen)
		sign := float32(1 - 2*r.IntN(2))
		for i := range row {
			switch kind {
			case 0:
				row[i] = sign
			case 1:
				row[i] = sign * float32(max(0, min(1, run%9-i%BlockLen)))
			case 2:
				row[i] *= 1e-25
			case 3:
				row[i] *= float32(1 + 99*max(0, 1-i%(run+40)))
			case 4:
				row[i] = sign * float32(i%group/2)
			}
		}
		x = append(x, row...)
	}
	return x
}

func TestQuantizeKeepsItsRules(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, r *rand.Rand) {
		x, gains := awkward(r, 500, BlockLen), normal(r, BlockLen, 1)
		input := slices.Clone(x)
		for i := range input {
			input[i] /= gains[i%BlockLen]
		}
		var a Activations
		s.Quantize(&a, input, Weights{Gains: gains})
		for n, b := range a.blocks {
			var sums, squares [2]int
			widest := 0.0
			for i, v := range b.values {
				if !near(x[n*BlockLen+i]/b.scale, float64(v), 0.501) {
					t.Fatalf("block %d: %v became %d times %v", n, x[n*BlockLen+i], v, b.scale)
				}
				widest = max(widest, math.Abs(float64(v))+math.Abs(float64(b.values[i^1])))
				sums[i%group/2] += int(v)
				squares[i%group/2] += int(v) * int(v)
			}
			longest := math.Sqrt(float64(max(squares[0], squares[1])))
			if widest > 128 || longest > 181 || widest < 126 && longest < 175 && b.scale != minScale {
				t.Fatalf("block %d overflows or wastes range: widest pair %v, longest half %v", n, widest, longest)
			}
			if b.halfOffsets != [2]int16{int16(-128 * sums[0]), int16(-128 * sums[1])} || int(b.offset) != -128*(sums[0]+sums[1]) {
				t.Fatalf("block %d has offsets %v and %v for sums %v", n, b.halfOffsets, b.offset, sums)
			}
		}
	})
}

func TestWeightsStayCloseToTheMatrix(t *testing.T) {
	const inputs = 6 * BlockLen
	matrix := normal(rand.New(rand.NewPCG(1, 2)), BlockLen*inputs, 1)
	w := pack(matrix, make([]float32, BlockLen))
	for r := range BlockLen {
		for i, got := range w.row(r, inputs) {
			if want := matrix[r*inputs+i]; !near(got, float64(want), 0.03) {
				t.Fatalf("row %d, input %d: got %v, want %v", r, i, got, want)
			}
		}
	}
}

// Once both sides are quantised, nothing but float rounding may separate Linear from the true product.
func TestLinearIsExact(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, r *rand.Rand) {
		const outputs, stride, untouched = BlockLen, BlockLen + 3, 12345
		var a Activations
		for rows := 1; rows <= 3*tileRows+1; rows++ {
			inputs := BlockLen * (1 + rows%4)
			bias := normal(r, outputs, 1)
			w := pack(awkward(r, outputs, inputs), bias)
			s.Quantize(&a, awkward(r, rows, inputs), w)
			out := slices.Repeat([]float32{untouched}, (rows+1)*stride)
			s.Linear(out, stride, &a, w)
			for c := range outputs {
				weights := w.row(c, inputs)
				for i := range rows {
					x, got := a.row(i), out[i*stride+c]
					tolerance := 1e-6 * (1 + math.Sqrt(exactDot(x, x)*exactDot(weights, weights)))
					if want := exactDot(x, weights) + float64(bias[c]); !near(got, want, tolerance) {
						t.Fatalf("%d rows, element (%d, %d): got %v, want %v", rows, i, c, got, want)
					}
					out[i*stride+c] = untouched
				}
			}
			if slices.Min(out) != untouched || slices.Max(out) != untouched {
				t.Fatalf("%d rows: wrote outside the result", rows)
			}
		}
	})
}

// These two sets give the same bits, so what is measured on one holds for the other.
func TestVNNIEqualsAVX2(t *testing.T) {
	if !slices.Contains(Available(), VNNI) {
		t.Skip("no AVX-512 VNNI; testdata/emulate-vnni.sh runs this test without it")
	}
	r := rand.New(rand.NewPCG(1, 2))
	for _, size := range [][2]int{{384, 1152}, {384, 1536}, {1536, 384}} {
		inputs, outputs := size[0], size[1]
		w := pack(awkward(r, outputs, inputs), normal(r, outputs, 1))
		for _, rows := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 128} {
			x, h := awkward(r, rows, inputs), Heads{Count: 4, Dim: 32, Tokens: rows, Stride: outputs}
			run := func(s Set) []float32 {
				var a Activations
				product, attended := make([]float32, rows*outputs), make([]float32, rows*h.Count*h.Dim)
				s.Quantize(&a, x, w)
				s.Linear(product, outputs, &a, w)
				s.Attention(attended, product, h, new(Scratch))
				curved := slices.Clone(product)
				s.gelu(curved)
				return slices.Concat(product, attended, curved)
			}
			if !slices.Equal(run(VNNI), run(AVX2)) {
				t.Errorf("results differ for %d rows of %d inputs", rows, inputs)
			}
		}
	}
}

func TestLinearGELUEqualsItsSteps(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, r *rand.Rand) {
		const rows, inputs, outputs = 9, 2 * BlockLen, 3 * BlockLen
		w := pack(normal(r, outputs*inputs, 0.1), normal(r, outputs, 1))
		var x, got, want Activations
		s.Quantize(&x, normal(r, rows*inputs, 1), w)
		next := Weights{Gains: normal(r, outputs, 1)}
		s.LinearGELU(&got, &x, w, next, new(Scratch))

		out := make([]float32, rows*outputs)
		s.Linear(out, outputs, &x, w)
		s.gelu(out)
		s.Quantize(&want, out, next)
		if got.rows != want.rows || !slices.Equal(got.blocks, want.blocks) {
			t.Error("results differ")
		}
	})
}

func TestTableRows(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	rows := [][]float32{normal(r, 50, 1), make([]float32, 50), normal(r, 50, 100)}
	var table []byte
	for _, row := range rows {
		table = AppendRow(table, row)
	}
	base, got := normal(r, 50, 1), make([]float32, 50)
	for i, row := range rows {
		AddRow(got, base, table, i)
		for j, v := range row {
			if !near(got[j], float64(base[j]+v), float64(peak(row))/250) {
				t.Fatalf("row %d, element %d: got %v, want %v", i, j, got[j], base[j]+v)
			}
		}
	}
}

func BenchmarkLinear(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][3]int{{16, 384, 1536}, {128, 384, 1536}, {16, 1536, 384}, {128, 1536, 384}} {
		rows, inputs, outputs := shape[0], shape[1], shape[2]
		w, out := pack(normal(r, outputs*inputs, 1), normal(r, outputs, 1)), make([]float32, rows*(outputs+16))
		var a Activations
		active.Quantize(&a, normal(r, rows*inputs, 1), w)
		b.Run(fmt.Sprint(shape), func(b *testing.B) {
			for b.Loop() {
				active.Linear(out, outputs+16, &a, w)
			}
			b.ReportMetric(float64(b.N*rows*inputs*outputs)/float64(b.Elapsed()), "products/ns")
		})
	}
}

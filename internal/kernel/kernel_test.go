package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// eachSet runs a test on every set that this processor has, each with the same random numbers.
func eachSet(t *testing.T, test func(*testing.T, Set, *rand.Rand)) {
	for _, s := range Available() {
		t.Run(string(s), func(t *testing.T) { test(t, s, rand.New(rand.NewPCG(1, 2))) })
	}
}

func normal(r *rand.Rand, n int, deviation float64) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(r.NormFloat64() * deviation)
	}
	return x
}

func exactDot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

func near(got float32, want, tolerance float64) bool {
	return math.Abs(float64(got)-want) <= tolerance
}

func TestChoose(t *testing.T) {
	sets := []Set{VNNI, AVX2, Portable}
	for _, c := range []struct {
		wanted string
		broken []Set
		want   Set
		fails  bool
	}{
		{want: VNNI},
		{wanted: "avx2", want: AVX2},
		{wanted: "portable", want: Portable},
		{broken: []Set{VNNI}, want: AVX2},
		{wanted: "avx2", broken: []Set{AVX2}, want: Portable},
		{wanted: "neon", want: VNNI, fails: true},
	} {
		got, err := choose(c.wanted, sets, func(s Set) bool { return !slices.Contains(c.broken, s) })
		if got != c.want || (err != nil) != c.fails || c.fails && !strings.Contains(err.Error(), c.wanted) {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestEverySetPassesTheStartUpCheck(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, _ *rand.Rand) {
		if !s.agrees() {
			t.Error("disagrees with the portable kernels")
		}
	})
}

func TestDotMany(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, r *rand.Rand) {
		for n := range 300 {
			rows := n % 6
			x := make([]int8, (1+rows)*n)
			for i := range x {
				x[i] = []int8{-127, 127, int8(r.IntN(255) - 127)}[r.IntN(3)]
			}
			got, want := make([]int32, rows+1), make([]int32, rows+1)
			for i, v := range x[n:] {
				want[i/n] += int32(v) * int32(x[i%n])
			}
			if s.dotMany(x[:n], x[n:], got[:rows]); !slices.Equal(got, want) {
				t.Fatalf("length %d: got %v, want %v", n, got, want)
			}
			apart := make([][]int8, rows)
			for i := range apart {
				apart[i] = slices.Clone(x[(1+i)*n:][:n])
			}
			clear(got)
			if s.dotEach(x[:n], apart, got); !slices.Equal(got, want) {
				t.Fatalf("length %d, rows apart: got %v, want %v", n, got, want)
			}
		}
	})
}

func TestDotFloat(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, r *rand.Rand) {
		for n := range 100 {
			a, b := normal(r, n, 1), normal(r, n, 1)
			if got, want := s.dotFloat(a, b), exactDot(a, b); !near(got, want, 1e-4) {
				t.Fatalf("length %d: got %v, want %v", n, got, want)
			}
		}
	})
}

func TestDotPairs(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, r *rand.Rand) {
		for m := range 20 {
			n, dim := m*7%36, 1+r.IntN(70)
			a, b, out := normal(r, m*dim, 1), normal(r, n*dim, 1), make([]float32, m*n)
			s.dotPairs(a, b, dim, out)
			for i, got := range out {
				if want := exactDot(a[i/n*dim:][:dim], b[i%n*dim:]); !near(got, want, 1e-4) {
					t.Fatalf("%d by %d by %d, element %d: got %v, want %v", m, n, dim, i, got, want)
				}
			}
		}
	})
}

func TestDotsDoNotAllocate(t *testing.T) {
	allocations := testing.AllocsPerRun(10, func() {
		var a [64]int8
		var f [64]float32
		var out [2]int32
		DotMany(a[:32], a[:], out[:])
		f[0] = float32(Dot(a[:], a[:])) + DotFloat(f[:], f[:])
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestGELU(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, r *rand.Rand) {
		x := slices.Concat(normal(r, 16*BlockLen, 2), normal(r, BlockLen, 100), make([]float32, BlockLen))
		got := slices.Clone(x)
		s.gelu(got)
		for i, v := range x {
			if want := float64(v) / 2 * math.Erfc(-float64(v)/math.Sqrt2); !near(got[i], want, 1.5e-4) {
				t.Fatalf("GELU(%v) = %v, want %v", v, got[i], want)
			}
		}
	})
}

func TestAddNorm(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, r *rand.Rand) {
		const rows, width = 3, 3 * BlockLen
		x, y := normal(r, rows*width, 1), normal(r, rows*width, 1)
		for i := range width {
			x[i], y[i] = 0, 0 // only epsilon keeps this row finite
			y[width+i] += 100
		}
		n := Norm{Gain: normal(r, width, 1), Bias: normal(r, width, 1), Epsilon: 0.01}
		got := slices.Clone(x)
		s.AddNorm(got, y, n)
		for at := 0; at < len(x); at += width {
			var mean, square float64
			for i := at; i < at+width; i++ {
				v := float64(x[i] + y[i])
				mean, square = mean+v/width, square+v*v/width
			}
			for i := range width {
				unit := (float64(x[at+i]+y[at+i]) - mean) / math.Sqrt(square-mean*mean+0.01)
				if want := unit*float64(n.Gain[i]) + float64(n.Bias[i]); !near(got[at+i], want, 1e-3) {
					t.Fatalf("element %d: got %v, want %v", at+i, got[at+i], want)
				}
			}
		}
	})
}

func TestAttention(t *testing.T) {
	eachSet(t, func(t *testing.T, s Set, r *rand.Rand) {
		var scratch Scratch
		for _, tokens := range []int{37, 1, 2, 3, 4, 5, 6, 15, 16, 17} {
			h := Heads{Count: 2, Dim: HeadMultiple * (1 + tokens%3), Tokens: tokens}
			width := h.Count * h.Dim
			h.Stride = 3*width + 5
			// The larger deviation gives scores whose exponentials would overflow.
			qkv, got := normal(r, tokens*h.Stride, float64(1+9*(tokens%2))), make([]float32, tokens*width)
			s.Attention(got, qkv, h, &scratch)
			for at := 0; at < len(got); at += h.Dim {
				head := at % width
				query := qkv[at/width*h.Stride+head:][:h.Dim]
				sums, total := make([]float64, h.Dim), 0.0
				for row := range slices.Chunk(qkv, h.Stride) {
					weight := math.Exp(exactDot(query, row[width+head:]) / math.Sqrt(float64(h.Dim)))
					total += weight
					for i := range sums {
						sums[i] += weight * float64(row[2*width+head+i])
					}
				}
				for i, sum := range sums {
					if !near(got[at+i], sum/total, 2e-3) {
						t.Fatalf("%d tokens, element %d: got %v, want %v", tokens, at+i, got[at+i], sum/total)
					}
				}
			}
		}
	})
}

func BenchmarkDot(b *testing.B) {
	x := make([]int8, 384)
	for b.Loop() {
		Dot(x, x)
	}
}

func BenchmarkDotPairs(b *testing.B) {
	x, out := make([]float32, 32*384), make([]float32, 32*32)
	for b.Loop() {
		DotPairs(x, x, 384, out)
	}
}

func BenchmarkStartUpCheck(b *testing.B) {
	for b.Loop() {
		active.agrees()
	}
}

package kernel

import "math"

// Norm is the parameters of a layer normalisation. Its width is a multiple of BlockLen.
type Norm struct {
	Gain, Bias []float32
	Epsilon    float32
}

// AddNorm replaces each row of x with the layer normalisation of its sum with that row of y.
//
//go:norace
func (s Set) AddNorm(x, y []float32, n Norm) {
	width := len(n.Gain)
	bias := n.Bias[:width]
	for at := 0; at < len(x); at += width {
		x, y := x[at:at+width], y[at:at+width]
		if s != Portable {
			addNormVector(x, &y[0], &n.Gain[0], &bias[0], n.Epsilon)
			continue
		}
		var mean, variance float32
		for i := range x {
			x[i] += y[i]
			mean += x[i]
		}
		mean /= float32(width)
		for _, v := range x {
			variance += (v - mean) * (v - mean)
		}
		scale := 1 / sqrt(variance/float32(width)+n.Epsilon)
		for i, v := range x {
			x[i] = (v-mean)*scale*n.Gain[i] + bias[i]
		}
	}
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func abs(x float32) float32 { return float32(math.Abs(float64(x))) }

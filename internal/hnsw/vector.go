package hnsw

import (
	"math"

	"github.com/sooner-llm/sooner/internal/kernel"
)

// Quantize scales a finite vector so that its largest component is ±127, and
// rounds it. The scale is not kept, since a cosine does not depend on it.
func Quantize(vector []float32) []int8 {
	var largest float64
	for _, v := range vector {
		if size := math.Abs(float64(v)); size > largest {
			largest = size
		}
	}
	out := make([]int8, len(vector))
	if largest == 0 {
		return out
	}
	scale := math.MaxInt8 / largest
	for i, v := range vector {
		out[i] = int8(math.RoundToEven(float64(v) * scale))
	}
	return out
}

// Cosine returns the similarity of two vectors as Search reports it.
func Cosine(a, b []int8) float32 {
	return min(newPoint(a).cosine(newPoint(b)), 1)
}

// point is a vector with the inverse of its length, or 0 if it has none.
type point struct {
	vector []int8
	scale  float32
}

func newPoint(vector []int8) point {
	p := point{vector: vector}
	if square := kernel.Dot(vector, vector); square > 0 {
		// Rounded up, so that a vector's cosine with itself reaches a floor of 1.
		p.scale = float32((1 + 0x1p-22) / math.Sqrt(float64(square)))
	}
	return p
}

func (p point) cosine(q point) float32 {
	return float32(kernel.Dot(p.vector, q.vector)) * (p.scale * q.scale)
}

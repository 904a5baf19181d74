// Package kernel holds the arithmetic that the encoder and the index spend their time in.
package kernel

import "golang.org/x/sys/cpu"

var avx2 = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// Name is the instruction set in use.
func Name() string {
	if avx2 {
		return "avx2"
	}
	return "portable"
}

// Dot is the dot product of two vectors of equal length with values in -127..127.
func Dot(a, b []int8) int32 {
	var out [1]int32
	DotMany(a, b, out[:])
	return out[0]
}

// DotMany sets out[i] to the Dot of query and row i of vectors, whose rows are len(query) long.
func DotMany(query, vectors []int8, out []int32) {
	vectors = vectors[:len(query)*len(out)]
	if avx2 {
		dotManyAVX2(query, vectors, out)
		return
	}
	for r := range out {
		out[r] = 0
		for i, q := range query {
			out[r] += int32(q) * int32(vectors[r*len(query)+i])
		}
	}
}

// DotFloat is the dot product of two vectors of equal length.
func DotFloat(a, b []float32) (sum float32) {
	b = b[:len(a)]
	if avx2 {
		return dotFloatAVX2(a, b)
	}
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

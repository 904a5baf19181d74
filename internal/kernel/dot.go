package kernel

import "sync"

// Dot is the dot product of two vectors of equal length with values in -127..127.
func Dot(a, b []int8) int32 {
	var out [1]int32
	active.dotMany(a, b, out[:])
	return out[0]
}

// DotMany sets out[i] to the Dot of query and row i of vectors, whose rows are len(query) long.
func DotMany(query, vectors []int8, out []int32) { active.dotMany(query, vectors, out) }

// DotEach is DotMany for rows that lie apart.
func DotEach(query []int8, vectors [][]int8, out []int32) { active.dotEach(query, vectors, out) }

// DotFloat is the dot product of two vectors of equal length.
func DotFloat(a, b []float32) float32 { return active.dotFloat(a, b) }

// DotPairs takes two sets of vectors, each as flat rows of dim values, and sets out[i*n+j] to the
// dot product of row i of a and row j of b, where n is the number of rows in b.
func DotPairs(a, b []float32, dim int, out []float32) { active.dotPairs(a, b, dim, out) }

// dotsInVNNI reports whether those kernels apply: they read whole vectors of 64 bytes.
func (s Set) dotsInVNNI(query []int8) bool { return s == VNNI && len(query)%64 == 0 }

func (s Set) dotEach(query []int8, vectors [][]int8, out []int32) {
	out = out[:len(vectors):len(out)]
	if !s.dotsInVNNI(query) {
		for i, v := range vectors {
			s.dotMany(query, v, out[i:i+1])
		}
		return
	}
	for _, v := range vectors {
		_ = v[:len(query):len(v)]
	}
	dotEachVNNI(query, vectors, out)
}

func (s Set) dotMany(query, vectors []int8, out []int32) {
	vectors = vectors[: len(query)*len(out) : len(vectors)]
	switch {
	case s == Portable:
		dotManyPortable(query, vectors, out)
	case s.dotsInVNNI(query):
		dotManyVNNI(query, vectors, out)
	default:
		dotManyVector(query, vectors, out)
	}
}

//go:norace
func dotManyPortable(query, vectors []int8, out []int32) {
	for r := range out {
		var sum int32
		for i, v := range vectors[r*len(query):][:len(query)] {
			sum += int32(query[i]) * int32(v)
		}
		out[r] = sum
	}
}

//go:norace
func (s Set) dotFloat(a, b []float32) (sum float32) {
	b = b[:len(a):len(b)]
	if s != Portable {
		return dotFloatVector(a, b)
	}
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

var pairScratch = sync.Pool{New: func() any { return new(Scratch) }}

func (s Set) dotPairs(a, b []float32, dim int, out []float32) {
	m, n := len(a)/dim, len(b)/dim
	if m == 0 {
		return
	}
	scratch := pairScratch.Get().(*Scratch)
	defer pairScratch.Put(scratch)
	for j := 0; j < n; j += strip {
		count := min(strip, n-j)
		dots := s.dotStrip(matrix{a, m, dim, dim, 1}, matrix{b[j*dim:], count, dim, dim, 1}, scratch)
		for i := range m {
			copy(out[i*n+j:][:count], dots[i*strip:])
		}
	}
}

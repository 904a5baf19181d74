package kernel

import (
	"math"
	"slices"
)

// strip is the number of columns that the float kernels work on at once.
const strip = 16

// HeadMultiple divides the width of every attention head.
const HeadMultiple = strip

// Scratch is working memory that is kept between calls. The zero value is ready for use.
type Scratch struct{ transposed, dots []float32 }

// Heads describes attention's input: for each token a row of Count queries, then as many keys,
// then as many values, each Dim wide. Rows start Stride floats apart.
type Heads struct{ Count, Dim, Tokens, Stride int }

// Attention writes each token's scaled dot-product attention over all tokens to out, as rows of
// h.Count*h.Dim.
func (s Set) Attention(out, qkv []float32, h Heads, scratch *Scratch) {
	width := h.Count * h.Dim
	scale := float32(1 / math.Sqrt(float64(h.Dim)))
	for head := 0; head < width; head += h.Dim {
		keys, values := matrix{qkv[width+head:], h.Tokens, h.Dim, h.Stride, 1}, qkv[2*width+head:]
		for first := 0; first < h.Tokens; first += strip {
			// Each query gets a column of scores, so softmax needs no masks and no sums across lanes.
			queries := matrix{qkv[first*h.Stride+head:], min(strip, h.Tokens-first), h.Dim, h.Stride, 1}
			scores := s.dotStrip(keys, queries, scratch)
			s.softmax(scores, scale)
			weights := matrix{scores, queries.rows, h.Tokens, 1, strip}
			for c := 0; c < h.Dim; c += strip {
				s.multiply(out[first*width+head+c:], width, weights, values[c:], h.Stride)
			}
		}
	}
}

// matrix is a view whose element (i, j) is data[i*rowStep+j*colStep].
type matrix struct {
	data                         []float32
	rows, cols, rowStep, colStep int
}

// dotStrip returns, for each row of a, a strip that starts with its dot products with b's rows.
func (s Set) dotStrip(a, b matrix, scratch *Scratch) []float32 {
	scratch.transposed = resize(scratch.transposed, b.cols*strip)
	scratch.dots = resize(scratch.dots, a.rows*strip)
	transpose(scratch.transposed, b)
	s.multiply(scratch.dots, strip, a, scratch.transposed, strip)
	return scratch.dots
}

// transpose turns the contiguous rows of m into the first columns of a strip, and zeroes the rest.
//
//go:norace
func transpose(out []float32, m matrix) {
	if m.rows < strip {
		clear(out)
	}
	i := 0
	for ; i+4 <= m.rows; i += 4 {
		row := func(k int) []float32 { return m.data[(i+k)*m.rowStep:][:m.cols] }
		a, b, c, d := row(0), row(1), row(2), row(3)
		for j := range a {
			to := out[j*strip+i : j*strip+i+4]
			to[0], to[1], to[2], to[3] = a[j], b[j], c[j], d[j]
		}
	}
	for ; i < m.rows; i++ {
		for j, v := range m.data[i*m.rowStep:][:m.cols] {
			out[j*strip+i] = v
		}
	}
}

// multiply sets out to a times b. Both out and b are one strip wide, with rows the given steps apart.
func (s Set) multiply(out []float32, outStep int, a matrix, b []float32, bStep int) {
	_ = out[(a.rows-1)*outStep+strip-1]
	_ = a.data[(a.rows-1)*a.rowStep+(a.cols-1)*a.colStep]
	_ = b[(a.cols-1)*bStep+strip-1]
	switch s {
	case Portable:
		multiplyPortable(out, outStep, a, b, bStep)
	case VNNI:
		multiplyVNNI(&out[0], outStep, &a.data[0], a.rows, a.cols, a.rowStep, a.colStep, &b[0], bStep)
	default:
		multiplyVector(&out[0], outStep, &a.data[0], a.rows, a.cols, a.rowStep, a.colStep, &b[0], bStep)
	}
}

//go:norace
func multiplyPortable(out []float32, outStep int, a matrix, b []float32, bStep int) {
	for i := range a.rows {
		var sums [strip]float32
		for j := range a.cols {
			v := a.data[i*a.rowStep+j*a.colStep]
			for c, w := range b[j*bStep:][:strip] {
				sums[c] += v * w
			}
		}
		copy(out[i*outStep:], sums[:])
	}
}

// softmax replaces each column of a strip with the softmax of scale times that column.
func (s Set) softmax(x []float32, scale float32) {
	switch s {
	case Portable:
		softmaxPortable(x, scale)
	case VNNI:
		softmaxVNNI(x, scale*math.Log2E)
	default:
		softmaxVector(x, scale*math.Log2E)
	}
}

//go:norace
func softmaxPortable(x []float32, scale float32) {
	for c := range strip {
		top, sum := x[c], float32(0)
		for i := c; i < len(x); i += strip {
			top = max(top, x[i])
		}
		for i := c; i < len(x); i += strip {
			x[i] = float32(math.Exp(float64((x[i] - top) * scale)))
			sum += x[i]
		}
		for i := c; i < len(x); i += strip {
			x[i] /= sum
		}
	}
}

// resize returns a slice of n elements with any contents, reusing s if it is large enough.
func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

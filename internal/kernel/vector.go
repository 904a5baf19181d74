//go:build amd64 || arm64

package kernel

// These are written in AVX2 or NEON by the program in gen. They check nothing: their callers
// document and enforce the shapes. Steps and strides count floats.

//go:noescape
func dotManyVector(query, vectors []int8, out []int32)

//go:noescape
func dotFloatVector(a, b []float32) float32

//go:noescape
func quantizeVector(out *block, rows int, x *float32, step int, gains *float32)

//go:noescape
func linearVector(out *float32, stride int, x *block, rows, blocks int, panel *byte, pace int)

//go:noescape
func geluVector(x []float32)

//go:noescape
func addNormVector(x []float32, y, gain, bias *float32, epsilon float32)

//go:noescape
func multiplyVector(out *float32, outStep int, a *float32, rows, cols, rowStep, colStep int, b *float32, bStep int)

// softmaxVector works in powers of two: its scale includes log2(e).
//
//go:noescape
func softmaxVector(x []float32, scale float32)

//go:build !amd64 && !arm64

package kernel

func vectorSets() []Set { return nil }

// Only Portable is available here, so these are never set or called.
var (
	linearVector   func(out *float32, stride int, x *block, rows, blocks int, panel *byte, pace int)
	dotManyVector  func(query, vectors []int8, out []int32)
	dotFloatVector func(a, b []float32) float32
	quantizeVector func(out *block, rows int, x *float32, step int, gains *float32)
	geluVector     func(x []float32)
	addNormVector  func(x []float32, y, gain, bias *float32, epsilon float32)
	multiplyVector func(out *float32, outStep int, a *float32, rows, cols, rowStep, colStep int, b *float32, bStep int)
	softmaxVector  func(x []float32, scale float32)
)

package kernel

import "golang.org/x/sys/cpu"

func vectorSets() []Set {
	switch {
	case !cpu.X86.HasAVX2 || !cpu.X86.HasFMA:
		return nil
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512VNNI: // every such processor has BW and DQ too
		return []Set{VNNI, AVX2}
	}
	return []Set{AVX2}
}

// These are the AVX-512 forms of those in vector.go, and give the same bits as AVX2.

//go:noescape
func dotManyVNNI(query, vectors []int8, out []int32)

//go:noescape
func dotEachVNNI(query []int8, vectors [][]int8, out []int32)

//go:noescape
func quantizeVNNI(out *block, rows int, x *float32, step int, gains *float32)

//go:noescape
func geluVNNI(x []float32)

//go:noescape
func multiplyVNNI(out *float32, outStep int, a *float32, rows, cols, rowStep, colStep int, b *float32, bStep int)

//go:noescape
func softmaxVNNI(x []float32, scale float32)

//go:noescape
func linearVNNI(out *float32, stride int, x *block, rows, blocks int, panel *byte, pace int)

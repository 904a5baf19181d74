package kernel

import "golang.org/x/sys/cpu"

func vectorSets() []Set {
	switch {
	case !cpu.X86.HasAVX2 || !cpu.X86.HasFMA:
		return nil
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512VNNI:
		return []Set{VNNI, AVX2}
	}
	return []Set{AVX2}
}

//go:noescape
func linearVNNI(out *float32, stride int, x *block, rows, blocks int, panel *byte, pace int)

package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/reg"

	"github.com/sooner-llm/sooner/internal/kernel/gen/shape"
)

// isa is all that differs between the two instruction sets.
type isa struct {
	name      string // ends the names of its kernels
	spec      Spec
	size      int // of a vector, in bytes
	offset    int // of the block's field that a sum starts from
	floatRows int // the most rows in a tile of the float matrix product
	// accumulate adds the products of x with two vectors of weights to two sums. It may overwrite
	// x and spare.
	accumulate func(x, left, right, spare Register, sums []Register)
	widen      func(sum Register)
}

var avx2 = isa{
	name: "Vector", spec: S256, size: 32, offset: shape.HalfOffsets, floatRows: 6,
	accumulate: func(x, left, right, spare Register, sums []Register) {
		VPMADDUBSW(x, left, spare)
		VPMADDUBSW(x, right, x)
		VPADDW(spare, sums[0], sums[0])
		VPADDW(x, sums[1], sums[1])
	},
	widen: func(sum Register) { VPMADDWD(wordOnes(), sum, sum) },
}

var vnni = isa{
	name: "VNNI", spec: S512, size: 64, offset: shape.Offset, floatRows: 8,
	accumulate: func(x, left, right, _ Register, sums []Register) {
		VPDPBUSD(x, left, sums[0])
		VPDPBUSD(x, right, sums[1])
	},
	widen: func(Register) {},
}

// perStrip is the number of vectors in 16 floats.
func (s isa) perStrip() int { return 64 / s.size }
